"""How a face is posed and lit, from its landmarks and pixels."""

from typing import NamedTuple

import cv2
import numpy as np

from patchface.faces.alignment import TEMPLATES, Crop, realign

_FRAME = TEMPLATES["arcface-112"]
_ROWS, _LEFT, _RIGHT = slice(44, 96), slice(32, 56), slice(56, 80)
"""In that template: from the brows to the mouth, either side of the nose."""


class Appearance(NamedTuple):
    turn: float
    """How far the nose is from the line between eyes and mouth, as a share of that line."""
    shading: float
    """The difference between the brightness of the face's two sides, as a share of their mean."""
    brightness: float
    """From 0 to 255."""


def appearance_of(face: Crop) -> Appearance:
    points = face.landmarks @ (1, 1j)
    eyes, mouth = points[:2].mean(), points[3:].mean()
    turn = abs(((points[2] - eyes) / (mouth - eyes)).imag)
    grey = cv2.cvtColor(realign(face, _FRAME).image, cv2.COLOR_BGR2GRAY)
    left, right = (float(np.mean(grey[_ROWS, side])) for side in (_LEFT, _RIGHT))
    brightness = (left + right) / 2
    return Appearance(float(turn), abs(left - right) / max(brightness, 1), brightness)
