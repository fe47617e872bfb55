"""From an aligned face to a network's input."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import cv2
import numpy as np

from patchface.faces.alignment import Crop, Template, find_template
from patchface.faces.patches import Patch
from patchface.faces.synthetic import synthetic_face
from patchface.files.errors import InputError
from patchface.nets.geometry import Shape

MAX_SIDE = 2048

_CHANNELS = {"bgr": 3, "rgb": 3, "gray": 1}


def per_channel(values: float | Sequence[float]) -> tuple[float, ...]:
    return tuple(map(float, np.atleast_1d(values).tolist()))


def as_scale(values: float | Sequence[float]) -> float | tuple[float, ...]:
    scales = per_channel(values)
    return scales[0] if len(scales) == 1 else scales


def suits(template: Template, width: int, height: int) -> bool:
    """Whether a net's input has the template's proportions."""
    return abs(width - height * template.width / template.height) <= 1


@dataclass(frozen=True)
class Preprocessing:
    """Resize, order the channels, (pixel − mean) × scale."""

    template: Template
    width: int
    height: int
    channels: str
    mean: tuple[float, ...]
    """One value, or one for each channel in the net's order."""
    scale: float | tuple[float, ...]
    """The same. One value stands bare, as it does in the digests of stored models."""
    patch: Patch | None = None
    """The part of the face that the net sees, if not all of it."""

    def __post_init__(self) -> None:
        if self.channels not in _CHANNELS:
            raise InputError(f"The channels must be rgb, bgr or gray, not {self.channels!r}.")
        if len(self.mean) not in (1, self.shape[0]):
            raise InputError(
                "The mean is one number, or one for each channel: 127.5 or 104,117,123."
            )
        if len(self.scales) not in (1, self.shape[0]):
            raise InputError(
                "The scale is one number, with a decimal point, or one for each channel: 1/128 or "
                "1/58.4,1/57.1,1/57.4."
            )
        if not (all(self.scales) and all(map(math.isfinite, (*self.mean, *self.scales)))):
            raise InputError("The mean and scale must be finite, and the scale not 0.")
        if not 0 < min(self.width, self.height) <= max(self.width, self.height) <= MAX_SIDE:
            raise InputError(
                f"The net takes {self.width}×{self.height} faces, and a side is 1 to {MAX_SIDE:,}."
            )
        if not suits(self.template, self.width, self.height):
            raise InputError(
                f"The net takes {self.width}×{self.height} faces, which is not the shape of "
                f"{self.template.name}. Name the template that it was trained on."
            )

    @property
    def shape(self) -> Shape:
        return _CHANNELS[self.channels], self.height, self.width

    @property
    def scales(self) -> tuple[float, ...]:
        return per_channel(self.scale)

    def __str__(self) -> str:
        return (
            f"{self.template.name}, {self.channels}, mean {self.mean_text}, scale {self.scale_text}"
        )

    @property
    def mean_text(self) -> str:
        """As the command line takes it."""
        return ",".join(f"{x:.7g}" for x in self.mean)

    @property
    def scale_text(self) -> str:
        return ",".join(f"1/{1 / x:g}" if 0 < x < 1 else f"{x:g}" for x in self.scales)

    def __call__(self, faces: Sequence[Crop], *, mirror: bool = False) -> np.ndarray:
        """(N, C, H, W) input from aligned BGR faces. With `mirror`, each is followed by its own."""
        batch = np.empty((len(faces), 1 + mirror, *self.shape), np.float32)
        mean, scale = (np.array(x, np.float32)[:, None, None] for x in (self.mean, self.scales))
        for face, views in zip(faces, batch, strict=True):
            # Bilinear, as Caffe's ImageData resizes the faces that it trains on.
            image = cv2.resize(
                self.patch.cut(face) if self.patch else face.image, (self.width, self.height)
            )
            if self.channels == "gray":
                image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
            planes = np.array(cv2.split(image))[:: -1 if self.channels == "rgb" else 1]
            np.subtract(planes, mean, out=views[0])
            views[0] *= scale
            views[1:] = views[0, ..., ::-1]
        return batch.reshape(-1, *self.shape)

    def synthetic(self, count: int = 1) -> np.ndarray:
        return self([synthetic_face(self.template, seed) for seed in range(count)])

    def check_input(self, shape: Shape) -> None:
        if shape != self.shape:
            raise InputError(
                f"The net takes faces of {shape}, as channels, height and width; "
                f"{self.channels} faces at its stated size are {self.shape}."
            )

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Preprocessing:
        patch = fields.get("patch")
        return cls(
            find_template(fields["template"]),
            int(fields["width"]),
            int(fields["height"]),
            fields["channels"],
            tuple(map(float, fields["mean"])),
            as_scale(fields["scale"]),
            patch and Patch(tuple(map(int, patch["landmarks"])), float(patch["scale"])),
        )

    def fields(self) -> dict[str, Any]:
        fields = asdict(self) | {"template": self.template.name}
        return {name: value for name, value in fields.items() if value is not None}
