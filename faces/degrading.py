"""Poor versions of good faces, from which a guard learns what a network makes of poor photos.

A *condition* is one or two faults with their strengths, drawn from its number. Faces of different
people under one condition are poor in the same way. Lengths are in distances between the eyes, so
that a condition means the same on every template.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from patchface.faces.alignment import Crop, Template
from patchface.faces.face import zoomed

_EYE_DISTANCE = 48
"""In pixels. A poor photo has no finer detail, so a larger crop is shrunk, for speed."""
_TWO_FAULTS = 0.4
"""The share of the conditions that have a second fault."""


@dataclass(frozen=True)
class _Setting:
    points: np.ndarray
    """(5, 2): the face's landmarks."""
    unit: float
    shared: Generator
    """Gives every face of a condition the same numbers."""
    own: Generator

    def between(self, low: float, high: float) -> float:
        """Evenly on a log scale."""
        return float(np.exp(self.shared.uniform(np.log(low), np.log(high))))

    def colour(self) -> list[float]:
        return (self.shared.uniform(-40, 300) + self.shared.normal(0, 30, 3)).clip(0, 255).tolist()

    def direction(self) -> np.ndarray:
        """More often across than not, as cameras move."""
        angle = self.shared.choice([0, self.shared.uniform(0, np.pi)], p=[0.3, 0.7])
        return np.array([np.cos(angle), np.sin(angle)])


def degraded(face: Crop, template: Template, condition: int, seed: int) -> Crop:
    """`seed` decides what differs from face to face, such as the noise."""
    shared, own = np.random.default_rng([0, condition]), np.random.default_rng([1, condition, seed])
    chosen = {
        condition % len(_FAULTS),
        *shared.choice(len(_FAULTS), int(shared.random() < _TWO_FAULTS)),
    }
    zoom = min(1, _EYE_DISTANCE / template.eye_distance)
    image, streams = zoomed(face.image, zoom), shared.spawn(len(_FAULTS))
    setting = _Setting(zoom * face.landmarks, zoom * template.eye_distance, shared, own)
    for index in sorted(chosen):
        image = _FAULTS[index](image, replace(setting, shared=streams[index]))
        image = np.ascontiguousarray(image.clip(0, 255), np.uint8)
    # The landmarks of a poor face are never quite right.
    error = own.normal(0, shared.uniform(0, 0.06), 4)
    image = _moved(image, setting, 60 * error[0], 1 + error[1], error[2:])
    return Crop(cv2.resize(image, face.image.shape[1::-1]), face.landmarks)


def _moved(
    image: np.ndarray, s: _Setting, degrees: float, zoom: float, shift: np.ndarray
) -> np.ndarray:
    matrix = cv2.getRotationMatrix2D(s.points.mean(axis=0).tolist(), degrees, zoom)
    matrix[:, 2] += shift * s.unit
    return cv2.warpAffine(image, matrix, image.shape[1::-1], borderMode=cv2.BORDER_REFLECT)


def _resampled(
    image: np.ndarray, zoom: float, change: Callable[[np.ndarray], np.ndarray], method: int
) -> np.ndarray:
    small = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    return cv2.resize(change(small), image.shape[1::-1], interpolation=method)


def _oval(image: np.ndarray, at: np.ndarray, size: np.ndarray, colour: list[float]) -> np.ndarray:
    return cv2.ellipse(image.copy(), (at.tolist(), size.tolist(), 0), colour, -1)


def _mask(image: np.ndarray, s: _Setting) -> np.ndarray:
    at = s.points[3:].mean(axis=0)
    at[1] += s.shared.uniform(-0.15, 0.15) * s.unit
    return _oval(image, at, s.shared.uniform((1.9, 1.4), (2.8, 2)) * s.unit, s.colour())


def _sunglasses(image: np.ndarray, s: _Setting) -> np.ndarray:
    size, colour = s.shared.uniform((0.8, 0.55), (1.3, 0.9)) * s.unit, [s.between(5, 70)] * 3
    return _oval(_oval(image, s.points[0], size, colour), s.points[1], size, colour)


def _disguise(image: np.ndarray, s: _Setting) -> np.ndarray:
    return _mask(_sunglasses(image, s), s)


def _obstacles(image: np.ndarray, s: _Setting) -> np.ndarray:
    count = round(s.between(1, 30))
    for _ in range(count):
        at = s.points.mean(axis=0) + s.shared.normal(0, 0.7, 2) * s.unit
        size = s.shared.uniform(0.5, 3, 2) * s.unit / np.sqrt(count)
        image = _oval(image, at, size, s.colour())
    return image


def _bars(image: np.ndarray, s: _Setting) -> np.ndarray:
    angle, period = s.shared.integers(4) * np.pi / 4, s.between(0.1, 0.9) * s.unit
    y, x = np.indices(image.shape[:2])
    phase = (x * np.cos(angle) + y * np.sin(angle)) / period + s.own.random() * s.shared.integers(2)
    cover = (phase % 1 < s.shared.uniform(0.15, 0.5))[..., None] * s.shared.uniform(0.4, 1)
    return image + cover * (np.array(s.colour()) - image)


def _wrong_landmarks(image: np.ndarray, s: _Setting) -> np.ndarray:
    return _moved(image, s, s.shared.uniform(30, 330), s.between(0.7, 1.4), np.zeros(2))


def _no_face(image: np.ndarray, s: _Setting) -> np.ndarray:
    """Hair, skin or background."""
    zoom = s.between(1.5, 4) ** s.shared.choice([-0.7, 1])
    return _moved(image, s, s.own.uniform(0, 360), zoom, s.own.normal(0, zoom / 2, 2))


def _shadow(image: np.ndarray, s: _Setting) -> np.ndarray:
    field = cv2.resize(s.shared.normal(0, 1, (4, 4)), image.shape[1::-1])
    return image * np.exp(s.shared.uniform(1, 3) * field)[..., None]


def _wrong_colours(image: np.ndarray, s: _Setting) -> np.ndarray:
    grey = image.mean(axis=2, keepdims=True)
    vivid = grey + s.shared.choice([0, 1, 4]) * (image - grey)
    return vivid * np.exp(s.shared.normal(0, 0.7, 3))


def _blur(image: np.ndarray, s: _Setting) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), s.between(0.07, 0.22) * s.unit)


def _motion(image: np.ndarray, s: _Setting) -> np.ndarray:
    reach = round(s.between(0.15, 0.45) * s.unit) + 1
    end = s.direction() * reach
    ends = [tuple((reach + x).round().astype(int).tolist()) for x in (end, -end)]
    streak = cv2.line(np.zeros((2 * reach + 1,) * 2), ends[0], ends[1], (1,))
    return cv2.filter2D(image, -1, streak / streak.sum())


def _shaken(image: np.ndarray, s: _Setting) -> np.ndarray:
    """The camera rested in a few places."""
    step = s.direction() * s.between(0.1, 0.3)
    places = [step, -step, *s.shared.normal(0, 0.15, (s.shared.choice([0, 0, 1, 3]), 2))]
    return np.mean([_moved(image, s, 0, 1, place) for place in places], axis=0)


def _distorted(image: np.ndarray, s: _Setting) -> np.ndarray:
    """By a wrong aspect ratio, or by something that is not flat."""
    grid = np.indices(image.shape[:2], float)[::-1].transpose(1, 2, 0)
    middle = s.points.mean(axis=0)
    if s.shared.integers(2):
        stretch = s.between(1.2, 1.7) ** s.shared.choice([-1, 1])
        grid = middle + (grid - middle) * (1 / stretch, stretch)
    else:
        cells = round(s.between(5, 16))
        field = s.own.normal(0, s.unit * s.between(0.8, 1.6) / cells, (cells, cells, 2))
        grid = grid + cv2.resize(field, image.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    x, y = grid.astype(np.float32).transpose(2, 0, 1)
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def _few_pixels(image: np.ndarray, s: _Setting) -> np.ndarray:
    method = s.shared.choice([cv2.INTER_NEAREST, cv2.INTER_LINEAR, cv2.INTER_CUBIC])
    return _resampled(image, s.between(3, 8) / s.unit, lambda small: small, int(method))


def _dark(image: np.ndarray, s: _Setting) -> np.ndarray:
    return _noisy(image * s.between(0.03, 0.2), s, s.between(0.7, 6))


def _glare(image: np.ndarray, s: _Setting) -> np.ndarray:
    return image * s.between(2.5, 8)


def _haze(image: np.ndarray, s: _Setting) -> np.ndarray:
    return s.shared.uniform(100, 230) + (image - 128.0) * s.between(0.03, 0.25)


def _noise(image: np.ndarray, s: _Setting) -> np.ndarray:
    return _noisy(image, s, s.between(20, 110))


def _noisy(image: np.ndarray, s: _Setting, sigma: float) -> np.ndarray:
    grain = s.between(1, 3) * s.unit / 40
    height, width = (int(size / grain) + 1 for size in image.shape[:2])
    noise = s.own.normal(0, sigma, (height, width, s.shared.choice([1, 3])))
    return image + np.atleast_3d(cv2.resize(noise, image.shape[1::-1]))


def _sharpened(image: np.ndarray, s: _Setting) -> np.ndarray:
    smooth = cv2.GaussianBlur(image.astype(np.float32), (0, 0), s.between(0.02, 0.1) * s.unit)
    return s.shared.choice([0, 1]) * (smooth - 180) + 180 + s.between(4, 20) * (image - smooth)


def _compressed(image: np.ndarray, s: _Setting) -> np.ndarray:
    options = [cv2.IMWRITE_JPEG_QUALITY, round(s.between(1, 15))]

    def compress(small: np.ndarray) -> np.ndarray:
        return np.asarray(cv2.imdecode(cv2.imencode(".jpg", small, options)[1], cv2.IMREAD_COLOR))

    return _resampled(image, s.between(10, 35) / s.unit, compress, cv2.INTER_LINEAR)


_FAULTS = (
    *(_mask, _sunglasses, _disguise, _disguise, _obstacles, _bars, _wrong_landmarks, _no_face),
    *(_shadow, _distorted, _blur, _motion, _motion, _shaken, _few_pixels, _dark, _glare, _haze),
    *(_wrong_colours, _noise, _sharpened, _compressed),
)
"""In the order in which they befall a photo: in the scene, in the lens, and in the camera. Those
that take many forms stand twice."""
