"""Poor photos to test on, made from whole photos of LFW's size before any face is searched for.

They share no code with the degradations that a guard is fitted on.
"""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
from numpy.random import Generator

from patchface.faces.face import Face

type Spoiler = Callable[[np.ndarray, Face, Generator], np.ndarray]


def spoilt(image: np.ndarray, face: Face, spoiler: Spoiler, seed: int) -> np.ndarray:
    result = spoiler(image.copy(), face, np.random.default_rng(seed))
    return np.ascontiguousarray(result.clip(0, 255), np.uint8)


def _blur(sigma: float, image: np.ndarray, *_: object) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def _motion(image: np.ndarray, *_: object) -> np.ndarray:
    return cv2.blur(image, (25, 1))


def _dark(image: np.ndarray, _: Face, random: Generator) -> np.ndarray:
    return image / 20 + random.normal(0, 3, image.shape)


def _mask(image: np.ndarray, face: Face, _: Generator) -> np.ndarray:
    x, (left, top, width, height) = face.landmarks[2, 0], face.box
    bridge = (face.landmarks[:2, 1].mean() + face.landmarks[2, 1]) / 2
    cheek, chin = bridge + height / 10, top + height
    corners = [(left, cheek), (x, bridge), (left + width, cheek)]
    corners += [(left + 0.9 * width, chin - height / 8), (x, chin + 4)]
    corners += [(left + 0.1 * width, chin - height / 8)]
    return cv2.fillPoly(image, [np.array(corners, np.int32)], (230, 205, 170))


def _mask_and_sunglasses(image: np.ndarray, face: Face, random: Generator) -> np.ndarray:
    for x, y in face.landmarks[:2].tolist():
        cv2.ellipse(image, ((x, y), (face.side / 2.5, face.side / 3.6), 0), (15, 15, 15), -1)
    return _mask(image, face, random)


def shrunk(side: float, image: np.ndarray, face: Face, *_: object) -> np.ndarray:
    zoom = side / face.side
    return cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)


def tiny_crop(image: np.ndarray, face: Face, _: Generator) -> np.ndarray:
    side = round(1.2 * face.side)
    crop = cv2.getRectSubPix(image, (side, side), face.centre.tolist())
    return cv2.resize(crop, (24, 24), interpolation=cv2.INTER_AREA)


def _shrunk_and_enlarged(image: np.ndarray, face: Face, _: Generator) -> np.ndarray:
    return cv2.resize(shrunk(10, image, face), image.shape[1::-1], interpolation=cv2.INTER_CUBIC)


def rolled(degrees: float, image: np.ndarray, *_: object) -> np.ndarray:
    height, width = image.shape[:2]
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1)
    return cv2.warpAffine(image, matrix, (width, height))


def _moved(image: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    y, x = (np.indices(image.shape[:2]) + offsets).astype(np.float32)
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def _frosted_glass(image: np.ndarray, _: Face, random: Generator) -> np.ndarray:
    return _moved(image, random.uniform(-8, 8, (2, *image.shape[:2])))


def _ripples(image: np.ndarray, *_: object) -> np.ndarray:
    return _moved(image, 5 * np.sin(np.indices(image.shape[:2])[::-1] / 4))


def _newsprint(image: np.ndarray, *_: object) -> np.ndarray:
    screen = 128 + 60 * np.cos(np.indices(image.shape[:2]) * 2 * np.pi / 6).sum(axis=0)
    return np.repeat(255 * (image.mean(axis=2) > screen)[..., None], 3, axis=2)


def _double_image(image: np.ndarray, *_: object) -> np.ndarray:
    return (np.roll(image, (-5, -9), (0, 1)) / 2) + np.roll(image, (5, 9), (0, 1)) / 2


def _negative(image: np.ndarray, *_: object) -> np.ndarray:
    return 255 - image


def _stretched(image: np.ndarray, *_: object) -> np.ndarray:
    return cv2.resize(image, None, fx=1, fy=0.4, interpolation=cv2.INTER_AREA)


def _watermark(image: np.ndarray, *_: object) -> np.ndarray:
    for y in range(20, len(image), 24):
        cv2.putText(image, "PROOF " * 4, (0, y), cv2.FONT_HERSHEY_SIMPLEX, 0.8, (255,) * 3, 2)
    return image


def _painted(image: np.ndarray, *_: object) -> np.ndarray:
    return cv2.medianBlur(image, 15) // 32 * 32 + 16


def _solarised(image: np.ndarray, *_: object) -> np.ndarray:
    return np.where(image < 128, image, 255 - image) * 2.0


def _false_colours(image: np.ndarray, *_: object) -> np.ndarray:
    return cv2.applyColorMap(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLORMAP_INFERNO)


def _line_drawing(image: np.ndarray, *_: object) -> np.ndarray:
    return cv2.cvtColor(255 - cv2.Canny(image, 40, 100), cv2.COLOR_GRAY2BGR)


def _scrambled(image: np.ndarray, _: Face, random: Generator) -> np.ndarray:
    blocks = random.integers(-7, 8, (2, len(image) // 16 + 1, image.shape[1] // 16 + 1))
    return _moved(image, blocks.repeat(16, 1).repeat(16, 2)[:, : len(image), : image.shape[1]])


def _interlaced(image: np.ndarray, *_: object) -> np.ndarray:
    image[::2] = np.roll(image[::2], 14, axis=1)
    return image


def _dust(image: np.ndarray, _: Face, random: Generator) -> np.ndarray:
    chance = random.random(image.shape[:2])[..., None]
    return np.where(chance < 0.08, 0, np.where(chance > 0.92, 255, image))


FITTED_KINDS: dict[str, Spoiler] = {
    "Gaussian blur of σ 5": partial(_blur, 5),
    "Gaussian blur of σ 8": partial(_blur, 8),
    "Motion blur of 25 px": _motion,
    "A twentieth of the light, with noise": _dark,
    "A mask and sunglasses": _mask_and_sunglasses,
    "Faces of 10 px": partial(shrunk, 10),
    "Faces of 10 px, enlarged again": _shrunk_and_enlarged,
    "Tilted 45°": partial(rolled, 45),
    "Tilted 135°": partial(rolled, 135),
    "Ripples": _ripples,
    "A double image": _double_image,
    "Squashed to 40% of the height": _stretched,
}
"""Like the faults that a guard is fitted on."""
OTHER_KINDS: dict[str, Spoiler] = {
    "Frosted glass": _frosted_glass,
    "Newsprint": _newsprint,
    "A negative": _negative,
    "A watermark": _watermark,
    "Painted over": _painted,
    "Solarised": _solarised,
    "False colours": _false_colours,
    "A line drawing": _line_drawing,
    "Scrambled blocks": _scrambled,
    "Interlaced movement": _interlaced,
    "Dust": _dust,
}
MILD_KINDS: dict[str, Spoiler] = {
    "Gaussian blur of σ 2": partial(_blur, 2),
    "Gaussian blur of σ 3": partial(_blur, 3),
    "A mask": _mask,
    "Faces of 24 px": partial(shrunk, 24),
}
"""In which people can still be recognised."""
