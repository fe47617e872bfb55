"""Photos with the person in each: from a folder per person, a list, or an aligned set."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from patchface.faces.datasets.aligned_set import AlignedSet, StoredFace, is_aligned_set, read_set
from patchface.faces.datasets.listing import ListedPhoto, Skipped, list_photos, summarised
from patchface.faces.datasets.recordio import find_records
from patchface.faces.reader import FaceFinder, Photo, stored_photos
from patchface.files import StrPath
from patchface.files.cache import digest
from patchface.files.errors import InputError
from patchface.files.naming import command

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LabelledPhotos:
    photos: list[Photo]
    people: np.ndarray
    """The name of the person in each."""

    @classmethod
    def stored(cls, aligned_set: AlignedSet, faces: Sequence[StoredFace]) -> LabelledPhotos:
        return cls(stored_photos(aligned_set, faces), np.array([face.person for face in faces]))

    @classmethod
    def listed(cls, listed: Sequence[ListedPhoto], finder: FaceFinder) -> LabelledPhotos:
        return cls(listed_photos(listed, finder), np.array([x.person for x in listed]))

    def __getitem__(self, indices: Sequence[int] | np.ndarray) -> LabelledPhotos:
        return LabelledPhotos([self.photos[n] for n in indices], self.people[list(indices)])

    @property
    def people_digest(self) -> str:
        return people_digest(self.people)

    def limited(self, limit: int) -> LabelledPhotos:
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

    def distinct(self) -> LabelledPhotos:
        """A photo and its copy would pass for a genuine pair, and push the threshold up."""
        kept = sorted({x.face_digest: index for index, x in enumerate(self.photos)}.values())
        if copies := len(self.photos) - len(kept):
            log.warning("Leaving out %d photos that are copies of others.", copies)
        return self[kept]


def labelled_photos(data: Path, finder: FaceFinder) -> LabelledPhotos:
    """All of them, with a warning of any files that are left out."""
    listed, skipped = list_faces(data)
    if skipped:
        log.warning("Leaving out %d files: %s.", len(skipped), "; ".join(summarised(skipped)))
    return LabelledPhotos.listed(listed, finder)


def list_faces(
    data: Path, images: StrPath | None = None
) -> tuple[list[ListedPhoto], list[Skipped]]:
    """As `list_photos`, for work on files: it takes an aligned set, and no RecordIO."""
    if is_aligned_set(data) and not images:
        aligned = read_set(data)
        aligned.require(aligned.template, "this")
        return [ListedPhoto(data / x.file, x.file, x.person) for x in aligned.faces()], []
    if find_records(data):
        raise InputError(f"Make an aligned set of {data} first, with {command('prepare')}.")
    return list_photos(data, images=Path(images) if images else None)


def listed_photos(listed: Sequence[ListedPhoto], finder: FaceFinder) -> list[Photo]:
    """Each with its box, if the list gives one."""
    photos = finder.photos([x.path for x in listed], for_patches=True)
    return [
        replace(photo, region=x.box) if x.box else photo
        for x, photo in zip(listed, photos, strict=True)
    ]


def people_digest(people: Iterable[str]) -> str:
    return digest(sorted(set(map(str, people))))[:16]
