"""Choosing the engine and precision that run a model."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from patchface.engines.torch import require_torch
from patchface.eval.agreement import drift
from patchface.faces.probes import probe
from patchface.files.cache import cache_folder, digest
from patchface.files.errors import InputError
from patchface.files.parallel import thread_count
from patchface.files.store import open_store
from patchface.model import WEIGHTS, Model

PRECISIONS = {"openvino": ("fp32", "bf16", "int8"), "torch": ("fp32", "bf16"), "caffe": ("fp32",)}

_PROBES = 16
_MAX_DRIFT = 0.06
"""How far bf16 may move an embedding, as a share of the distance between faces."""


class Net(Protocol):
    def __call__(self, faces: np.ndarray) -> np.ndarray:
        """From (N, C, H, W) input to (N, D) embeddings. Safe to call from several threads."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Runtime:
    engine: str = "openvino"
    precision: str = "auto"
    threads: int | None = None
    gpu: int | None = None

    def __post_init__(self) -> None:
        if self.engine not in PRECISIONS:
            raise InputError(
                f"No engine is named {self.engine!r}. Choose: {', '.join(PRECISIONS)}."
            )
        if self.precision not in (offered := ("auto", *PRECISIONS[self.engine])):
            raise InputError(f"The precisions of {self.engine} are: {', '.join(offered)}.")
        if self.gpu is not None and self.engine != "torch":
            raise InputError("--gpu goes with --engine torch.")

    @property
    def cores(self) -> int:
        return thread_count(self.threads)

    def settled(self, model: Model, *, exact: bool = False) -> "Runtime":
        """With `auto` replaced by a precision.

        That is the one that the model was calibrated at, where it can be had. Otherwise it is fp32
        if `exact`, and else the fastest at which the model holds up.
        """
        model.check_calibration()
        if self.precision != "auto":
            return self
        wanted = model.precision or ("fp32" if exact else "bf16")
        can = self.engine == "openvino" and wanted in PRECISIONS[self.engine] and _has(wanted)
        if can and wanted == "bf16" and not model.precision:
            can = _holds_up_in_bf16(model, self)
        return replace(self, precision=wanted if can else "fp32")

    def caveat(self, model: Model) -> str | None:
        """What must be said if a model's thresholds are applied at another precision."""
        if model.precision in (None, used := self.settled(model).precision):
            return None
        return (
            f"The thresholds were fitted in {model.precision}, and the nets run in {used}, so a "
            f"close pair may fall the other way. `calibrate --precision {used}` fits them for that."
        )


@contextmanager
def open_net(model: Model, runtime: Runtime, callers: int = 1) -> Iterator[Net]:
    """The model, ready to be called by `callers` threads at once."""
    runtime = runtime.settled(model)
    net: Net
    if runtime.engine == "caffe":
        from patchface.engines.caffe.inference import CaffeNet

        model.weights()  # Caffe itself would pass over a missing layer
        feature = model.graph.blob(model.feature)
        net = CaffeNet(model.graph, model.folder / WEIGHTS, feature, runtime.cores)
    elif runtime.engine == "torch":
        require_torch()
        from patchface.engines.torch.inference import TorchNet

        feature = model.graph.blob(model.feature)
        net = TorchNet(
            model.graph, model.weights(), feature, runtime.precision, runtime.gpu, runtime.cores
        )
    else:
        from patchface.engines.onnx.runtime import OpenVinoNet

        onnx, shape = model.serialised(runtime.precision), model.preprocessing.shape
        net = OpenVinoNet(onnx, shape, runtime.precision, runtime.cores, callers)
    with closing(net):
        yield net


def _has(precision: str) -> bool:
    from patchface.engines.onnx.runtime import has

    return has(precision)


def _holds_up_in_bf16(model: Model, runtime: Runtime) -> bool:
    """Judged on drawn faces, so that the answer depends on the model and never on the job."""
    from patchface.engines.onnx.runtime import VERSION

    key = digest(model.digest, VERSION, _PROBES)
    with open_store(cache_folder("precision") / "drift.sqlite") as store:
        if (measured := store.get(key)) is None:
            template = model.preprocessing.template
            faces = model.preprocessing([probe(template, seed) for seed in range(_PROBES)])
            answers = []
            for precision in ("fp32", "bf16"):
                with open_net(model, replace(runtime, precision=precision)) as net:
                    answers.append(net(faces))
            store.put(key, measured := repr(drift(*answers)).encode())
    return float(measured) <= _MAX_DRIFT
