"""Whether two faces come from one photo, however it was resized, cropped, mirrored or saved."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

import cv2
import numpy as np

from patchface.faces.alignment import Template
from patchface.faces.reader import Photo
from patchface.files.parallel import in_order
from patchface.progress import tracked

_SIDE, _SLACK = 40, 6
"""Of the part of a face that is compared, and how far its landmarks may have moved, in pixels."""
_REACH = 2.2
"""Both together are as wide as so many spans of the landmarks."""
_STEPS = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 1e-3
_LEAST_CORRELATION = 0.97
"""Nearly all copies have more. Two shots of one pose, from one place, reach 0.96."""


def are_copies(
    photos: Sequence[Photo], template: Template, threads: int, first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """For pairs of indices into `photos`."""
    detail = lru_cache(maxsize=2**14)(lambda index: _detail(photos[index], template))

    def is_copy(pair: tuple[int, int]) -> bool:
        if photos[pair[0]].face_digest == photos[pair[1]].face_digest:
            return True
        return correlation(*map(detail, pair)) >= _LEAST_CORRELATION

    work = in_order(is_copy, zip(first.tolist(), second.tolist(), strict=True), threads)
    return np.fromiter(tracked("Comparing pixels", work, len(first)), bool)


def correlation(a: np.ndarray, b: np.ndarray) -> float:
    """With one fitted onto the other, since a copy's landmarks are never quite the same."""
    inner, best = b[_SLACK:-_SLACK, _SLACK:-_SLACK], 0.0
    everywhere = np.ones(a.shape, np.uint8)
    for view in (inner.copy(), inner[:, ::-1].copy()):
        x, y = cv2.minMaxLoc(cv2.matchTemplate(a, view, cv2.TM_CCOEFF_NORMED))[3]
        start = np.array([[1, 0, x], [0, 1, y]], np.float32)
        with suppress(cv2.error):  # unlike pictures do not converge
            fit = cv2.findTransformECC(view, a, start, cv2.MOTION_AFFINE, _STEPS, everywhere, 1)
            best = max(best, fit[0])
    return best


def _detail(photo: Photo, template: Template) -> np.ndarray:
    """Without the broad shading, which all aligned faces share."""
    points = np.array(template.points)
    side = round(_REACH * np.ptp(points, axis=0).max())
    grey = cv2.cvtColor(photo.crop(template).image, cv2.COLOR_BGR2GRAY)
    face = cv2.getRectSubPix(grey, (side, side), points.mean(axis=0).tolist()).astype(np.float32)
    small = cv2.resize(face, (_SIDE + 2 * _SLACK,) * 2, interpolation=cv2.INTER_AREA)
    return cv2.GaussianBlur(small, (0, 0), 1) - cv2.GaussianBlur(small, (0, 0), 3)
