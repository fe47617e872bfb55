"""An ONNX model in int8.

The result has standard QuantizeLinear and DequantizeLinear nodes, which runtimes fuse into integer
kernels. Activations are unsigned with one range a tensor; weights have one scale an output channel.
"""

import numpy as np
from onnx import ModelProto, NodeProto, helper, version_converter

from patchface.engines.onnx.constants import constants_of, rebuilt
from patchface.files.errors import InputError

type Ranges = dict[str, np.ndarray]
"""All that faces contribute. For each tensor that is rounded, `gains/NAME` multiplies its channels
and `range/NAME` is how far it then reaches below and above 0. For each layer in int8, `mean/NAME`
is that of each channel of its input."""

_OPSET = 13
"""The first with a scale for each channel."""


def quantised(model: ModelProto, ranges: Ranges) -> ModelProto:
    """Of a model that is `upgraded`."""
    constants, nodes = constants_of(model), []

    def add(kind: str, source: str, *arrays: np.ndarray, **attributes: int) -> str:
        name = f"{source}/{kind}"
        operands = {f"{name}/{index}": array for index, array in enumerate(arrays)}
        constants.update(operands)
        nodes.append(
            helper.make_node(
                kind, [source, *operands], [name], name, None, None, None, **attributes
            )
        )
        return name

    def quantise(name: str) -> str:
        gain, (low, high) = ranges[f"gains/{name}"], ranges[f"range/{name}"].tolist()
        step = (low + high) / 255 or 1
        grid = np.array(step, np.float32), np.array(round(low / step), np.uint8)
        scaled = name if (gain == 1).all() else add("Mul", name, gain[None, :, None, None])
        return add("DequantizeLinear", add("QuantizeLinear", scaled, *grid), *grid)

    rounded = {x.name: quantise(x.name) for x in model.graph.input if f"range/{x.name}" in ranges}
    for original in model.graph.node:
        node, name = NodeProto(), original.output[0]
        node.CopyFrom(original)
        node.input[:] = [rounded.get(x, x) for x in node.input]
        if (mean := ranges.get(f"mean/{name}")) is not None:
            gains = ranges.get(f"gains/{original.input[0]}", np.ones_like(mean))
            blobs = [constants[x] for x in original.input[1:]]
            whole, steps, bias = _rounded_weights(blobs, mean, gains)
            constants |= {f"{name}/weights": whole, f"{name}/bias": bias}
            zeros = np.zeros(len(steps), np.int8)
            weights = add("DequantizeLinear", f"{name}/weights", steps, zeros, axis=0)
            node.input[1:] = [weights, f"{name}/bias"]
        nodes.append(node)
        rounded |= {x: quantise(x) for x in node.output if f"range/{x}" in ranges}
    return rebuilt(model, nodes, constants)


def _rounded_weights(
    blobs: list[np.ndarray], mean: np.ndarray, gains: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Whole numbers, the step of each output channel, and a bias that undoes the mean error."""
    weights, *given = blobs
    outputs, inputs = weights.shape[:2]

    def by_output(values: np.ndarray) -> np.ndarray:
        """(outputs, inputs, 1): a value of each input channel, for the group that reads it."""
        groups = values.reshape(-1, inputs)
        return groups.repeat(outputs // len(groups), axis=0)[..., None]

    gain = by_output(gains)
    exact = weights.reshape(outputs, inputs, -1) / gain
    steps = np.abs(exact).max(axis=(1, 2), keepdims=True).clip(1e-20) / 127
    whole = np.rint(exact / steps)
    error = ((whole * steps - exact) * gain * by_output(mean)).sum(axis=(1, 2))
    bias = (given[0].ravel() if given else 0) - error
    return whole.astype(np.int8).reshape(weights.shape), steps.ravel(), bias.astype(np.float32)


def upgraded(model: ModelProto) -> ModelProto:
    if all(x.version >= _OPSET for x in model.opset_import if x.domain in ("", "ai.onnx")):
        return model
    try:
        result = version_converter.convert_version(model, _OPSET)
    except RuntimeError, version_converter.ConvertError:
        raise InputError(f"It cannot be brought up to ONNX's opset {_OPSET}.") from None
    least = helper.find_min_ir_version_for(result.opset_import, True)
    result.ir_version = max(result.ir_version, least)
    return result
