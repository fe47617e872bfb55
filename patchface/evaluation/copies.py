"""A person's photos that are one picture, resized or saved again.

Pixels decide, and no model does, so that every model is scored on the same pairs.
"""

from collections import defaultdict
from collections.abc import Generator

import cv2
import numpy as np

from patchface.eval.scoring.scorers import unit
from patchface.faces.images import ImageError
from patchface.faces.labelled import LabelledPhotos
from patchface.faces.reader import Photo
from patchface.files.cache import cache_folder
from patchface.files.parallel import in_order
from patchface.files.store import remembered
from patchface.progress import tracked

_SIDE = 32
_LEAST_CORRELATION = 0.98
"""Of two thumbnails' detail. Copies at half the size and JPEG quality 40 have 0.995."""
_MOST_CHANGE = 12
"""In any pixel's grey level, since two shots from a fixed camera share most of their detail."""
_ROWS = 256


def without_copies(faces: LabelledPhotos, threads: int) -> LabelledPhotos:
    """The first of each is kept. Files of equal bytes count once, whatever people they name."""
    faces, by_person = faces.distinct(), defaultdict(list)
    for index, person in enumerate(faces.people.tolist()):
        by_person[person].append(index)
    wanted = [n for indices in by_person.values() if indices[1:] for n in indices]

    def shrink(photos: list[Photo]) -> Generator[bytes | None]:
        return tracked("Looking for copies", in_order(_thumbnail, photos, threads), len(photos))

    photos, path = faces[wanted].photos, cache_folder("embeddings") / "thumbnails.sqlite"
    records = remembered(path, [x.face_digest for x in photos], photos, shrink)
    thumbnails = {n: x for n, x in zip(wanted, records, strict=True) if x}
    copies = []
    for indices in by_person.values():
        if len(known := [n for n in indices if n in thumbnails]) > 1:
            pixels = np.frombuffer(b"".join(thumbnails[n] for n in known), np.uint8)
            copies += [known[n] for n in _repeats(pixels.reshape(-1, _SIDE, _SIDE))]
    return faces[np.setdiff1d(np.arange(len(faces.photos)), copies)]


def _thumbnail(photo: Photo) -> bytes | None:
    try:
        image = photo.read()
    except ImageError:
        return None
    if photo.region:
        x, y, width, height = photo.region
        left, top, right, bottom = (max(round(n), 0) for n in (x, y, x + width, y + height))
        image = image[top:bottom, left:right]
    if not image.size:
        return None
    small = cv2.resize(image, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    return cv2.cvtColor(small, cv2.COLOR_BGR2GRAY).tobytes()


def _repeats(thumbnails: np.ndarray) -> list[int]:
    """The indices of those that repeat an earlier one."""
    pixels, found = thumbnails.astype(np.float32), []
    detail = unit(np.array([(x - cv2.blur(x, (5, 5))).ravel() for x in pixels]))
    for start in range(0, len(pixels), _ROWS):
        alike = detail[start : start + _ROWS] @ detail[: start + _ROWS].T >= _LEAST_CORRELATION
        for index, row in enumerate(alike, start):
            earlier = pixels[np.flatnonzero(row[:index])]
            if (np.abs(earlier - pixels[index]).max(axis=(1, 2)) <= _MOST_CHANGE).any():
                found.append(index)
    return found
