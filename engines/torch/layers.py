"""One function for each layer type that computes or rearranges, with Caffe's meaning."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import torch
from torch import Tensor
from torch.nn import functional

from patchface.engines.torch.chance import Chance
from patchface.engines.torch.convolution import UnrolledConvolution, suits
from patchface.engines.torch.lrn import LocalResponse
from patchface.engines.torch.maximum import Maximum
from patchface.nets import geometry
from patchface.nets.geometry import Shape, require
from patchface.nets.graph import Node
from patchface.nets.schema import choice


@dataclass(frozen=True)
class Context:
    """What a layer needs to know beyond its own definition."""

    blobs: Sequence[Tensor]
    training: bool
    dtype: torch.dtype
    """Of convolutions and inner products. Weights, statistics and losses are always fp32."""
    device: torch.device
    chance: Chance
    passes_done: Tensor
    """Since the run began, which is what the forks' annealing counts."""
    may_overwrite: bool
    """Nothing else needs the layer's last input, not even for a gradient."""

    def cast_blobs(self) -> list[Tensor]:
        return [blob.to(self.dtype) for blob in self.blobs]


type Forward = Callable[..., Tensor | Sequence[Tensor]]
type Lowering = Callable[[Node, Context], Forward]

LOWERINGS: dict[str, Lowering] = {}


def lowers(*kinds: str) -> Callable[[Lowering], Lowering]:
    def register(lowering: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(kinds, lowering))
        return lowering

    return register


def _any_batch(shape: Shape) -> Shape:
    """The shape with its first axis left open, so that inference can take any batch."""
    return (-1, *shape[1:]) if shape else ()


@lowers("Convolution")
def _convolution(node: Node, context: Context) -> Forward:
    window = geometry.convolution_window(node.layer, node.inputs[0].shape)
    convolve = partial(
        functional.conv2d,
        stride=window.stride,
        padding=window.pad,
        dilation=window.dilation,
        groups=node.layer.convolution_param.group,
    )
    if (context.device.type, context.dtype) == ("cpu", torch.bfloat16) and suits(node, window):
        convolve = partial(UnrolledConvolution.apply, window)
    return lambda x: convolve(x.to(context.dtype), *context.cast_blobs())


@lowers("InnerProduct")
def _inner_product(node: Node, context: Context) -> Forward:
    axis, transpose = len(node.outputs[0].shape) - 1, node.layer.inner_product_param.transpose

    def forward(x: Tensor, *given: Tensor) -> Tensor:
        weight, *bias = context.cast_blobs() or [given[0].flatten(1).to(context.dtype)]
        rows = x.flatten(axis).to(context.dtype)
        return functional.linear(rows, weight.T if transpose else weight, *bias)

    return forward


@lowers("Parameter")
def _parameter(node: Node, context: Context) -> Forward:
    return lambda: context.blobs[0]


@lowers("Embed")
def _embed(node: Node, context: Context) -> Forward:
    table, *bias = context.blobs
    return lambda labels: sum(bias, functional.embedding(labels.long(), table))


@lowers("Pooling")
def _pooling(node: Node, context: Context) -> Forward:
    window = geometry.pooling_window(node.layer, node.inputs[0].shape)
    (top, left), (bottom, right) = window.pad, window.pad_after
    margins = (left, right, top, bottom)
    if choice(node.layer.pooling_param, "pool") == "MAX":
        pool = partial(functional.max_pool2d, kernel_size=window.kernel, stride=window.stride)
        # PyTorch pads by itself, and without a copy, up to half the kernel.
        if all(2 * pad <= size for pad, size in zip(window.pad, window.kernel, strict=True)):
            rounds_up = choice(node.layer.pooling_param, "round_mode") == "CEIL"
            return partial(pool, padding=window.pad, ceil_mode=rounds_up)
        return lambda x: pool(functional.pad(x, margins, value=-torch.inf))
    if window.kernel == window.extent and not any(window.pad):
        return lambda x: functional.adaptive_avg_pool2d(x, 1)
    correction = torch.tensor(window.average_correction() or 1.0, device=context.device)

    def average(x: Tensor) -> Tensor:
        mean = functional.avg_pool2d(functional.pad(x, margins), window.kernel, window.stride)
        return mean * correction.to(x.dtype)

    return average


@lowers("BatchNorm")
def _batch_norm(node: Node, context: Context) -> Forward:
    """The blobs of a Scale layer that follows may be appended, making the two one operation."""
    param = node.layer.batch_norm_param
    mean_sum, variance_sum, weight_sum, *affine = context.blobs
    scale, shift = (*affine, None, None)[:2]
    normalise = partial(functional.batch_norm, weight=scale, bias=shift, eps=param.eps)
    fraction = param.moving_average_fraction

    def with_stored_statistics(x: Tensor) -> Tensor:
        share = torch.where(weight_sum == 0, 0, 1 / weight_sum)
        return normalise(x, mean_sum * share, variance_sum * share)

    def with_batch_statistics(x: Tensor) -> Tensor:
        # At a momentum of 1 PyTorch hands back the batch's mean and unbiased variance, which
        # Caffe adds to decaying sums.
        mean, variance = torch.zeros_like(mean_sum), torch.zeros_like(mean_sum)
        y = normalise(x, mean, variance, training=True, momentum=1.0)
        mean_sum.mul_(fraction).add_(mean)
        variance_sum.mul_(fraction).add_(variance)
        weight_sum.mul_(fraction).add_(1)
        return y

    if param.use_global_stats if param.HasField("use_global_stats") else not context.training:
        return with_stored_statistics
    batch, _, *extent = node.inputs[0].shape
    require(max(batch, 1, *extent) > 1, "it has one value a channel, so it needs a larger batch")
    return with_batch_statistics


@lowers("Scale", "Bias")
def _scale(node: Node, context: Context) -> Forward:
    _, shape = geometry.operand_shape(node.layer, node.input_shapes)
    operations: list[Callable[[Tensor, Tensor], Tensor]] = [torch.mul, torch.add]
    operations = operations[node.kind == "Bias" :]

    def forward(x: Tensor, *given: Tensor) -> Tensor:
        for operation, operand in zip(operations, (*given, *context.blobs), strict=False):
            x = operation(x, operand.reshape(_any_batch(shape)).to(x.dtype))
        return x

    return forward


@lowers("ReLU")
def _relu(node: Node, context: Context) -> Forward:
    if slope := node.layer.relu_param.negative_slope:
        return partial(functional.leaky_relu, negative_slope=slope)
    return partial(functional.relu, inplace=context.may_overwrite)


@lowers("PReLU")
def _prelu(node: Node, context: Context) -> Forward:
    return lambda x: functional.prelu(x, context.blobs[0].to(x.dtype))


@lowers("ELU")
def _elu(node: Node, context: Context) -> Forward:
    return partial(functional.elu, alpha=node.layer.elu_param.alpha)


@lowers("AbsVal", "Sigmoid", "TanH")
def _pointwise(node: Node, context: Context) -> Forward:
    return getattr(torch, {"AbsVal": "abs", "Sigmoid": "sigmoid", "TanH": "tanh"}[node.kind])


@lowers("Power")
def _power(node: Node, context: Context) -> Forward:
    param = node.layer.power_param
    scale, shift, power = param.scale, param.shift, param.power
    return lambda x: (shift + scale * x) ** power


@lowers("Dropout")
def _dropout(node: Node, context: Context) -> Forward:
    ratio = node.layer.dropout_param.dropout_ratio
    if not (context.training and ratio):
        return lambda x: x
    draw = context.chance.uniform(node.outputs[0].shape)
    return lambda x: x * (draw() >= ratio) / (1 - ratio)


@lowers("Softmax")
def _softmax(node: Node, context: Context) -> Forward:
    return partial(torch.softmax, dim=node.layer.softmax_param.axis, dtype=torch.float32)


@lowers("LRN")
def _lrn(node: Node, context: Context) -> Forward:
    param = node.layer.lrn_param
    size, alpha, beta, k = param.local_size, param.alpha, param.beta, param.k
    if choice(param, "norm_region") == "WITHIN_CHANNEL":  # where Caffe ignores k
        mean = partial(functional.avg_pool2d, kernel_size=size, stride=1, padding=size // 2)
        return lambda x: x * (1 + alpha * mean(x * x)) ** -beta
    # Summing neighbouring channels is a 1×1 convolution with a banded matrix.
    channels = torch.arange(node.inputs[0].shape[1], device=context.device)
    band = ((channels[:, None] - channels).abs() <= size // 2)[..., None, None] * (alpha / size)
    return lambda x: LocalResponse.apply(x, band.to(x.dtype), k, beta)


@lowers("MVN")
def _mvn(node: Node, context: Context) -> Forward:
    param, shape = node.layer.mvn_param, node.inputs[0].shape
    groups, eps, whitens = (
        1 if param.across_channels else shape[1],
        param.eps,
        param.normalize_variance,
    )

    def forward(x: Tensor) -> Tensor:
        rows = x.reshape(len(x), groups, -1).float()
        rows = rows - rows.mean(2, keepdim=True)
        if whitens:
            rows = rows / (rows.square().mean(2, keepdim=True).sqrt() + eps)
        return rows.reshape(x.shape)

    return forward


@lowers("Eltwise")
def _eltwise(node: Node, context: Context) -> Forward:
    operation, coeffs = (
        choice(node.layer.eltwise_param, "operation"),
        [*node.layer.eltwise_param.coeff],
    )
    if operation == "PROD":
        return lambda *xs: reduce(torch.mul, xs)
    if operation == "MAX":
        # Of equals, Caffe gives the whole gradient to the second input, then to the earlier one.
        return lambda a, b, *rest: reduce(Maximum.apply, (a, *rest), b)
    if coeffs:
        return lambda *xs: reduce(torch.add, (c * x for c, x in zip(coeffs, xs, strict=True)))
    if context.may_overwrite:
        return lambda *xs: reduce(Tensor.add_, xs[:-1], xs[-1])
    return lambda *xs: reduce(torch.add, xs)


@lowers("Reduction")
def _reduction(node: Node, context: Context) -> Forward:
    param, axis = node.layer.reduction_param, len(node.outputs[0].shape)
    operation, coeff = choice(param, "operation"), param.coeff

    def forward(x: Tensor) -> Tensor:
        rows = x.flatten(axis).float()
        rows = rows.abs() if operation == "ASUM" else rows * rows if operation == "SUMSQ" else rows
        return coeff * (rows.mean(-1) if operation == "MEAN" else rows.sum(-1))

    return forward


@lowers("Concat")
def _concat(node: Node, context: Context) -> Forward:
    axis = geometry.concat_axis(node.layer, node.inputs[0].shape)
    return lambda *xs: torch.cat(xs, axis)


@lowers("Slice")
def _slice(node: Node, context: Context) -> Forward:
    axis, sizes = geometry.slice_sizes(node.layer, node.inputs[0].shape)
    if axis == 0 and len(set(sizes)) == 1:  # so that inference can take any batch
        return lambda x: x.chunk(len(sizes))
    return lambda x: x.split(sizes, axis)


@lowers("Crop")
def _crop(node: Node, context: Context) -> Forward:
    box = zip(*geometry.crop_box(node.layer, node.input_shapes), node.inputs[0].shape, strict=True)
    window = tuple(slice(None) if n == whole else slice(at, at + n) for at, n, whole in box)
    return lambda x, *_: x[window]


@lowers("Flatten", "Reshape")
def _reshape(node: Node, context: Context) -> Forward:
    shape = _any_batch(node.outputs[0].shape)
    return lambda x: x.reshape(shape)


@lowers("Split", "Silence")
def _copies(node: Node, context: Context) -> Forward:
    count = len(node.outputs)
    return lambda x, *_: [x] * count


@lowers("DummyData")
def _dummy_data(node: Node, context: Context) -> Forward:
    def filled(shape: Shape, low: float, high: float) -> Callable[[], Tensor]:
        if low == high:
            constant = torch.full(shape, low, device=context.device)
            return lambda: constant
        draw = context.chance.uniform(shape)
        return lambda: low + (high - low) * draw()

    ranges = geometry.filled_ranges(node.layer)
    tops = [filled(top.shape, *bounds) for top, bounds in zip(node.outputs, ranges, strict=True)]
    return lambda: [top() for top in tops]
