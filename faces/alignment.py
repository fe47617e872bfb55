"""Alignment templates, and the similarity transform that brings a face onto one."""

import math
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from patchface.faces.face import zoomed
from patchface.files.errors import InputError


@dataclass(frozen=True)
class Template:
    name: str
    width: int
    height: int
    points: tuple[tuple[float, float], ...]
    """The (x, y) of the eyes, the nose and the mouth corners, the picture's left one first."""

    @property
    def eye_distance(self) -> float:
        return math.dist(*self.points[:2])


_DETECTORS_DIFFER = 0.2
"""By up to this share of the distance between the eyes, in where they put a face."""

_SEETA = (
    (89.3095, 72.9025),
    (169.3095, 72.9025),
    (127.8949, 127.0441),
    (96.8796, 184.8907),
    (159.1065, 184.7601),
)
_SPHEREFACE = (
    (30.2946, 51.6963),
    (65.5318, 51.5014),
    (48.0252, 71.7366),
    (33.5493, 92.3655),
    (62.7299, 92.2041),
)
_CASCADE = tuple((x * 125 / 96, y * 125 / 96 + 7) for x, y in _SPHEREFACE)

TEMPLATES = {
    template.name: template
    for template in (
        Template("seeta-256", 256, 256, _SEETA),
        Template("cascade-125x160", 125, 160, _CASCADE),
        Template("arcface-112", 112, 112, tuple((x + 8, y) for x, y in _SPHEREFACE)),
        Template("sphereface-96x112", 96, 112, _SPHEREFACE),
    )
}


def find_template(name: str) -> Template:
    if str(name).lower() not in TEMPLATES:
        raise InputError(f"No template is named {name!r}. Choose: {', '.join(TEMPLATES)}.")
    return TEMPLATES[name.lower()]


def similarity(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The (2, 3) rotation, scale and shift that takes (n, 2) points nearest to their targets.

    As complex numbers the transform is z → a z + b, so least squares is a line fit.
    """
    z, w = source @ (1, 1j), target @ (1, 1j)
    spread = z - z.mean()
    a = np.vdot(spread, w) / np.vdot(spread, spread)
    b = w.mean() - a * z.mean()
    return np.array([[a.real, -a.imag, b.real], [a.imag, a.real, b.imag]])


def frame_of(inner: Template, outer: Template) -> tuple[float, tuple[float, float]]:
    """The height and corner of `inner`'s picture within `outer`'s, as shares of that's height."""
    (zoom, _, left), (_, _, top) = similarity(np.array(inner.points), np.array(outer.points))
    return zoom * inner.height / outer.height, (left / outer.height, top / outer.height)


@dataclass(frozen=True)
class Crop:
    """A face aligned to a template."""

    image: np.ndarray
    landmarks: np.ndarray
    """(5, 2): where this face's own landmarks fall in `image`."""


def align(
    image: np.ndarray, landmarks: np.ndarray, template: Template, border: int = cv2.BORDER_CONSTANT
) -> Crop:
    target = np.array(template.points)
    matrix = similarity(landmarks, target)
    placed = landmarks @ matrix[:, :2].T + matrix[:, 2]
    # A bilinear warp reads four pixels for each that it writes, so a far larger face would alias.
    factor = min(int(shrinkage(landmarks, template)), *image.shape[:2])
    if factor > 1:
        (left, top), (right, bottom) = _reach(matrix, template, image, factor)
        image = zoomed(image[top:bottom, left:right], 1 / factor)
        matrix = similarity(reduced(landmarks - (left, top), factor), target)
    size = (template.width, template.height)
    return Crop(cv2.warpAffine(image, matrix, size, borderMode=border), placed)


def _reach(matrix: np.ndarray, template: Template, image: np.ndarray, block: int) -> np.ndarray:
    """Two corners of the part of an image that a warp reads: whole blocks, and never none."""
    back = cv2.invertAffineTransform(matrix)
    corners = np.array([*product((-2, template.width + 2), (-2, template.height + 2), [1])])
    blocks = corners @ back.T // block
    first = np.clip(blocks.min(axis=0), 0, np.array(image.shape[1::-1]) // block - 1)
    return block * np.array([first, np.maximum(blocks.max(axis=0), first) + 1], int)


def shrinkage(landmarks: np.ndarray, template: Template) -> float:
    """How many times larger a face is than the template."""
    return 1 / math.hypot(*similarity(landmarks, np.array(template.points))[0, :2])


def reduced(points: np.ndarray, factor: int) -> np.ndarray:
    """Where they lie in a picture that is so many times smaller."""
    return (points + 0.5) / factor - 0.5


def is_aligned_to(template: Template, image: np.ndarray, landmarks: np.ndarray) -> bool:
    """Whether a picture has the template's size, and its face lies where aligning would put it."""
    if image.shape[:2] != (template.height, template.width):
        return False
    matrix = similarity(landmarks, np.array(template.points))
    moves = np.linalg.norm(landmarks @ matrix[:, :2].T + matrix[:, 2] - landmarks, axis=1)
    return bool(moves.mean() < _DETECTORS_DIFFER * template.eye_distance)


def realign(face: Crop, template: Template) -> Crop:
    """From one template to another. Where the new one reaches further, the edge is repeated."""
    return align(face.image, face.landmarks, template, cv2.BORDER_REPLICATE)
