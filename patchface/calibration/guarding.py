"""A model's guards, fitted on poor versions of the faces that set its thresholds."""

import logging
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from patchface.eval.scoring.cascade import (
    DEFAULT_FALSE_ACCEPTS,
    EARLY_FALSE_ACCEPTS,
    CalibratedScorer,
)
from patchface.eval.scoring.guard_fitting import Grouped, fit_guard
from patchface.faces.alignment import Crop, Template
from patchface.faces.degrading import degraded
from patchface.faces.labelled import LabelledPhotos
from patchface.faces.reader import Photo
from patchface.files.parallel import in_order
from patchface.inference.embedding import embedded_rows, stacked
from patchface.model.model import Model

log = logging.getLogger(__name__)

_LEAST_CONDITIONS, _MOST_CONDITIONS = 220, 440
_PEOPLE_EACH = 10
"""A centre is the mean of so many, so that it is nobody's embedding."""
_MOST_FACES = 600
_SHARE_OF_RATE = 0.25
"""Of all poor impostor pairs, the guard lets through the default false-accept rate, or this share
of the rate on good photos if that is more. Mild conditions then stay within twice that rate."""


class _PoorPhoto(Photo):
    def __init__(self, good: Photo, crops: dict[Template, Crop], condition: int, seed: int) -> None:
        super().__init__(good.source, good.name, good.finder)
        self._crops, self._how = crops, (condition, seed)

    def crops(self, templates: Collection[Template]) -> dict[Template, Crop]:
        return {x: degraded(self._crops[x], x, *self._how) for x in templates}


def guarded(
    model: Model, faces: LabelledPhotos, features: np.ndarray, false_accepts: float
) -> tuple[CalibratedScorer, ...]:
    """Its scorers with guards. `features` are those of `faces`, on which it has this rate."""
    photos, conditions = _poor_photos(model, faces)
    log.info("Fitting the guard on %s poor versions of the faces.", f"{len(photos):,}")
    rows = embedded_rows(model.networks, photos, model.runtime, mirror=model.mirror)
    poor = stacked(rows, len(photos))
    rate = max(DEFAULT_FALSE_ACCEPTS, _SHARE_OF_RATE * false_accepts)
    rate = min(rate, model.calibration["false_accept_rate"] or 1)
    early, scorers = len(model.scorers) - 1, []
    shares = [EARLY_FALSE_ACCEPTS / early] * early + [1 - EARLY_FALSE_ACCEPTS] if early else [1]
    for stage, share in zip(model.scorers, shares, strict=True):
        guard = fit_guard(
            Grouped(features[:, : stage.width], faces.people),
            Grouped(poor[:, : stage.width], conditions),
            stage.scorer.widths.tolist(),
            1 + model.mirror,
            stage.score,
            stage.thresholds.accept,
            share * rate,
        )
        scorers.append(replace(stage, guard=guard))
    return tuple(scorers)


def _poor_photos(model: Model, faces: LabelledPhotos) -> tuple[list[Photo], np.ndarray]:
    """Under each condition, one face each of several people. Few faces get fewer conditions."""
    random, templates = np.random.default_rng(0), {x.preprocessing.template for x in model.networks}
    count = int(np.clip(4 * len(faces.photos), _LEAST_CONDITIONS, _MOST_CONDITIONS))
    faces = faces[faces.spread(_MOST_FACES, each=1)]
    crops = list(in_order(lambda x: x.crops(templates), faces.photos, model.runtime.cores))
    by_person = [np.flatnonzero(faces.people == person) for person in np.unique(faces.people)]
    each, photos = min(_PEOPLE_EACH, len(by_person)), list[Photo]()
    for condition in range(count):
        for person in random.choice(len(by_person), each, replace=False):
            index = int(random.choice(by_person[person]))
            photos.append(_PoorPhoto(faces.photos[index], crops[index], condition, index))
    return photos, np.repeat(range(count), each)
