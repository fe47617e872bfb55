"""A model folder: a net, its weights, and the preprocessing that travels with them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from patchface.faces.alignment import Template, find_template
from patchface.files import StrPath
from patchface.files.cache import digest, file_digest
from patchface.files.errors import InputError
from patchface.files.text import read_manifest, write_json
from patchface.nets.deploy import embedding_graph, input_blob
from patchface.nets.geometry import Shape
from patchface.nets.graph import Graph
from patchface.nets.prototxt import read_net
from patchface.nets.weights import Weights, inference_weights

if TYPE_CHECKING:
    from onnx import ModelProto

MANIFEST, NET, WEIGHTS, ONNX = "model.json", "deploy.prototxt", "weights.caffemodel", "model.onnx"
FORMAT = 1

_CHANNELS = {"bgr": 3, "rgb": 3, "gray": 1}


@dataclass(frozen=True)
class Preprocessing:
    """From an aligned face to a net's input: resize, order the channels, (pixel − mean) × scale."""

    template: Template
    width: int
    height: int
    channels: str
    mean: tuple[float, ...]
    """One value, or one for each channel in the net's order."""
    scale: float

    def __post_init__(self) -> None:
        if self.channels not in _CHANNELS:
            raise InputError(f"The channels must be rgb, bgr or gray, not {self.channels!r}.")
        if len(self.mean) not in (1, self.shape[0]):
            raise InputError(
                "The mean is one number, or one for each channel: 127.5 or 104,117,123."
            )
        if not (self.scale and all(map(math.isfinite, (*self.mean, self.scale)))):
            raise InputError("The mean and scale must be finite, and the scale not 0.")
        template = self.template
        if not math.isclose(
            self.width * template.height, self.height * template.width, rel_tol=0.02
        ):
            raise InputError(
                f"The net takes {self.width}×{self.height} faces, which is not the shape of "
                f"{template.name}. Name the template that it was trained on."
            )

    @property
    def shape(self) -> Shape:
        return _CHANNELS[self.channels], self.height, self.width

    def __call__(self, faces: Sequence[np.ndarray], *, mirror: bool = False) -> np.ndarray:
        """(N, C, H, W) input from aligned BGR faces. With `mirror`, each is followed by its own."""
        batch = np.empty((len(faces), 1 + mirror, *self.shape), np.float32)
        mean = np.array(self.mean, np.float32)[:, None, None]
        for face, views in zip(faces, batch, strict=True):
            # Bilinear, as Caffe's ImageData resizes the faces that it trains on.
            image = cv2.resize(face, (self.width, self.height))
            if self.channels == "gray":
                image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
            planes = np.array(cv2.split(image))[:: -1 if self.channels == "rgb" else 1]
            np.subtract(planes, mean, out=views[0])
            views[0] *= np.float32(self.scale)
            views[1:] = views[0, ..., ::-1]
        return batch.reshape(-1, *self.shape)

    def fields(self) -> dict[str, Any]:
        return vars(self) | {"template": self.template.name, "mean": list(self.mean)}


@dataclass(frozen=True)
class Model:
    folder: Path
    preprocessing: Preprocessing
    feature: str
    note: str = ""
    """What every report on this model must say."""

    @property
    def is_caffe(self) -> bool:
        return not (self.folder / ONNX).exists()

    @property
    def label(self) -> str:
        """A short name: the folder's, or that of the run that it came from."""
        folder = self.folder.resolve()
        if folder.name in ("model", "softmax-model"):
            return f"{folder.parent.name}-{folder.name}".removesuffix("-model")
        return folder.name

    @cached_property
    def digest(self) -> str:
        """Of everything that decides an embedding."""
        files = (NET, WEIGHTS) if self.is_caffe else (ONNX,)
        contents = [file_digest(self.folder / name) for name in files]
        return digest(contents, self.preprocessing, self.feature)

    @cached_property
    def graph(self) -> Graph:
        if not self.is_caffe:
            raise InputError(f"{self.folder} is an ONNX model, which only --engine openvino runs.")
        graph = embedding_graph(read_net(self.folder / NET), self.feature)
        check_input(input_blob(graph).shape[1:], self.preprocessing)
        return graph

    def weights(self) -> Weights:
        return inference_weights(self.graph, self.folder / WEIGHTS)

    def to_onnx(self) -> "ModelProto":
        from patchface.engines.onnx.files import read_onnx
        from patchface.engines.onnx.lowering import lower

        if self.is_caffe:
            return lower(self.graph, self.weights(), self.graph.blob(self.feature))
        return read_onnx(self.folder / ONNX, external_data=False)

    def write_manifest(self) -> None:
        fields = {"format": FORMAT, **self.preprocessing.fields(), "feature": self.feature}
        write_json(self.folder / MANIFEST, fields | ({"note": self.note} if self.note else {}))


def check_input(shape: Shape, preprocessing: Preprocessing) -> None:
    if shape != preprocessing.shape:
        raise InputError(
            f"The net takes faces of {shape}, as channels, height and width; "
            f"{preprocessing.channels} faces at its stated size are {preprocessing.shape}."
        )


def load_model(folder: StrPath) -> Model:
    root = Path(folder)
    if not (root / MANIFEST).is_file():
        inner = (root / "model" / MANIFEST).is_file()
        advice = f"Try {root / 'model'}." if inner else "`patchface import` makes one."
        raise InputError(f"{root} is not a model folder: it has no {MANIFEST}. {advice}")

    def build(fields: dict[str, Any]) -> Model:
        preprocessing = Preprocessing(
            find_template(fields["template"]),
            int(fields["width"]),
            int(fields["height"]),
            fields["channels"],
            tuple(map(float, fields["mean"])),
            float(fields["scale"]),
        )
        return Model(root, preprocessing, str(fields["feature"]), str(fields.get("note", "")))

    return read_manifest(root / MANIFEST, FORMAT, build)
