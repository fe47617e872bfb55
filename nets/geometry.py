"""Where a layer's windows, cuts and broadcasts fall. Every engine takes Caffe's rules from here."""

import json
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from patchface.nets.schema import Message, choice

type Shape = tuple[int, ...]

_KINDS = {int: "whole numbers from 0 up", float: "numbers from 0 up", str: "text"}


class LayerError(ValueError):
    """A layer does not fit its input. The graph builder adds the layer's name."""


def require(condition: object, cause: str) -> None:
    if not condition:
        raise LayerError(cause)


def axis_of(axis: int, shape: Shape) -> int:
    require(-len(shape) <= axis < len(shape), f"axis {axis} is outside its input {shape}")
    return axis % len(shape)


@dataclass(frozen=True)
class Window:
    """A sliding window. Each field is (down, across)."""

    kernel: Shape
    stride: Shape
    pad: Shape
    dilation: Shape
    extent: Shape
    output: Shape

    @property
    def pad_after(self) -> Shape:
        """The padding below and to the right that makes a floor-rounding pooling agree."""
        return tuple(
            max(0, (out - 1) * stride + kernel - size - pad)
            for out, stride, kernel, size, pad in zip(
                self.output, self.stride, self.kernel, self.extent, self.pad, strict=True
            )
        )

    def average_correction(self) -> list[list[float]] | None:
        """What turns the mean over whole zero-padded windows into Caffe's, if they differ.

        Caffe counts the declared padding, but not the overhang that rounding up adds.
        """
        down, across = (
            [kernel / min(kernel, size + 2 * pad - index * stride) for index in range(out)]
            for out, stride, kernel, size, pad in zip(
                self.output, self.stride, self.kernel, self.extent, self.pad, strict=True
            )
        )
        return [[y * x for x in across] for y in down] if down[-1] * across[-1] != 1 else None


def _pair(param: Message, name: str, default: int) -> Shape:
    stem = name.removesuffix("_size")
    if name != "dilation" and (param.HasField(f"{stem}_h") or param.HasField(f"{stem}_w")):
        return getattr(param, f"{stem}_h"), getattr(param, f"{stem}_w")
    value = getattr(param, name)
    values = [value] if isinstance(value, int) else list(value) or [default]
    require(len(values) <= 2, f"{name} has more than two values")
    return values[0], values[-1]


def _sliding(param: Message, bottom: Shape) -> tuple[Shape, Shape, Shape]:
    require(len(bottom) == 4, f"it needs an input of four axes, not {bottom}")
    whole = getattr(param, "global_pooling", False)
    kernel = bottom[2:] if whole else _pair(param, "kernel_size", 0)
    stride = _pair(param, "stride", 1)
    require(min(kernel + stride) > 0, "its kernel size and stride must be positive")
    return kernel, stride, _pair(param, "pad", 0)


def convolution_window(layer: Message, bottom: Shape) -> Window:
    kernel, stride, pad = _sliding(layer.convolution_param, bottom)
    dilation = _pair(layer.convolution_param, "dilation", 1)
    require(min(dilation) > 0, "its dilation must be positive")
    output = tuple(
        (size + 2 * p - d * (k - 1) - 1) // s + 1
        for size, k, s, p, d in zip(bottom[2:], kernel, stride, pad, dilation, strict=True)
    )
    return Window(kernel, stride, pad, dilation, bottom[2:], output)


def pooling_window(layer: Message, bottom: Shape) -> Window:
    kernel, stride, pad = _sliding(layer.pooling_param, bottom)
    rounds_up = choice(layer.pooling_param, "round_mode") == "CEIL"
    output = []
    for size, k, s, p in zip(bottom[2:], kernel, stride, pad, strict=True):
        require(p < k, "its padding must be smaller than its kernel")
        count = (size + 2 * p - k + (s - 1) * rounds_up) // s + 1
        if (count - 1) * s >= size + p:
            require(any(pad), "its last window lies outside the input, where Caffe gives no number")
            count -= 1
        output.append(count)
    return Window(kernel, stride, pad, (1, 1), bottom[2:], tuple(output))


def python_settings(layer: Message, *names: str, kind: type = int) -> list[Any]:
    """The named values in a Python layer's `param_str`. Each is text, or a number from 0 up."""
    try:
        values = [json.loads(layer.python_param.param_str)[name] for name in names]
    except ValueError, KeyError, TypeError, RecursionError:
        values = [None]
    kinds = (int, float) if kind is float else (kind,)
    valid = all(type(v) in kinds and (kind is str or 0 <= v < 2**31) for v in values)
    require(valid, f"param_str must be JSON with {_KINDS[kind]} for {', '.join(names)}")
    return values


def margin_settings(layer: Message) -> list[float]:
    """Our margin head's scale, margin, angle and multiplier."""
    if layer.python_param.layer == "CosFace":
        return [*python_settings(layer, "scale", "margin", kind=float), 0, 1]
    return python_settings(layer, "scale", "margin", "angle", "multiplier", kind=float)


def filled_ranges(layer: Message) -> list[tuple[float, float]]:
    """For each top of a DummyData layer, the bounds of its uniform numbers. They may be equal."""
    fillers = layer.dummy_data_param.data_filler
    known = all(f.type in ("constant", "uniform") for f in fillers)
    require(known, "only constant and uniform fillers are implemented")
    ranges = [(f.min, f.max) if f.type == "uniform" else (f.value, f.value) for f in fillers]
    require(len(ranges) in (0, 1, len(layer.top)), "it needs one filler, or one for each top")
    return (ranges or [(0.0, 0.0)]) * (len(layer.top) // max(len(ranges), 1))


def crop_box(layer: Message, bottoms: list[Shape]) -> tuple[Shape, Shape]:
    """The start and size, on every axis, of what a Crop or crop-data layer keeps."""
    shape = bottoms[0]
    start: Shape
    if layer.type == "Python":
        require(len(shape) == 4, f"it needs an input of four axes, not {shape}")
        x, y, width, height = python_settings(layer, "x", "y", "width", "height")
        start, size = (0, 0, y, x), (*shape[:2], height, width)
    else:
        axis = axis_of(layer.crop_param.axis, shape)
        offsets = list(layer.crop_param.offset) or [0]
        offsets *= len(shape) - axis if len(offsets) == 1 else 1
        start, size = (*[0] * axis, *offsets), shape[:axis] + bottoms[1][axis:]
        require(len(start) == len(size) == len(shape), "its offsets do not match its axes")
    inside = all(0 <= at <= whole - n for at, n, whole in zip(start, size, shape, strict=True))
    require(inside, f"its window of {size[2:]} at {start[2:]} lies outside the input {shape[2:]}")
    return start, size


def concat_axis(layer: Message, bottom: Shape) -> int:
    param = layer.concat_param
    return axis_of(param.concat_dim if param.HasField("concat_dim") else param.axis, bottom)


def slice_sizes(layer: Message, bottom: Shape) -> tuple[int, list[int]]:
    """The axis that a Slice layer cuts, and the length of each piece."""
    param, pieces = layer.slice_param, len(layer.top)
    axis = axis_of(param.slice_dim if param.HasField("slice_dim") else param.axis, bottom)
    if param.slice_point:
        return axis, [b - a for a, b in pairwise([0, *param.slice_point, bottom[axis]])]
    require(pieces and bottom[axis] % pieces == 0, f"{bottom[axis]} does not divide by {pieces}")
    return axis, [bottom[axis] // pieces] * pieces


def operand_shape(layer: Message, bottoms: list[Shape]) -> tuple[Shape, Shape]:
    """The shape of a Scale or Bias layer's operand: as stored, and as broadcast over the input."""
    param, shape = layer.scale_param if layer.type == "Scale" else layer.bias_param, bottoms[0]
    axis = axis_of(param.axis, shape)
    if len(bottoms) > 1:
        stored = bottoms[1]
    else:
        stored = shape[axis:] if param.num_axes < 0 else shape[axis : axis + param.num_axes]
    require(shape[axis : axis + len(stored)] == stored, f"{stored} does not match {shape}")
    return stored, (1,) * axis + stored + (1,) * (len(shape) - axis - len(stored))
