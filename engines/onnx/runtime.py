"""Running an ONNX model on OpenVINO."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import openvino as ov
import openvino.opset13 as ops

from patchface.engines.onnx.compiling import core, has_bf16, requests_for
from patchface.files.errors import InputError
from patchface.files.naming import argument
from patchface.nets.geometry import Shape

if TYPE_CHECKING:
    from onnx import ModelProto

VERSION: str = ov.get_version()


def has(precision: str) -> bool:
    """Whether this CPU computes in it."""
    if precision == "bf16":
        return has_bf16()
    return precision != "int8" or _has_int8()


@cache
def _has_int8() -> bool:
    """Whether products of bytes are summed exactly. Without VNNI, they saturate at 16 bits."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return False
    ones = np.ones((1, 64, 4, 4), np.float32)
    images, bounds = ops.parameter(ones.shape, np.float32), [np.float32(0), np.float32(255)] * 2
    weights = ops.constant(np.full((16, 64, 1, 1), 127, np.int8))
    sums = ops.convolution(
        ops.fake_quantize(images, *bounds, 256),
        ops.multiply(ops.convert(weights, np.float32), np.float32(0.5)),
        *([1, 1], [0, 0], [0, 0], [1, 1]),
    )
    with requests_for(ov.Model([sums], [images]), ones, "int8", 1, 1).borrowed() as request:
        return bool((request.infer([255 * ones])[0] == 64 * 255 * 127 / 2).all())


@contextmanager
def _read(onnx: bytes, shape: Shape | None = None) -> Iterator[Any]:
    """The model, for input of this shape. What OpenVINO refuses meanwhile is told in a sentence."""
    try:
        model = core().read_model(onnx)
        if shape:
            model.reshape(list(shape))
        yield model
    except RuntimeError as error:
        cause = str(error).strip().rpartition("\n")[2]
        raise InputError(f"OpenVINO cannot run this model: {cause}") from None


def tensor_shapes(onnx: ModelProto, shape: Shape) -> dict[str, Shape]:
    """Those that follow from the input's. ONNX's own inference stops at a computed Reshape."""
    with _read(onnx.SerializeToString(), shape) as model:
        values = (x for node in model.get_ops() for x in node.outputs())
        known = (x for x in values if x.get_partial_shape().is_static)
        return {name: tuple(x.get_shape()) for x in known for name in x.get_names()}


def gives_floats(onnx: ModelProto) -> bool:
    """Whatever type the file states for its output."""
    with _read(onnx.SerializeToString()) as model:
        return model.output().get_element_type().is_real()


def run_once(onnx: ModelProto, batch: np.ndarray) -> np.ndarray:
    """The output for a whole batch, in fp32."""
    with (
        _read(onnx.SerializeToString(), batch.shape) as model,
        requests_for(model, batch, "fp32", 1, 1).borrowed() as request,
    ):
        return request.infer([batch])[0]


class OpenVinoNet:
    """Maps (N, C, H, W) faces to (N, D) embeddings, and may be called from several threads.

    Faces go through one at a time, so that an embedding cannot depend on its batch. `threads`
    cores are shared out among `callers` calls at once.
    """

    def __init__(
        self, onnx: bytes, face: Shape, precision: str, threads: int, callers: int
    ) -> None:
        if precision == "int8" and not has(precision):
            precision = "rounded"
        if not has(precision):
            raise InputError(
                f"This CPU has no {precision}. Use {argument('precision', 'fp32')}, or leave it "
                "out."
            )
        with _read(onnx, (1, *face)) as model:
            example = np.zeros((1, *face), np.float32)
            self._requests = requests_for(model, example, precision, threads, callers)

    def __call__(self, faces: np.ndarray) -> np.ndarray:
        with self._requests.borrowed() as request:
            # Through the request's own buffers: `infer` takes 40 µs to look over its arguments.
            given, rows = request.get_input_tensor(0).data, []
            for face in faces:
                given[0] = face
                request.infer(share_outputs=True)
                rows.append(request.get_output_tensor(0).data.flatten())
            return np.array(rows)

    def outputs(self, face: np.ndarray) -> list[np.ndarray]:
        """Every output of the model, for one (C, H, W) face."""
        with self._requests.borrowed() as request:
            return list(request.infer([face[None]]).to_tuple())

    def close(self) -> None:
        del self._requests
