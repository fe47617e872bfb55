"""Compiling a model for OpenVINO, as both the detector and the default engine do."""

import threading
from functools import cache
from typing import Any

import numpy as np

from patchface.files.parallel import Pool

_first_call = threading.Lock()


@cache
def core() -> Any:
    import openvino

    return openvino.Core()


def has_bf16() -> bool:
    return "BF16" in core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def requests_for(
    model: Any, example: np.ndarray, precision: str, threads: int, callers: int
) -> Pool[Any]:
    """Inference requests, for `callers` threads at once that share `threads` cores.

    The precision `rounded` rounds as int8 does, and computes in fp32.
    """
    settings = {
        # Always stated: left alone, OpenVINO picks a lower precision where it can.
        "INFERENCE_PRECISION_HINT": "bf16" if precision == "bf16" else "f32",
        "NUM_STREAMS": callers,
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_CPU_PINNING": False,
    }
    if precision == "rounded":
        settings["LP_TRANSFORMS_MODE"] = "NO"
    compiled = core().compile_model(model, "CPU", settings)
    if callers > 1 and _computes_constants(compiled):
        compiled = core().compile_model(model, "CPU", settings | {"NUM_STREAMS": 1})
    # OpenVINO's bindings set themselves up on first use, and deadlock if two threads get there
    # together. So each path through them is first taken alone.
    with _first_call:
        request = compiled.create_infer_request()  # not lent out, since it keeps `example`
        for shared in (False, True):
            request.infer([example], share_inputs=True, share_outputs=shared)
        request.get_input_tensor(0).data.sum()
        request.get_output_tensor(0).data.sum()
    return Pool(compiled.create_infer_request)


def _computes_constants(compiled: Any) -> bool:
    """Whether weights are still to be unpacked. OpenVINO 2026.5 shares such results among its
    streams, and they then often come out wrong, with no error."""
    constants: set[str] = set()
    for node in compiled.get_runtime_model().get_ordered_ops():
        kind = node.get_rt_info()["layerType"].astype(str)
        sources = [value.get_node().get_friendly_name() for value in node.input_values()]
        if kind != "Input" and constants.issuperset(sources):
            if kind not in ("Const", "Reshape", "Reorder"):
                return True
            constants.add(node.get_friendly_name())
    return False
