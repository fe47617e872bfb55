"""An ONNX model in int8, with ranges measured on real faces.

The result has standard QuantizeLinear and DequantizeLinear nodes, which runtimes fuse into integer
kernels. Activations are unsigned with one range a tensor; weights have one scale an output channel.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np
from onnx import ModelProto, NodeProto, helper, numpy_helper, version_converter

from patchface.engines.onnx.runtime import OpenVinoNet
from patchface.files.errors import InputError

_OPSET = 13
"""The first with a scale for each channel."""
_PASS_INTEGERS_ON = ("MaxPool", "Slice", "Flatten")
_RANGE_PERCENTILE = 98
"""Of the faces' own extremes. Clipping the rarest values leaves finer steps for the rest."""


@dataclass(frozen=True)
class _Spread:
    """Of one tensor, for each channel."""

    low: np.ndarray
    high: np.ndarray
    """(faces, channels)"""
    mean: np.ndarray
    """(channels,)"""


class Quantiser:
    def __init__(self, model: ModelProto, faces: np.ndarray, threads: int) -> None:
        """Measure the model on (N, C, H, W) input."""
        self._model = _upgraded(model)
        graph = self._model.graph
        self._constants = {x.name: numpy_helper.to_array(x) for x in graph.initializer}
        self._producer = {name: node for node in graph.node for name in node.output}
        self._readers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in graph.node:
            for name in node.input:
                self._readers[name].append(node)
        self.layers = {node.output[0]: node for node in graph.node if self._has_weights(node)}
        """Those that can be quantised, under the names of their outputs."""
        if not self.layers:
            raise InputError("It has no convolution or inner product.")
        inputs = (node.input[0] for node in self.layers.values())
        self._spreads = self._measure({*self._points(self.layers), *inputs}, faces, threads)

    def _has_weights(self, node: NodeProto) -> bool:
        settings = {x.name: helper.get_attribute_value(x) for x in node.attribute}
        is_plain = settings.get("transB") == 1 and settings.get("transA", 0) == 0
        is_plain = is_plain and settings.get("alpha", 1) == settings.get("beta", 1) == 1
        return (
            (node.op_type == "Conv" or (node.op_type == "Gemm" and is_plain))
            and all(name in self._constants for name in node.input[1:])
            and self._constants[node.input[1]].dtype == np.float32
            and self._constants[node.input[1]].ndim in (2, 4)
        )

    def _points(self, layers: Collection[str]) -> set[str]:
        """The tensors to quantise: as early as may be, so that the layer before writes bytes."""
        points = set()
        for node in (self.layers[name] for name in layers):
            name = node.input[0]
            while name in self._producer and self._producer[name].op_type in _PASS_INTEGERS_ON:
                name = self._producer[name].input[0]
            points.add(name)
        # Of two convolutions that are added, one takes the other's result in as it runs.
        sums = (node for node in self._model.graph.node if node.op_type == "Add")
        return points | {x.input[0] for x in sums if all(name in layers for name in x.input)}

    def _measure(self, names: Iterable[str], faces: np.ndarray, threads: int) -> dict[str, _Spread]:
        observed, names = ModelProto(), sorted(names)
        observed.CopyFrom(self._model)
        del observed.graph.output[:]
        for name in names:
            observed.graph.node.append(helper.make_node("Identity", [name], [f"{name}/seen"]))
            observed.graph.output.append(helper.make_empty_tensor_value_info(f"{name}/seen"))
        net = OpenVinoNet(observed.SerializeToString(), faces.shape[1:], "fp32", threads, 1)
        seen = defaultdict(list)
        for face in faces:
            for name, tensor in zip(names, net.outputs(face), strict=True):
                rows = tensor.reshape(tensor.shape[1], -1)
                seen[name].append((rows.min(axis=1), rows.max(axis=1), rows.mean(axis=1)))
        stacked = {name: np.swapaxes(rows, 0, 1) for name, rows in seen.items()}
        return {k: _Spread(low, high, x.mean(axis=0)) for k, (low, high, x) in stacked.items()}

    def quantised(self, layers: Collection[str]) -> ModelProto:
        """The model with these of its layers in int8."""
        model, points = ModelProto(), self._points(layers)
        model.CopyFrom(self._model)
        graph, constants = model.graph, dict(self._constants)
        del graph.node[:]
        gains = {name: self._gains(name, layers) for name in points}

        def add(kind: str, source: str, *arrays: np.ndarray, **attributes: int) -> str:
            name = f"{source}/{kind}"
            operands = {f"{name}/{index}": array for index, array in enumerate(arrays)}
            constants.update(operands)
            node = helper.make_node(
                kind, [source, *operands], [name], name, None, None, None, **attributes
            )
            graph.node.append(node)
            return name

        def quantise(name: str) -> str:
            spread, gain = self._spreads[name], gains[name]
            low, high = (
                max(float(np.percentile((x * gain).max(axis=1), _RANGE_PERCENTILE)), 0)
                for x in (-spread.low, spread.high)
            )
            step = (low + high) / 255 or 1
            grid = np.array(step, np.float32), np.array(round(low / step), np.uint8)
            scaled = name if (gain == 1).all() else add("Mul", name, gain[None, :, None, None])
            return add("DequantizeLinear", add("QuantizeLinear", scaled, *grid), *grid)

        rounded = {x.name: quantise(x.name) for x in graph.input if x.name in points}
        for original in self._model.graph.node:
            node = NodeProto()
            node.CopyFrom(original)
            node.input[:] = [rounded.get(name, name) for name in node.input]
            if (name := node.output[0]) in layers:
                whole, steps, bias = self._rounded_weights(original, gains.get(original.input[0]))
                constants |= {f"{name}/weights": whole, f"{name}/bias": bias}
                zeros = np.zeros(len(steps), np.int8)
                weights = add("DequantizeLinear", f"{name}/weights", steps, zeros, axis=0)
                node.input[1:] = [weights, f"{name}/bias"]
            graph.node.append(node)
            rounded |= {name: quantise(name) for name in node.output if name in points}

        used = {name for node in graph.node for name in node.input}
        fed = [x for x in self._model.graph.input if x.name not in self._constants]
        del graph.initializer[:], graph.input[:]
        graph.input.extend(fed)
        graph.initializer.extend(
            numpy_helper.from_array(x, k) for k, x in constants.items() if k in used
        )
        return model

    def _gains(self, name: str, layers: Collection[str]) -> np.ndarray:
        """Factors that even out a tensor's channels, and that its readers' weights undo.

        Weights that span channels would grow as uneven as the tensor was, so they meet halfway.
        """
        spread, readers = self._spreads[name], self._readers[name]
        sizes = np.percentile(np.maximum(-spread.low, spread.high), _RANGE_PERCENTILE, axis=0)
        can_undo = all(x.op_type == "Conv" and x.output[0] in layers for x in readers)
        if not (can_undo and name in self._producer and sizes.max() > 0):
            return np.ones(len(sizes), np.float32)
        is_depthwise = all(self._constants[x.input[1]].shape[1] == 1 for x in readers)
        gains = (sizes.max() / sizes.clip(sizes.max() / 100)) ** (1 if is_depthwise else 0.5)
        return gains.astype(np.float32)

    def _rounded_weights(
        self, node: NodeProto, gains: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Whole numbers, the step of each output channel, and a bias that undoes the mean error."""
        weights, *given = (self._constants[name] for name in node.input[1:])
        outputs, inputs = weights.shape[:2]
        mean = self._spreads[node.input[0]].mean

        def by_output(values: np.ndarray) -> np.ndarray:
            """(outputs, inputs, 1): a value of each input channel, for the group that reads it."""
            groups = values.reshape(-1, inputs)
            return groups.repeat(outputs // len(groups), axis=0)[..., None]

        gain = by_output(np.ones_like(mean) if gains is None else gains)
        exact = weights.reshape(outputs, inputs, -1) / gain
        steps = np.abs(exact).max(axis=(1, 2), keepdims=True).clip(1e-20) / 127
        whole = np.rint(exact / steps)
        error = ((whole * steps - exact) * gain * by_output(mean)).sum(axis=(1, 2))
        bias = (given[0].ravel() if given else 0) - error
        return whole.astype(np.int8).reshape(weights.shape), steps.ravel(), bias.astype(np.float32)


def _upgraded(model: ModelProto) -> ModelProto:
    if all(x.version >= _OPSET for x in model.opset_import if x.domain in ("", "ai.onnx")):
        return model
    try:
        upgraded = version_converter.convert_version(model, _OPSET)
    except (RuntimeError, version_converter.ConvertError):
        raise InputError(f"It cannot be brought up to ONNX's opset {_OPSET}.") from None
    upgraded.ir_version = max(
        upgraded.ir_version, helper.find_min_ir_version_for(upgraded.opset_import, True)
    )
    return upgraded
