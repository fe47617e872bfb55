"""Stand-ins for a phone's photos: LFW's, enlarged into 12 megapixels, with a sensor's noise."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from patchface.faces.images import read_image

_HEIGHT, _WIDTH = 4032, 3024
_NOISE, _QUALITY = 3, 92


def portraits(photos: Sequence[Path], folder: Path, share: float = 1) -> list[Path]:
    """A folder per person. Each photo fills a share of the width, and its face two fifths of it."""
    side = round(share * _WIDTH)
    noise = np.random.default_rng(0).normal(0, _NOISE, (_HEIGHT, _WIDTH, 1)).astype(np.int16)
    top, left = (_HEIGHT - side) // 2, (_WIDTH - side) // 2
    paths = [folder / photo.parent.name / photo.name for photo in photos]
    for photo, path in zip(photos, paths, strict=True):
        picture = np.full((_HEIGHT, _WIDTH, 3), 120, np.int16)
        picture[top : top + side, left : left + side] = cv2.resize(read_image(photo), (side, side))
        path.parent.mkdir(parents=True, exist_ok=True)
        noisy = (picture + noise).clip(0, 255).astype(np.uint8)
        cv2.imwrite(path, noisy, [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])
    return paths
