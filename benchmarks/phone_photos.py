"""Stand-ins for a phone's photos: LFW's, enlarged into 12 megapixels, with a sensor's noise."""

import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from patchface.faces.images import read_image

_HEIGHT, _WIDTH = 4032, 3024
_NOISE, _QUALITY = 3, 92
_FACE_SHARE = 0.44
"""Of the side of one of LFW's photos."""


def portraits(photos: Sequence[Path], folder: Path, share: float = 1) -> list[Path]:
    """A folder per person. Each photo fills a share of the width."""
    side, paths = round(share * _WIDTH), [folder / x.parent.name / x.name for x in photos]
    corner = (_WIDTH - side) // 2, (_HEIGHT - side) // 2
    for photo, path in zip(photos, paths, strict=True):
        _write(path, [photo], [corner], side)
    return paths


def group(photos: Sequence[Path], path: Path, face_side: int) -> np.ndarray:
    """Write the photos in rows, with faces of about this size. Return the faces' (N, 2) centres."""
    side, columns = round(face_side / _FACE_SHARE), math.ceil(math.sqrt(len(photos) * 3 / 4))
    step = _WIDTH // columns - 1 | 1  # odd, so that faces fall on the detector's grid in every way
    corners = [(n % columns * step, n // columns * step) for n in range(len(photos))]
    _write(path, photos, corners, side)
    return np.array(corners) + side / 2


def _write(
    path: Path, photos: Sequence[Path], corners: Sequence[tuple[int, int]], side: int
) -> None:
    picture = np.full((_HEIGHT, _WIDTH, 3), 120, np.int16)
    for photo, (left, top) in zip(photos, corners, strict=True):
        image = read_image(photo)
        method = cv2.INTER_AREA if side < len(image) else cv2.INTER_LINEAR
        picture[top : top + side, left : left + side] = cv2.resize(
            image, (side, side), interpolation=method
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    noisy = (picture + _noise()).clip(0, 255).astype(np.uint8)
    cv2.imwrite(path, noisy, [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])


@cache
def _noise() -> np.ndarray:
    return np.random.default_rng(0).normal(0, _NOISE, (_HEIGHT, _WIDTH, 1)).astype(np.int16)
