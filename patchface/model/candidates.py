"""The preprocessing that a net may have been trained with."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from patchface.faces.alignment import TEMPLATES, Template
from patchface.files.errors import InputError
from patchface.files.naming import argument
from patchface.inference.preprocessing import Preprocessing, as_scale, per_channel, suits
from patchface.nets.geometry import Shape

_Numbers = tuple[float, ...]

_USUAL: tuple[tuple[_Numbers, _Numbers], ...] = (
    ((127.5,), (1 / 128,)),  # stands for a mean of 128 and a scale of 1/127.5 too
    ((0.0,), (1.0,)),
    ((0.0,), (1 / 255,)),
    ((123.675, 116.28, 103.53), (1 / 58.395, 1 / 57.12, 1 / 57.375)),  # torchvision's
    ((127.5,), (1.0,)),
    ((123.0, 117.0, 104.0), (1.0,)),  # ImageNet's, in Caffe
    ((131.0912, 103.8827, 91.4953), (1.0,)),  # VGGFace2's, within 2.1 of VGG-Face's
)
"""Means and scales, the commonest first, for red, green and blue."""
_RARE = (((127.5,), (1 / 255,)),)


@dataclass(frozen=True)
class Stated:
    """What the user says of a net's input. The rest is None."""

    template: Template | None = None
    channels: str | None = None
    mean: _Numbers | None = None
    scale: _Numbers | None = None

    def for_input_of(self, dtype: np.dtype) -> Stated:
        """A net that takes bytes normalises them itself. Signed ones start at −128."""
        if dtype.kind == "f":
            return self
        mean = 128.0 if dtype == np.int8 else 0.0
        if set(self.mean or [mean]) != {mean} or set(self.scale or [1]) != {1}:
            raise InputError(
                "This net takes pixels as whole numbers, and normalises them itself. Leave out "
                f"{argument('mean')} and {argument('scale')}."
            )
        return Stated(self.template, self.channels, (mean,), (1.0,))

    def __post_init__(self) -> None:
        if () in (self.mean, self.scale) or self.channels == "":
            raise InputError("The channels, mean and scale may be left out, but not empty.")

    def require_all(self) -> None:
        if missing := [argument(name) for name, value in vars(self).items() if value is None]:
            raise InputError(
                f"Give {', '.join(missing)}; or give {argument('data')}, with photos of about 20 "
                "people, to have them found."
            )


def candidates(stated: Stated, shape: Shape) -> list[Preprocessing]:
    """For a net with these channels, height and width, of which 0 leaves one open."""
    depth, height, width = shape
    orders = [stated.channels] if stated.channels else ["gray"] if depth == 1 else ["rgb", "bgr"]
    found = []
    for template, channels in product(_templates(stated, width, height), orders):
        size = width or template.width, height or template.height
        for mean, scale in _normalisations(stated, channels):
            found.append(one := Preprocessing(template, *size, channels, mean, as_scale(scale)))
            one.check_input((depth or one.shape[0], *one.shape[1:]))
    return found


def is_usual(way: Preprocessing) -> bool:
    """Whether its mean and scale commonly go together."""
    order = -1 if way.channels == "bgr" else 1
    return any(
        np.allclose(way.mean[::order], mean, 0, 1) and np.allclose(way.scales[::order], scale, 0.02)
        for mean, scale in _USUAL
    )


def _templates(stated: Stated, width: int, height: int) -> list[Template]:
    if stated.template:
        return [stated.template]
    fitting = [x for x in TEMPLATES.values() if suits(x, width or x.width, height or x.height)]
    if not fitting:
        raise InputError(f"The net takes {width}×{height} faces, and no template has that shape.")
    return fitting


def _normalisations(stated: Stated, channels: str) -> list[tuple[_Numbers, _Numbers]]:
    def ordered(values: Sequence[float]) -> _Numbers:
        return per_channel(values[::-1] if channels == "bgr" else values)

    usual = [x for x in (*_USUAL, *_RARE) if channels != "gray" or len(x[0]) == 1]
    pairs = (
        (stated.mean or ordered(mean), stated.scale or ordered(scale)) for mean, scale in usual
    )
    return list(dict.fromkeys(pairs))
