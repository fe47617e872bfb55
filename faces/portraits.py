"""LFW's framing of a face, for benchmarks that give a box or may not drop a photo."""

import math

import cv2
import numpy as np

from patchface.faces.face import Face

Box = tuple[float, float, float]
"""The x and y of a face's centre, and its side, as the Viola–Jones detector gives them."""

_MARGIN = 2.2
"""LFW's photos are such boxes, enlarged this many times."""
_MEAN_LANDMARKS = np.array([(104, 113), (147, 113), (126, 138), (108, 158), (145, 157)]) / 250
"""In LFW's photos, as fractions of the side."""


def default_face(image: np.ndarray) -> Face:
    """That of a centred portrait. Its box is NaN, since none was found."""
    height, width = image.shape[:2]
    landmarks = (_MEAN_LANDMARKS - 0.5) * min(height, width) + (width / 2, height / 2)
    return Face((math.nan,) * 4, landmarks)


def portrait(image: np.ndarray, box: Box) -> np.ndarray:
    """A box's surroundings, framed as LFW frames its photos."""
    x, y, side = box
    size = max(round(_MARGIN * side), 1)
    shift = np.array([[1, 0, round(size / 2 - x)], [0, 1, round(size / 2 - y)]], float)
    return cv2.warpAffine(image, shift, (size, size), flags=cv2.INTER_NEAREST)


def is_in_box(face: Face, framed: np.ndarray) -> bool:
    """Whether a face found in a `portrait` is the one that it was cut for, and no bystander's."""
    return bool(np.abs(face.landmarks.mean(axis=0) / len(framed) - 0.5).max() < 0.5 / _MARGIN)
