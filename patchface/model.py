"""A model folder: a net, its weights, and the preprocessing that travels with them."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import cv2
import numpy as np

from patchface.faces.alignment import AlignedFace, Template, find_template
from patchface.faces.patches import Patch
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
MAX_SIDE = 2048

T = TypeVar("T")

_OPTIONAL = ("note", "name", "precision", "calibrated_digest", "int8")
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
    patch: Patch | None = None
    """The part of the face that the net sees, if not all of it."""

    def __post_init__(self) -> None:
        if self.channels not in _CHANNELS:
            raise InputError(f"The channels must be rgb, bgr or gray, not {self.channels!r}.")
        if len(self.mean) not in (1, self.shape[0]):
            raise InputError(
                "The mean is one number, or one for each channel: 127.5 or 104,117,123."
            )
        if not (self.scale and all(map(math.isfinite, (*self.mean, self.scale)))):
            raise InputError("The mean and scale must be finite, and the scale not 0.")
        if not 0 < min(self.width, self.height) <= max(self.width, self.height) <= MAX_SIDE:
            raise InputError(
                f"The net takes {self.width}×{self.height} faces, and a side is 1 to {MAX_SIDE:,}."
            )
        template = self.template
        if abs(self.width - self.height * template.width / template.height) > 1:
            raise InputError(
                f"The net takes {self.width}×{self.height} faces, which is not the shape of "
                f"{template.name}. Name the template that it was trained on."
            )

    @property
    def shape(self) -> Shape:
        return _CHANNELS[self.channels], self.height, self.width

    def __call__(self, faces: Sequence[AlignedFace], *, mirror: bool = False) -> np.ndarray:
        """(N, C, H, W) input from aligned BGR faces. With `mirror`, each is followed by its own."""
        batch = np.empty((len(faces), 1 + mirror, *self.shape), np.float32)
        mean = np.array(self.mean, np.float32)[:, None, None]
        for face, views in zip(faces, batch, strict=True):
            # Bilinear, as Caffe's ImageData resizes the faces that it trains on.
            image = cv2.resize(
                self.patch.cut(face) if self.patch else face.image, (self.width, self.height)
            )
            if self.channels == "gray":
                image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
            planes = np.array(cv2.split(image))[:: -1 if self.channels == "rgb" else 1]
            np.subtract(planes, mean, out=views[0])
            views[0] *= np.float32(self.scale)
            views[1:] = views[0, ..., ::-1]
        return batch.reshape(-1, *self.shape)

    def fields(self) -> dict[str, Any]:
        fields = asdict(self) | {"template": self.template.name}
        return {name: value for name, value in fields.items() if value is not None}


@dataclass(frozen=True)
class Model:
    folder: Path
    preprocessing: Preprocessing
    feature: str
    note: str = ""
    """What every report on this model must say."""
    name: str = ""
    precision: str | None = None
    """That at which its threshold was fitted, if it has one."""
    calibrated_digest: str | None = None
    int8: str | None = None
    """The file of the net in int8, whose name has its digest."""
    unsaved_int8: bytes = field(default=b"", repr=False)

    @property
    def is_caffe(self) -> bool:
        return (self.folder / NET).exists() or not (self.folder / ONNX).exists()

    @property
    def files(self) -> list[Path]:
        """Those of the net itself."""
        return [self.folder / name for name in ((NET, WEIGHTS) if self.is_caffe else (ONNX,))]

    @property
    def title(self) -> str:
        patch = self.preprocessing.patch
        return (self.name or label_of(self.folder)) + (f", {patch}" if patch else "")

    @cached_property
    def digest(self) -> str:
        """Of everything that decides an embedding. Model folders store it, so it may not change."""
        preprocessing = json.dumps(self.preprocessing.fields(), sort_keys=True)
        return digest(*map(file_digest, self.files), preprocessing, self.feature)

    def calibrated_at(self, precision: str | None) -> "Model":
        """The net as a calibration records it or, for None, as if it had none."""
        name, sealed = self.name or label_of(self.folder), precision and self.digest
        return replace(
            self,
            name=name,
            precision=precision,
            calibrated_digest=sealed,
            int8=None,
            unsaved_int8=b"",
        )

    def in_int8(self, quantised: "ModelProto") -> "Model":
        content = quantised.SerializeToString()
        return replace(self.calibrated_at("int8"), int8=_int8_name(content), unsaved_int8=content)

    def serialised(self, precision: str) -> bytes:
        """The ONNX file that runs at this precision."""
        if precision != "int8":
            return self.to_onnx().SerializeToString()
        if not self.int8:
            raise InputError(
                f"{self.folder} has no int8 net. `patchface calibrate --precision int8` makes one, "
                "from faces like those that it will see."
            )
        path = self.folder / Path(self.int8).name
        if _int8_name(content := self.unsaved_int8 or path.read_bytes()) != self.int8:
            raise InputError(f"{path} is damaged. Calibrate the model again.")
        return content

    def check_calibration(self) -> None:
        if self.calibrated_digest and self.calibrated_digest != self.digest:
            raise InputError(
                f"The net or preprocessing in {self.folder} has changed since calibration. "
                "Calibrate it again."
            )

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

    def fields(self) -> dict[str, Any]:
        optional = {name: value for name in _OPTIONAL if (value := getattr(self, name))}
        return {
            "format": FORMAT,
            **self.preprocessing.fields(),
            "feature": self.feature,
            **optional,
        }

    def write_manifest(self) -> None:
        write_json(self.folder / MANIFEST, self.fields())


def _int8_name(content: bytes) -> str:
    return f"int8-{sha256(content).hexdigest()[:16]}.onnx"


def label_of(folder: Path) -> str:
    """A model's short name: its folder's, or that of the run that it came from."""
    folder = folder.resolve()
    if folder.name in ("model", "softmax-model"):
        return f"{folder.parent.name}-{folder.name}".removesuffix("-model")
    return folder.name


def check_input(shape: Shape, preprocessing: Preprocessing) -> None:
    if shape != preprocessing.shape:
        raise InputError(
            f"The net takes faces of {shape}, as channels, height and width; "
            f"{preprocessing.channels} faces at its stated size are {preprocessing.shape}."
        )


def read_model_manifest(root: Path, build: Callable[[dict[str, Any]], T]) -> T:
    if not (root / MANIFEST).is_file():
        inner = (root / "model" / MANIFEST).is_file()
        advice = f"Try {root / 'model'}." if inner else "`patchface import` makes one."
        raise InputError(f"{root} is not a model folder: it has no {MANIFEST}. {advice}")
    return read_manifest(root / MANIFEST, FORMAT, build)


def load_model(folder: StrPath) -> Model:
    """The one net of a model folder, without any scorer."""

    def build(fields: dict[str, Any]) -> Model:
        patch = fields.get("patch")
        preprocessing = Preprocessing(
            find_template(fields["template"]),
            int(fields["width"]),
            int(fields["height"]),
            fields["channels"],
            tuple(map(float, fields["mean"])),
            float(fields["scale"]),
            patch and Patch(tuple(map(int, patch["landmarks"])), float(patch["scale"])),
        )
        optional: dict[str, Any] = {name: str(fields[name]) for name in _OPTIONAL if name in fields}
        return Model(Path(folder), preprocessing, str(fields["feature"]), **optional)

    return read_model_manifest(Path(folder), build)
