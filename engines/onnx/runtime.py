"""Running an ONNX model on OpenVINO."""

from functools import cache
from typing import Any

import numpy as np
import openvino as ov

from patchface.files.errors import InputError
from patchface.files.parallel import Pool
from patchface.nets.geometry import Shape

VERSION: str = ov.get_version()


@cache
def _core() -> Any:
    return ov.Core()


def has_bf16() -> bool:
    return "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


class OpenVinoNet:
    """Maps (N, C, H, W) faces to (N, D) embeddings, and may be called from several threads.

    Faces go through one at a time, so that an embedding cannot depend on its batch. `threads`
    cores are shared out among `callers` calls at once.
    """

    def __init__(
        self, onnx: bytes, face: Shape, precision: str, threads: int, callers: int
    ) -> None:
        if precision == "bf16" and not has_bf16():
            raise InputError("This CPU has no bf16. Use --precision fp32, or leave it out.")
        settings = {
            # Always stated: left alone, OpenVINO picks a lower precision where it can.
            "INFERENCE_PRECISION_HINT": {"fp32": "f32", "bf16": "bf16"}[precision],
            "NUM_STREAMS": callers,
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,
        }
        try:
            model = _core().read_model(onnx)
            model.reshape([1, *face])
            self._net = _core().compile_model(model, "CPU", settings)
        except RuntimeError as error:
            cause = str(error).strip().rpartition("\n")[2]
            raise InputError(f"OpenVINO cannot run this model: {cause}") from None
        self._requests = Pool(self._net.create_infer_request)

    def __call__(self, faces: np.ndarray) -> np.ndarray:
        with self._requests.borrowed() as request:
            return np.stack([request.infer([x[None]], share_inputs=True)[0].ravel() for x in faces])

    def close(self) -> None:
        del self._net, self._requests
