"""One rule for each layer type: the shapes of its outputs and of its weights."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod

from patchface.nets import geometry
from patchface.nets.geometry import Shape, axis_of, require
from patchface.nets.schema import Message, choice

type Shapes = tuple[list[Shape], list[Shape]]
"""A layer's outputs, and its weights in Caffe's order."""
type Infer = Callable[[Message, list[Shape]], Shapes]

MANY = 10_000
AUGMENT_DRAWS = 11


@dataclass(frozen=True)
class Rule:
    infer: Infer
    bottoms: range


RULES: dict[str, Rule] = {}


def _rule(*kinds: str, bottoms: int = 1, up_to: int = 0) -> Callable[[Infer], Infer]:
    def register(infer: Infer) -> Infer:
        RULES.update(dict.fromkeys(kinds, Rule(infer, range(bottoms, max(bottoms, up_to) + 1))))
        return infer

    return register


def _with_bias(param: Message, weight: Shape) -> list[Shape]:
    return [weight, (param.num_output,)] if param.bias_term else [weight]


@_rule("Input", "DummyData", bottoms=0)
def _declared(layer: Message, _: list[Shape]) -> Shapes:
    param = layer.input_param if layer.type == "Input" else layer.dummy_data_param
    shapes = [tuple(shape.dim) for shape in param.shape]
    return shapes * len(layer.top) if len(shapes) == 1 else shapes, []


@_rule("MemoryData", bottoms=0)
def _memory_data(layer: Message, _: list[Shape]) -> Shapes:
    param = layer.memory_data_param
    return [(param.batch_size, param.channels, param.height, param.width), (param.batch_size,)], []


@_rule("ImageData", "Data")
def _images(layer: Message, bottoms: list[Shape]) -> Shapes:
    """The graph builder passes the shape of a stored image as this rule's one input."""
    batch = (layer.image_data_param if layer.type == "ImageData" else layer.data_param).batch_size
    channels, *extent = bottoms[0]
    if crop := layer.transform_param.crop_size:
        require(crop <= min(extent), f"crop_size {crop} is larger than its images")
        extent = [crop, crop]
    return [(batch, channels, *extent), (batch,)][: len(layer.top)], []


@_rule("Convolution")
def _convolution(layer: Message, bottoms: list[Shape]) -> Shapes:
    param, window = layer.convolution_param, geometry.convolution_window(layer, bottoms[0])
    batch, channels = bottoms[0][:2]
    divides = param.group and not channels % param.group and not param.num_output % param.group
    require(divides, f"its channels do not divide into {param.group} groups")
    weight = (param.num_output, channels // param.group, *window.kernel)
    return [(batch, param.num_output, *window.output)], _with_bias(param, weight)


@_rule("Pooling")
def _pooling(layer: Message, bottoms: list[Shape]) -> Shapes:
    return [bottoms[0][:2] + geometry.pooling_window(layer, bottoms[0]).output], []


@_rule("Parameter", bottoms=0)
def _parameter(layer: Message, _: list[Shape]) -> Shapes:
    shape = tuple(layer.parameter_param.shape.dim)
    return [shape], [shape]


@_rule("InnerProduct", up_to=2)
def _inner_product(layer: Message, bottoms: list[Shape]) -> Shapes:
    param, shape = layer.inner_product_param, bottoms[0]
    axis = axis_of(param.axis, shape)
    require(not (param.normalize and param.transpose), "it cannot both normalize and transpose")
    if len(bottoms) > 1:  # in NormFace's fork, the second is the weights
        is_plain = not (param.bias_term or param.transpose or param.normalize)
        require(is_plain, "with two bottoms, it takes no bias_term, transpose or normalize")
        fits = len(bottoms[1]) > 1 and prod(bottoms[1][1:]) == prod(shape[axis:])
        require(fits, f"the weights {bottoms[1]} do not match {shape}")
        return [(*shape[:axis], bottoms[1][0])], []
    weight = (param.num_output, prod(shape[axis:]))
    weights = _with_bias(param, weight[::-1] if param.transpose else weight)
    return [(*shape[:axis], param.num_output)], weights


@_rule("Embed")
def _embed(layer: Message, bottoms: list[Shape]) -> Shapes:
    param = layer.embed_param
    return [(*bottoms[0], param.num_output)], _with_bias(param, (param.input_dim, param.num_output))


@_rule("BatchNorm")
def _batch_norm(_: Message, bottoms: list[Shape]) -> Shapes:
    channels = bottoms[0][axis_of(1, bottoms[0])]
    return bottoms, [(channels,), (channels,), (1,)]


@_rule("Scale", "Bias", up_to=2)
def _scale(layer: Message, bottoms: list[Shape]) -> Shapes:
    stored, _ = geometry.operand_shape(layer, bottoms)
    operands = 2 if layer.type == "Scale" and layer.scale_param.bias_term else 1
    return bottoms[:1], [stored] * (operands - len(bottoms[1:]))


@_rule("PReLU")
def _prelu(layer: Message, bottoms: list[Shape]) -> Shapes:
    channels = bottoms[0][axis_of(1, bottoms[0])]
    return bottoms, [() if layer.prelu_param.channel_shared else (channels,)]


@_rule("AbsVal", "ELU", "Power", "ReLU", "Sigmoid", "Split", "TanH")
def _same(layer: Message, bottoms: list[Shape]) -> Shapes:
    return bottoms * (len(layer.top) if layer.type == "Split" else 1), []


@_rule("Dropout")
def _dropout(layer: Message, bottoms: list[Shape]) -> Shapes:
    require(0 <= layer.dropout_param.dropout_ratio < 1, "its ratio must be below 1")
    return bottoms, []


@_rule("Softmax")
def _softmax(layer: Message, bottoms: list[Shape]) -> Shapes:
    axis_of(layer.softmax_param.axis, bottoms[0])
    return bottoms, []


@_rule("LRN", "MVN")
def _local_norm(layer: Message, bottoms: list[Shape]) -> Shapes:
    require(layer.lrn_param.local_size % 2, "its local_size must be odd")
    fits = len(bottoms[0]) == 4 or (layer.type == "MVN" and len(bottoms[0]) > 1)
    require(fits, f"it needs an input of four axes, not {bottoms[0]}")
    return bottoms, []


@_rule("Eltwise", bottoms=2, up_to=MANY)
def _eltwise(layer: Message, bottoms: list[Shape]) -> Shapes:
    require(len(set(bottoms)) == 1, f"its inputs differ in shape: {bottoms}")
    require(len(layer.eltwise_param.coeff) in (0, len(bottoms)), "it needs one coeff an input")
    is_product = choice(layer.eltwise_param, "operation") == "PROD"
    require(not (is_product and layer.eltwise_param.coeff), "a product takes no coeff")
    return bottoms[:1], []


@_rule("Reduction")
def _reduction(layer: Message, bottoms: list[Shape]) -> Shapes:
    return [bottoms[0][: axis_of(layer.reduction_param.axis, bottoms[0])]], []


@_rule("Concat", up_to=MANY)
def _concat(layer: Message, bottoms: list[Shape]) -> Shapes:
    first = bottoms[0]
    axis = geometry.concat_axis(layer, first)
    others = {(len(shape), shape[:axis], shape[axis + 1 :]) for shape in bottoms}
    require(len(others) == 1, f"its inputs differ beside axis {axis}: {bottoms}")
    return [(*first[:axis], sum(shape[axis] for shape in bottoms), *first[axis + 1 :])], []


@_rule("Slice")
def _slice(layer: Message, bottoms: list[Shape]) -> Shapes:
    axis, sizes = geometry.slice_sizes(layer, bottoms[0])
    return [(*bottoms[0][:axis], size, *bottoms[0][axis + 1 :]) for size in sizes], []


@_rule("Crop", bottoms=2)
def _crop(layer: Message, bottoms: list[Shape]) -> Shapes:
    return [geometry.crop_box(layer, bottoms)[1]], []


@_rule("CropData", up_to=2)
def _crop_data(layer: Message, bottoms: list[Shape]) -> Shapes:
    jitters = '"jitter"' in layer.python_param.param_str
    require(len(bottoms) == 1 + jitters, "it takes a second bottom with jitter, and only then")
    if jitters:
        _require_draws(bottoms, 2)
    return _crop(layer, bottoms)


@_rule("Augment", bottoms=2)
def _augment(_: Message, bottoms: list[Shape]) -> Shapes:
    require(len(bottoms[0]) == 4, f"it needs an input of four axes, not {bottoms[0]}")
    _require_draws(bottoms, AUGMENT_DRAWS)
    return bottoms[:1], []


def _require_draws(bottoms: list[Shape], count: int) -> None:
    """Spare rows are allowed, so that one DummyData serves any batch up to its own."""
    images, draws = bottoms
    enough = draws[1:] == (count,) and draws[0] >= images[0]
    require(enough, f"it needs {count} draws for each of {images[0]} images, not {draws}")


@_rule("LookUp")
def _look_up(layer: Message, bottoms: list[Shape]) -> Shapes:
    return [(prod(bottoms[0]), *geometry.python_settings(layer, "columns"))], []


@_rule("Flatten")
def _flatten(layer: Message, bottoms: list[Shape]) -> Shapes:
    param, shape = layer.flatten_param, bottoms[0]
    start, stop = axis_of(param.axis, shape), axis_of(param.end_axis, shape) + 1
    require(start < stop, "its end_axis comes before its axis")
    return [(*shape[:start], prod(shape[start:stop]), *shape[stop:])], []


@_rule("Reshape")
def _reshape(layer: Message, bottoms: list[Shape]) -> Shapes:
    param, shape = layer.reshape_param, bottoms[0]
    start = param.axis if param.axis >= 0 else len(shape) + param.axis + 1
    stop = len(shape) if param.num_axes < 0 else start + param.num_axes
    middle = [
        dim or shape[axis_of(start + index, shape)] for index, dim in enumerate(param.shape.dim)
    ]
    dims = [*shape[:start], *middle, *shape[stop:]]
    if dims.count(-1) == 1:
        dims[dims.index(-1)] = prod(shape) // -prod(dims)
    require(prod(dims) == prod(shape), f"{shape} cannot take the shape {tuple(param.shape.dim)}")
    return [tuple(dims)], []


@_rule("Silence", up_to=MANY)
def _silence(_: Message, __: list[Shape]) -> Shapes:
    return [], []


@_rule("SoftmaxWithLoss", "FocalLoss", "Accuracy", bottoms=2)
def _classification(layer: Message, bottoms: list[Shape]) -> Shapes:
    scores, labels = bottoms
    param = layer.accuracy_param if layer.type == "Accuracy" else layer.softmax_param
    classes = scores[axis_of(param.axis, scores)]
    require(prod(scores) == classes * prod(labels), f"labels {labels} do not match {scores}")
    require(layer.accuracy_param.top_k <= classes, "its top_k is above the number of classes")
    return [()], []


@_rule("EuclideanLoss", "SigmoidCrossEntropyLoss", bottoms=2)
@_rule("ContrastiveLoss", bottoms=3)
def _comparison(_: Message, bottoms: list[Shape]) -> Shapes:
    first, second = bottoms[:2]
    alike = first[:1] == second[:1] and prod(first) == prod(second)
    require(alike, f"its inputs differ in size: {first} and {second}")
    return [()], []


@_rule("CentreLoss", "Margin", bottoms=2)
def _one_row_a_class(layer: Message, bottoms: list[Shape]) -> Shapes:
    features = _labelled(bottoms)
    (classes,) = geometry.python_settings(layer, "classes")
    top = (1,) if layer.python_param.layer == "CentreLoss" else (features[0], classes)
    return [top], [(classes, prod(features[1:]))]


@_rule("MarginInnerProduct", bottoms=2)
def _margin_inner_product(layer: Message, bottoms: list[Shape]) -> Shapes:
    """A second top shows how far the annealing has gone."""
    features, classes = _labelled(bottoms), layer.margin_inner_product_param.num_output
    return [(features[0], classes), (1,)][: len(layer.top)], [(classes, prod(features[1:]))]


@_rule("LabelSpecificAdd", "CosinAddm", "CombinedMargin", bottoms=2)
def _margin_on_cosines(layer: Message, bottoms: list[Shape]) -> Shapes:
    shows_bias = layer.type == "LabelSpecificAdd" and len(layer.top) > 1
    return [_labelled(bottoms), (1,)][: 1 + shows_bias], []


def _labelled(bottoms: list[Shape]) -> Shape:
    rows, labels = bottoms
    require(len(rows) > 1 and rows[0] == prod(labels), f"labels {labels} do not match {rows}")
    return rows
