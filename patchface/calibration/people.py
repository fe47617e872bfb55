"""The people on whom a model is calibrated, and their photos."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from patchface.faces.datasets.aligned_set import AlignedSet, StoredFace, is_aligned_set, read_set
from patchface.faces.datasets.listing import list_photos, summarised
from patchface.faces.datasets.recordio import find_records
from patchface.faces.reader import FaceFinder, Photo, stored_photos
from patchface.files.errors import InputError
from patchface.files.naming import argument, command
from patchface.model.provenance import people_digest

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LabelledPhotos:
    photos: list[Photo]
    people: np.ndarray
    """The name of the person in each."""

    @classmethod
    def stored(cls, aligned_set: AlignedSet, faces: Sequence[StoredFace]) -> "LabelledPhotos":
        return cls(stored_photos(aligned_set, faces), np.array([face.person for face in faces]))

    def __getitem__(self, indices: Sequence[int] | np.ndarray) -> "LabelledPhotos":
        return LabelledPhotos([self.photos[n] for n in indices], self.people[list(indices)])

    @property
    def people_digest(self) -> str:
        return people_digest(self.people)

    def limited(self, limit: int) -> "LabelledPhotos":
        """At most `limit` photos. Photos are dropped before people, but a person keeps two."""
        if limit < len(self.photos):
            log.info("Using %d of the %d faces.", limit, len(self.photos))
        return self[self.spread(limit, each=2)]

    def spread(self, limit: int, each: int) -> list[int]:
        """The indices of at most `limit` photos, of as many people as can have `each`."""
        seen: Counter[str] = Counter()
        first_seen: dict[str, int] = {}
        ranks = []
        for index in np.random.default_rng(0).permutation(len(self.photos)).tolist():
            seen[person := self.people[index]] += 1
            place = first_seen.setdefault(person, len(first_seen))
            ranks.append((max(seen[person], each), place, index))
        return sorted(index for *_, index in sorted(ranks)[:limit])

    def distinct(self) -> "LabelledPhotos":
        """A photo and its copy would pass for a genuine pair, and push the threshold up."""
        kept = sorted({x.content_digest: index for index, x in enumerate(self.photos)}.values())
        if copies := len(self.photos) - len(kept):
            log.warning("Leaving out %d photos that are copies of others.", copies)
        return self[kept]


def unseen_people(data: Path, finder: FaceFinder, *, all_people: bool) -> LabelledPhotos:
    """Those of a folder or list, or those whom an aligned set holds out."""
    if not is_aligned_set(data):
        if find_records(data):
            raise InputError(f"Make an aligned set of {data} first, with {command('prepare')}.")
        listed, skipped = list_photos(data)
        if skipped:
            log.warning("Leaving out %d files: %s.", len(skipped), "; ".join(summarised(skipped)))
        photos = finder.photos([x.path for x in listed], for_patches=True)
        return LabelledPhotos(photos, np.array([x.person for x in listed]))
    aligned = read_set(data)
    aligned.require(aligned.template, "calibration")
    if all_people or not aligned.held_out_people:
        return LabelledPhotos.stored(aligned, aligned.faces())
    log.info(
        "Using the %d people that %s holds out. If the nets saw none of it, pass %s.",
        *(aligned.held_out_people, data, argument("all_people", True)),
    )
    return LabelledPhotos.stored(aligned, aligned.held_out())
