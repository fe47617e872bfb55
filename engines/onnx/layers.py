"""One lowering to ONNX for each layer type that inference needs."""

from collections.abc import Callable
from functools import partial, reduce
from itertools import accumulate
from math import prod

import numpy as np

from patchface.engines.onnx.builder import Builder
from patchface.nets import geometry
from patchface.nets.geometry import require
from patchface.nets.graph import Node
from patchface.nets.schema import choice

type Arrays = list[np.ndarray]
type Lowering = Callable[[Builder, Node, list[str], Arrays], str | list[str]]
"""From the names of a layer's inputs, and its weights, to the names of its outputs."""

LOWERINGS: dict[str, Lowering] = {}
MIXES_FACES = "it works across the faces of a batch, which an embedding must not"


def _lowers(*kinds: str) -> Callable[[Lowering], Lowering]:
    def register(lowering: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(kinds, lowering))
        return lowering

    return register


def affine(node: Node, weights: Arrays) -> tuple[np.ndarray, np.ndarray]:
    """A BatchNorm, or a Scale or Bias of one input, as `x * factor + shift` in double precision."""
    stored = [array.astype(np.float64) for array in weights]
    if node.kind == "BatchNorm":
        # Caffe keeps running sums, and the sum of their weights in the third blob.
        mean, variance = (sums / (stored[2][0] or np.inf) for sums in stored[:2])
        factor = 1 / np.sqrt(variance + node.layer.batch_norm_param.eps)
        return _per_channel(factor, node), _per_channel(-mean * factor, node)
    _, shape = geometry.operand_shape(node.layer, node.input_shapes)
    first = stored[0].reshape(shape)
    if node.kind == "Bias":
        return np.ones(shape), first
    return first, stored[1].reshape(shape) if len(stored) > 1 else np.zeros(shape)


def _per_channel(values: np.ndarray, node: Node) -> np.ndarray:
    return values.reshape(1, -1, *[1] * (len(node.inputs[0].shape) - 2))


@_lowers("Convolution")
def _convolution(b: Builder, node: Node, x: list[str], weights: Arrays) -> str:
    window = geometry.convolution_window(node.layer, node.inputs[0].shape)
    return b.op(
        "Conv",
        x[0],
        *map(b.floats, weights),
        kernel_shape=window.kernel,
        strides=window.stride,
        pads=window.pad * 2,
        dilations=window.dilation,
        group=node.layer.convolution_param.group,
    )


@_lowers("InnerProduct")
def _inner_product(b: Builder, node: Node, x: list[str], weights: Arrays) -> str:
    transpose, top = node.layer.inner_product_param.transpose, node.outputs[0].shape
    require(len(top) > 1, MIXES_FACES)
    require(weights, "with two bottoms it is a classifier, and the embedding comes before it")
    rows = b.op("Flatten", x[0], axis=len(top) - 1)
    y = b.op("Gemm", rows, *map(b.floats, weights), transB=int(not transpose))
    return y if len(top) == 2 else b.reshape(y, top)


@_lowers("Pooling")
def _pooling(b: Builder, node: Node, x: list[str], _: Arrays) -> str:
    window = geometry.pooling_window(node.layer, node.inputs[0].shape)
    kind = "MaxPool" if choice(node.layer.pooling_param, "pool") == "MAX" else "AveragePool"
    if window.kernel == window.extent and not any(window.pad):
        return b.op(f"Global{kind}", x[0])
    pads = window.pad + window.pad_after
    pool = partial(b.op, kind, x[0], kernel_shape=window.kernel, strides=window.stride, pads=pads)
    if kind == "MaxPool":
        return pool()
    mean, correction = pool(count_include_pad=1), window.average_correction()
    return b.op("Mul", mean, b.floats(correction)) if correction else mean


@_lowers("BatchNorm", "Scale", "Bias")
def _scale(b: Builder, node: Node, x: list[str], weights: Arrays) -> str:
    if len(x) == 1:
        factor, shift = affine(node, weights)
        return b.op("Add", b.op("Mul", x[0], b.floats(factor)), b.floats(shift))
    _, shape = geometry.operand_shape(node.layer, node.input_shapes)
    y = b.op("Mul" if node.kind == "Scale" else "Add", x[0], b.reshape(x[1], shape))
    return b.op("Add", y, b.floats(weights[0].reshape(shape))) if weights else y


@_lowers("ReLU")
def _relu(b: Builder, node: Node, x: list[str], _: Arrays) -> str:
    slope = node.layer.relu_param.negative_slope
    return b.op("LeakyRelu", x[0], alpha=slope) if slope else b.op("Relu", x[0])


@_lowers("PReLU")
def _prelu(b: Builder, node: Node, x: list[str], weights: Arrays) -> str:
    return b.op("PRelu", x[0], b.floats(_per_channel(weights[0], node)))


@_lowers("ELU")
def _elu(b: Builder, node: Node, x: list[str], _: Arrays) -> str:
    return b.op("Elu", x[0], alpha=node.layer.elu_param.alpha)


@_lowers("AbsVal", "Sigmoid", "TanH")
def _pointwise(b: Builder, node: Node, x: list[str], _: Arrays) -> str:
    return b.op({"AbsVal": "Abs", "Sigmoid": "Sigmoid", "TanH": "Tanh"}[node.kind], x[0])


@_lowers("Power")
def _power(b: Builder, node: Node, x: list[str], _: Arrays) -> str:
    param = node.layer.power_param
    y = b.op("Add", b.op("Mul", x[0], b.floats(param.scale)), b.floats(param.shift))
    return y if param.power == 1 else b.op("Pow", y, b.floats(param.power))


@_lowers("Softmax")
def _softmax(b: Builder, node: Node, x: list[str], _: Arrays) -> str:
    axis = geometry.axis_of(node.layer.softmax_param.axis, node.inputs[0].shape)
    require(axis, MIXES_FACES)
    return b.op("Softmax", x[0], axis=axis)


@_lowers("LRN")
def _lrn(b: Builder, node: Node, x: list[str], _: Arrays) -> str:
    param = node.layer.lrn_param
    size = param.local_size
    if choice(param, "norm_region") == "ACROSS_CHANNELS":
        return b.op("LRN", x[0], size=size, alpha=param.alpha, beta=param.beta, bias=param.k)
    squares, pads = b.op("Mul", x[0], x[0]), [size // 2] * 4
    mean = b.op("AveragePool", squares, kernel_shape=[size] * 2, pads=pads, count_include_pad=1)
    base = b.op("Add", b.op("Mul", mean, b.floats(param.alpha)), b.floats(1))  # Caffe ignores k
    return b.op("Mul", x[0], b.op("Pow", base, b.floats(-param.beta)))


@_lowers("MVN")
def _mvn(b: Builder, node: Node, x: list[str], _: Arrays) -> str:
    param, shape = node.layer.mvn_param, node.inputs[0].shape
    groups = 1 if param.across_channels else shape[1]
    y = b.reshape(x[0], (1, groups, prod(shape[1:]) // groups))
    y = b.op("Sub", y, b.op("ReduceMean", y, axes=[2]))
    if param.normalize_variance:
        deviation = b.op("Sqrt", b.op("ReduceMean", b.op("Mul", y, y), axes=[2]))
        y = b.op("Div", y, b.op("Add", deviation, b.floats(param.eps)))
    return b.reshape(y, shape)


@_lowers("Eltwise")
def _eltwise(b: Builder, node: Node, x: list[str], _: Arrays) -> str:
    param = node.layer.eltwise_param
    if param.coeff and choice(param, "operation") == "SUM":  # Caffe's MAX ignores them
        x = [b.op("Mul", y, b.floats(coeff)) for y, coeff in zip(x, param.coeff, strict=True)]
    kind = {"SUM": "Add", "PROD": "Mul", "MAX": "Max"}[choice(param, "operation")]
    return reduce(partial(b.op, kind), x)


@_lowers("Reduction")
def _reduction(b: Builder, node: Node, x: list[str], _: Arrays) -> str:
    param, top = node.layer.reduction_param, node.outputs[0].shape
    require(top, MIXES_FACES)
    operation, count = choice(param, "operation"), prod(node.inputs[0].shape[len(top) :])
    rows = b.reshape(x[0], (*top, count))
    if operation in ("ASUM", "SUMSQ"):
        rows = b.op("Abs", rows) if operation == "ASUM" else b.op("Mul", rows, rows)
    mean = b.op("ReduceMean", rows, axes=[len(top)], keepdims=0)
    return b.op("Mul", mean, b.floats(param.coeff * (1 if operation == "MEAN" else count)))


@_lowers("Concat")
def _concat(b: Builder, node: Node, x: list[str], _: Arrays) -> str:
    return b.op("Concat", *x, axis=geometry.concat_axis(node.layer, node.inputs[0].shape))


@_lowers("Slice")
def _slice(b: Builder, node: Node, x: list[str], _: Arrays) -> list[str]:
    axis, sizes = geometry.slice_sizes(node.layer, node.inputs[0].shape)
    if axis == 0:  # of copies of the batch, such as the faces and their mirror images
        require(len(set(sizes)) == 1, MIXES_FACES)
        return b.split(x[0], len(sizes))
    starts = accumulate(sizes, initial=0)
    return [b.cut(x[0], [at], [size], [axis]) for at, size in zip(starts, sizes, strict=False)]


@_lowers("Crop", "CropData")
def _crop(b: Builder, node: Node, x: list[str], _: Arrays) -> str:
    start, size = geometry.crop_box(node.layer, node.input_shapes)
    return b.cut(x[0], start[1:], size[1:], range(1, len(size)))


@_lowers("Flatten", "Reshape")
def _reshape(b: Builder, node: Node, x: list[str], _: Arrays) -> str:
    return b.reshape(x[0], node.outputs[0].shape)


@_lowers("Dropout", "Split")
def _unchanged(b: Builder, node: Node, x: list[str], _: Arrays) -> list[str]:
    return x * len(node.outputs)


@_lowers("Parameter")
def _parameter(b: Builder, node: Node, x: list[str], weights: Arrays) -> str:
    return b.floats(weights[0])


@_lowers("DummyData")
def _dummy_data(b: Builder, node: Node, x: list[str], _: Arrays) -> list[str]:
    lows, highs = zip(*geometry.filled_ranges(node.layer), strict=True)
    require(lows == highs, "its numbers are random, and an embedding must not be")
    return [b.floats(np.full(top.shape, v)) for top, v in zip(node.outputs, lows, strict=True)]
