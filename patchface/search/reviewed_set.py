"""A labelled set's photos, embedded and put under review."""

import logging
from functools import partial
from pathlib import Path

import numpy as np

from patchface.faces.datasets.listing import ListedPhoto, Skipped, summarised
from patchface.faces.labelled import listed_photos
from patchface.files.errors import InputError
from patchface.inference.cache import usable_embeddings
from patchface.model.model import Model
from patchface.search.copies import are_copies
from patchface.search.findings import Faces
from patchface.search.matching import POOR, Matcher
from patchface.search.review import Doubt, Review

log = logging.getLogger(__name__)


class ReviewedSet:
    """A photo that cannot be used has a `failure`. The review numbers only the others."""

    def __init__(
        self,
        source: Path,
        listed: list[ListedPhoto],
        skipped: list[Skipped],
        model: Model,
        matcher: Matcher,
    ) -> None:
        self.source, self.listed, self.skipped, self._model = source, listed, skipped, model
        self.photos = listed_photos(listed, model.finder)
        for photo in self.photos:
            if photo.aligned_set:
                photo.warp_from = photo.aligned_set.template
        for line in summarised(skipped):
            log.warning("Passed over %s.", line)
        columns, usable = usable_embeddings(
            model.networks, self.photos, model.runtime, mirror=model.mirror
        )
        features = np.hstack(columns) if columns[1:] else columns[0]
        is_poor = matcher.are_unusable(features)
        for index in usable[is_poor]:
            self.photos[index].failure = POOR
        if is_poor.all():
            example = f"{listed[0].name}: {self.photos[0].failure}"
            raise InputError(f"No photo in {source} can be used. {example}.")
        del columns
        features, self._usable = features[~is_poor], usable[~is_poor]
        people = np.unique([listed[n].person for n in self._usable], return_inverse=True)[1]
        self.review = Review(matcher, features, people, model.runtime.cores)

    def doubts(self) -> list[Doubt]:
        photos, model = [self.photos[n] for n in self._usable], self._model
        template = model.networks[0].preprocessing.template
        return self.review.doubts(partial(are_copies, photos, template, model.runtime.cores))

    def faces(self, numbers: np.ndarray | None, most: int | None = None) -> Faces:
        indices = [] if numbers is None else self._usable[numbers[:most]].tolist()
        return Faces([self.listed[n] for n in indices], [self.photos[n] for n in indices])
