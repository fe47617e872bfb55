"""Running an ONNX model on OpenVINO."""

import numpy as np
import openvino as ov

from patchface.files.compiled import core, requests_for
from patchface.files.errors import InputError
from patchface.nets.geometry import Shape

VERSION: str = ov.get_version()


def has_bf16() -> bool:
    return "BF16" in core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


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
        try:
            model = core().read_model(onnx)
            model.reshape([1, *face])
            example = np.zeros((1, *face), np.float32)
            self._requests = requests_for(model, example, precision, threads, callers)
        except RuntimeError as error:
            cause = str(error).strip().rpartition("\n")[2]
            raise InputError(f"OpenVINO cannot run this model: {cause}") from None

    def __call__(self, faces: np.ndarray) -> np.ndarray:
        with self._requests.borrowed() as request:
            return np.stack([request.infer([x[None]], share_inputs=True)[0].ravel() for x in faces])

    def close(self) -> None:
        del self._requests
