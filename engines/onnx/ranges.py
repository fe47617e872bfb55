"""The ranges for int8, measured on real faces."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np
from onnx import ModelProto, NodeProto, helper

from patchface.engines.onnx.constants import constants_of
from patchface.engines.onnx.quantising import Ranges, quantised, upgraded
from patchface.engines.onnx.runtime import OpenVinoNet
from patchface.files.errors import InputError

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
        self._model = upgraded(model)
        graph = self._model.graph
        self._constants = constants_of(self._model)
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

    def ranges(self, layers: Collection[str]) -> Ranges:
        """For these of its layers to be in int8."""
        ranges = {f"mean/{x}": self._spreads[self.layers[x].input[0]].mean for x in sorted(layers)}
        for name in sorted(self._points(layers)):
            spread, gains = self._spreads[name], self._gains(name, layers)
            extremes = [(x * gains).max(axis=1) for x in (-spread.low, spread.high)]
            ranges[f"range/{name}"] = np.percentile(extremes, _RANGE_PERCENTILE, axis=1).clip(0)
            ranges[f"gains/{name}"] = gains
        return ranges

    def quantised(self, layers: Collection[str]) -> ModelProto:
        return quantised(self._model, self.ranges(layers))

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
