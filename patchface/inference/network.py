"""A network: a net, its weights, and the preprocessing that travels with them."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

from patchface.files import StrPath
from patchface.files.cache import digest, file_digest
from patchface.files.errors import InputError
from patchface.files.naming import argument, command
from patchface.files.text import read_manifest, write_json
from patchface.inference.preprocessing import Preprocessing
from patchface.nets.deploy import embedding_graph, input_blob
from patchface.nets.graph import Graph
from patchface.nets.prototxt import read_net
from patchface.nets.weights import Weights, inference_weights

if TYPE_CHECKING:
    from onnx import ModelProto

MANIFEST, NET, WEIGHTS, ONNX = "model.json", "deploy.prototxt", "weights.caffemodel", "model.onnx"
FORMAT = 1


_OPTIONAL = ("note", "name", "precision", "calibrated_digest", "int8")


@dataclass(frozen=True, eq=False)
class Network:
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

    def calibrated_at(self, precision: str | None) -> Network:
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

    def in_int8(self, quantised: ModelProto) -> Network:
        content = quantised.SerializeToString()
        return replace(self.calibrated_at("int8"), int8=_int8_name(content), unsaved_int8=content)

    def serialised(self, precision: str) -> bytes:
        """The ONNX file that runs at this precision."""
        if precision != "int8":
            return self.to_onnx().SerializeToString()
        if not self.int8:
            raise InputError(
                f"{self.folder} has no int8 net. {command('calibrate')} makes one with "
                f"{argument('precision', 'int8')}, from faces like those that it will see."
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
            raise InputError(
                f"{self.folder} is an ONNX model, which Caffe cannot run. Use "
                f"{argument('engine', 'openvino')}."
            )
        graph = embedding_graph(read_net(self.folder / NET), self.feature)
        self.preprocessing.check_input(input_blob(graph).shape[1:])
        return graph

    def weights(self) -> Weights:
        return inference_weights(self.graph, self.folder / WEIGHTS)

    def to_onnx(self) -> ModelProto:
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


Stages = tuple[tuple[Network, ...], ...]
"""The networks that each stage of a model adds."""


def _int8_name(content: bytes) -> str:
    return f"int8-{sha256(content).hexdigest()[:16]}.onnx"


def label_of(folder: Path) -> str:
    """A model's short name: its folder's, or that of the run that it came from."""
    folder = folder.resolve()
    if folder.name in ("model", "softmax-model"):
        return f"{folder.parent.name}-{folder.name}".removesuffix("-model")
    return folder.name


def read_model_manifest[T](root: Path, build: Callable[[dict[str, Any]], T]) -> T:
    if not (root / MANIFEST).is_file():
        inner = (root / "model" / MANIFEST).is_file()
        advice = f"Try {root / 'model'}." if inner else f"{command('import_model')} makes one."
        raise InputError(f"{root} is not a model folder: it has no {MANIFEST}. {advice}")
    return read_manifest(root / MANIFEST, FORMAT, build)


def load_network(folder: StrPath) -> Network:
    """The one network of a model folder, without any scorer."""

    def build(fields: dict[str, Any]) -> Network:
        preprocessing = Preprocessing.from_fields(fields)
        optional: dict[str, Any] = {name: str(fields[name]) for name in _OPTIONAL if name in fields}
        return Network(Path(folder), preprocessing, str(fields["feature"]), **optional)

    return read_model_manifest(Path(folder), build)
