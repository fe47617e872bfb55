"""The layers of Caffe's forks, as stock layers and ours wherever those mean the same."""

import json
from collections.abc import Callable, Sequence
from itertools import chain
from math import prod
from typing import TYPE_CHECKING, Any

from patchface.nets.geometry import Shape, require
from patchface.nets.schema import TEXT_ONLY, LayerParameter, Message, copy_of, fillers_in

if TYPE_CHECKING:
    from patchface.nets.solver import Solver

type Rewrite = Callable[[Message, list[Shape]], list[Message]]

REWRITES: dict[str, Rewrite] = {}
_ONLY_ON_PYTORCH = (
    *("CombinedMargin", "CosinAddm", "FocalLoss", "LabelSpecificAdd", "MarginInnerProduct"),
)
_LENGTH_EPSILON = 1e-6


def fork_layers(solver: Solver) -> list[Message]:
    """Those in which stock Caffe lacks something that patchface has."""
    return [
        layer
        for layer in chain(solver.train_layers, *solver.test_layers)
        if layer.type in (*REWRITES, *_ONLY_ON_PYTORCH)
        or is_constrained(layer)
        or (layer.type == "InnerProduct" and len(layer.bottom) > 1)
        or layer.parameter_param.HasField("blob_filler")
        or any(filler.type == "gaussian_unitball" for filler in fillers_in(layer))
    ]


def is_constrained(layer: Message) -> bool:
    if layer.type == "Scale" and len(layer.bottom) == 1:
        return layer.scale_param.HasField("min_value") or layer.scale_param.HasField("max_value")
    is_normalised = layer.type == "InnerProduct" and layer.inner_product_param.normalize
    return is_normalised or layer.type == "MarginInnerProduct"


def constrain(layer: Message, weights: Any) -> None:
    """What the fork does to its first blob before each pass: to an array or a tensor, in place."""
    if layer.type == "Scale":
        weights[...] = weights.clip(layer.scale_param.min_value, layer.scale_param.max_value)
    else:
        epsilon = _LENGTH_EPSILON if layer.type == "InnerProduct" else 0
        weights /= ((weights * weights).sum(1)[:, None] + epsilon) ** 0.5


def without_text_only(original: Message) -> Message:
    """A copy of a message without the fields that only a fork, or only patchface, reads."""
    message = copy_of(original)
    for field, value in message.ListFields():
        if field.number >= TEXT_ONLY:
            message.ClearField(field.name)
        elif field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                part.CopyFrom(without_text_only(part))
    return message


def out_of_place(originals: Sequence[Message]) -> list[Message]:
    """Several layers cannot stand for one that works in place, so its input is renamed."""
    layers = list(originals)
    for index, layer in enumerate(originals):
        if layer.type in REWRITES:
            for name in set(layer.top) & set(layer.bottom):
                _rename_before(layers, index, name, f"{name}/before_{layer.name}")
    return layers


def _rename_before(layers: list[Message], index: int, old: str, new: str) -> None:
    """From that layer's bottoms back to the layer that first gives the blob."""
    for at in range(index, -1, -1):
        is_read, is_given = old in layers[at].bottom, old in layers[at].top and at < index
        if is_read or is_given:
            layers[at] = layer = copy_of(layers[at])
            layer.bottom[:] = [new if x == old else x for x in layer.bottom]
            layer.top[:] = [new if x == old and is_given else x for x in layer.top]
        if is_given and not is_read:
            return


def _rewrites(*kinds: str, bottoms: int = 1, tops: int = 1) -> Callable[[Rewrite], Rewrite]:
    def register(rewrite: Rewrite) -> Rewrite:
        def checked(layer: Message, shapes: list[Shape]) -> list[Message]:
            require(len(shapes) == bottoms, f"it cannot take {len(shapes)} bottoms")
            require(0 < len(layer.top) <= tops, f"it cannot give {len(layer.top)} tops")
            return rewrite(layer, shapes)

        REWRITES.update(dict.fromkeys(kinds, checked))
        return rewrite

    return register


class _Parts(list[Message]):
    """The stock layers that stand for one, each named after it."""

    def __init__(self, layer: Message) -> None:
        require(not any(layer.loss_weight), "a loss_weight on it is not implemented")
        self._layer = layer
        allowed = zip(layer.bottom, layer.propagate_down, strict=False)
        self._cut_off = {name for name, is_allowed in allowed if not is_allowed}

    def add(self, name: str, kind: str, *bottom: str, top: Sequence[str] = (), **param: Any) -> str:
        name = f"{self._layer.name}/{name}"
        part = LayerParameter(name=name, type=kind, bottom=bottom, top=top or [name], **param)
        if self._cut_off.intersection(bottom):
            part.propagate_down.extend(x not in self._cut_off for x in bottom)
        self.append(part)
        return part.top[0]

    def reshape(self, name: str, bottom: str, shape: Shape, top: Sequence[str] = ()) -> str:
        """Of all but the first axis."""
        return self.add(
            name, "Reshape", bottom, top=top, reshape_param={"shape": {"dim": [0, *shape]}}
        )

    def scale(self, bottom: str, factors: str, top: Sequence[str] = ()) -> str:
        return self.add("scale", "Scale", bottom, factors, top=top, scale_param={"axis": 0})


@_rewrites("DepthwiseConvolution", "ConvolutionDepthwise")
def _depthwise(original: Message, shapes: list[Shape]) -> list[Message]:
    require(len(shapes[0]) == 4, f"it needs an input of four axes, not {shapes[0]}")
    layer, channels = copy_of(original), shapes[0][1]
    param = layer.convolution_param
    if layer.type == "ConvolutionDepthwise" or not param.num_output:  # it never reads the field
        param.num_output = channels
    layer.type, param.group = "Convolution", channels
    return [layer]


@_rewrites("Axpy", bottoms=3)
def _axpy(layer: Message, shapes: list[Shape]) -> list[Message]:
    parts, (factors, x, y) = _Parts(layer), layer.bottom
    scaled = parts.scale(x, parts.reshape("factors", factors, (-1,)))
    parts.add("sum", "Eltwise", scaled, y, top=layer.top)
    return parts


@_rewrites("Flip")
def _flip(layer: Message, shapes: list[Shape]) -> list[Message]:
    require(len(shapes[0]) == 4, f"it needs an input of four axes, not {shapes[0]}")
    parts, flipped, param = _Parts(layer), layer.bottom[0], layer.flip_param
    for axis, name, is_asked in ((2, "rows", param.flip_height), (3, "columns", param.flip_width)):
        if is_asked:
            lines = [f"{layer.name}/{name}_{n}" for n in range(shapes[0][axis])]
            parts.add(name, "Slice", flipped, top=lines, slice_param={"axis": axis})
            flipped = parts.add(
                f"{name}_reversed", "Concat", *lines[::-1], concat_param={"axis": axis}
            )
    parts.add("result", "Power", flipped, top=layer.top)  # a copy
    return parts


@_rewrites("Normalize", tops=2)
def _normalize(layer: Message, shapes: list[Shape]) -> list[Message]:
    """The second top is the length, through which a gradient flows only with `bp_norm`."""
    parts, x, param = _Parts(layer), layer.bottom[0], layer.normalize_param
    require(len(shapes[0]) > 1 and prod(shapes[0][2:]) == 1, "it is implemented for vectors alone")
    require(param.normalize_type in ("L1", "L2"), "its normalize_type must be L1 or L2")
    operation, power = ("SUMSQ", 0.5) if param.normalize_type == "L2" else ("ASUM", 1)
    sums = parts.add("sum", "Reduction", x, reduction_param={"operation": operation, "axis": 1})

    def raised(name: str, power: float, **more: Any) -> str:
        return parts.add(
            name, "Power", sums, power_param={"power": power, "shift": _LENGTH_EPSILON}, **more
        )

    parts.reshape("result", parts.scale(x, raised("inverse", -power)), (-1, 1, 1), layer.top[:1])
    if len(layer.top) > 1:
        length = raised("length", power, propagate_down=[param.bp_norm])
        parts.reshape("lengths", length, (1, 1, 1), layer.top[1:])
    return parts


@_rewrites("ChannelScale", bottoms=2)
def _channel_scale(layer: Message, shapes: list[Shape]) -> list[Message]:
    require(prod(shapes[1][1:]) == 1, "it is implemented for one factor an image")
    parts = _Parts(layer)
    parts.scale(layer.bottom[0], parts.reshape("factors", layer.bottom[1], ()), layer.top)
    return parts


@_rewrites("CenterLoss", bottoms=2)
def _centre_loss(original: Message, _: list[Shape]) -> list[Message]:
    layer = copy_of(original)
    layer.type, python = "Python", layer.python_param
    python.module, python.layer = "centre_loss", "CentreLoss"
    python.param_str = json.dumps({"classes": layer.center_loss_param.num_output})
    return [layer]
