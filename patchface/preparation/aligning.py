"""One listed photo's way into a set: its file name, what it depends on, and its aligned pixels."""

import math
import re
import zlib
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import cv2

from patchface.faces.alignment import TEMPLATES, Template, is_aligned_to
from patchface.faces.datasets.aligned_set import AlignedSet
from patchface.faces.datasets.listing import ListedPhoto
from patchface.faces.detection import find_face
from patchface.faces.images import ImageError, read_image
from patchface.faces.labelled import listed_photos
from patchface.faces.reader import FaceFinder, Photo
from patchface.files.cache import digest
from patchface.files.errors import InputError


class Format(NamedTuple):
    options: list[int]
    bytes_a_pixel: float


FORMATS = {"png": Format([], 1.4), "jpg": Format([cv2.IMWRITE_JPEG_QUALITY, 95], 0.35)}

_SAMPLED = 24


class Entry(NamedTuple):
    """What a set's journal says of one aligned file."""

    stamp: str
    """Of the photo's size and time, and of how its face is found."""
    landmarks: list[float]
    checksum: int
    content_stamp: str = ""
    """The same with the photo's bytes, which stay as they are when a folder is copied."""


@dataclass(frozen=True)
class PlannedFace:
    listed: ListedPhoto
    photo: Photo
    template: Template
    file: str

    @cached_property
    def stamp(self) -> str:
        try:
            status = self.listed.path.stat()
        except OSError:
            return self._stamp(None)
        return self._stamp((status.st_size, status.st_mtime_ns))

    @property
    def expected_bytes(self) -> float:
        return self.template.width * self.template.height * self._format.bytes_a_pixel

    def align(self, earlier: Entry | None) -> tuple[Entry, bytes | None]:
        """The entry and the encoded face, which is None if the earlier one is still right.

        OSError means that the photo cannot be reached, and ImageError that it cannot be used.
        """
        photo = replace(self.photo, source=self.listed.content())
        content_stamp = self._stamp(photo.content_digest)
        if earlier and earlier.content_stamp == content_stamp:
            return earlier._replace(stamp=self.stamp), None
        crop = photo.crop(self.template)
        encoded = cv2.imencode(Path(self.file).suffix, crop.image, self._format.options)[
            1
        ].tobytes()
        landmarks = crop.landmarks.ravel().round(2).tolist()
        return Entry(self.stamp, landmarks, zlib.crc32(encoded), content_stamp), encoded

    @property
    def _format(self) -> Format:
        return FORMATS[self.file.rpartition(".")[2]]

    def _stamp(self, version: object) -> str:
        listed = self.listed
        return digest(listed.name, listed.person, self.file, version, self.photo.search_key)


def plan_faces(
    listed: list[ListedPhoto],
    finder: FaceFinder,
    template: Template,
    suffix: str,
    parent: AlignedSet | None,
) -> list[PlannedFace]:
    """`parent` is the aligned set from which a list chooses faces, if it does."""
    photos = listed_photos(listed, finder)
    if other := next((x for x in photos if x.aligned_set != parent), None):
        root = (enclosing.root for enclosing in (other.aligned_set, parent) if enclosing)
        raise InputError(f"{next(root)} is aligned already. Use it, or start from its photos.")
    if finder.aligned:
        _check_size(listed, photos[0], template)
    stems = [f"{person_folder(x.person)}/{_safe(Path(x.name).stem)}" for x in listed]
    uses = Counter(stem.casefold() for stem in stems)
    planned = []
    for entry, photo, stem in zip(listed, photos, stems, strict=True):
        mark = digest(entry.name, entry.box) if entry.box else digest(entry.name)
        unique = stem if uses[stem.casefold()] == 1 else f"{stem}-{mark[:8]}"
        planned.append(PlannedFace(entry, photo, template, f"{unique}.{suffix}"))
    return planned


def found_template(listed: list[ListedPhoto], finder: FaceFinder) -> tuple[Template, bool] | None:
    """That to which most of a sample are aligned already, and whether all of it has that size."""
    by_size = {(x.height, x.width): x for x in TEMPLATES.values()}
    sample = listed[:: math.ceil(len(listed) / _SAMPLED) or 1]
    sizes, aligned, misses = set(), Counter[Template](), 0
    for entry in sample:
        with suppress(ImageError, OSError):
            image = read_image(entry.content())
            sizes.add(image.shape[:2])
            own = by_size.get(image.shape[:2])
            if own and is_aligned_to(own, image, find_face(image, finder.yunet, "main").landmarks):
                aligned[own] += 1
            elif 3 * (misses := misses + 1) >= len(sample):
                return None
    if aligned.total() <= 2 * misses:
        return None
    return aligned.most_common(1)[0][0], len(sizes) == 1


def person_folder(person: str) -> str:
    return f"images/{_safe(person)}"


def _safe(name: str) -> str:
    """In characters that are safe in any list, shell or file system."""
    plain = re.sub(r"[^\w.-]|^[.-]", "_", name)[:48]
    return plain if plain == name else f"{plain}-{digest(name)[:8]}"


def _check_size(listed: list[ListedPhoto], like: Photo, template: Template) -> None:
    """A wrong template is refused now, and not after every face has been skipped."""
    for entry in listed:
        image = None
        with suppress(ImageError, OSError):
            image = read_image(entry.content())
        if image is not None:
            replace(like, source=image, name=entry.path).crop(template)
            return
