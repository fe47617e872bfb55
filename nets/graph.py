"""A net as a checked graph, in which every value is written once and has a known shape."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from math import prod

from patchface.files.errors import InputError
from patchface.nets.forks import REWRITES, out_of_place
from patchface.nets.geometry import LayerError, Shape, require
from patchface.nets.obstacles import Obstacle, described, refuse, unknown_fields
from patchface.nets.schema import Message
from patchface.nets.shapes import RULES

IMAGE_SOURCES = ("ImageData", "Data")
VIEWS = ("Flatten", "Reshape", "Split")
"""In Caffe, their tops share their bottom's memory."""
PYTHON_LAYERS = {
    ("augment", "Augment"),
    ("centre_loss", "CentreLoss"),
    ("cos_face", "CosFace"),
    ("crop_data", "CropData"),
    ("look_up", "LookUp"),
    ("margin", "Margin"),
}
MAX_BLOB = 2**31 - 1
"""Caffe's own limit on the numbers in one blob."""
MAX_LAYERS = 10_000
MAX_WEIGHTS = 2**29
"""Protobuf's limit of 2 GiB, which no .caffemodel can pass."""


@dataclass(frozen=True, eq=False)
class Blob:
    """One value. A layer that works in place gives a new Blob of the same name."""

    name: str
    shape: Shape


@dataclass(frozen=True, eq=False)
class Node:
    layer: Message
    origin: Message
    """The layer in the file: itself, or the fork's layer that it stands for."""
    kind: str
    """The layer's type; for our Python layers, their class."""
    inputs: tuple[Blob, ...]
    outputs: tuple[Blob, ...]
    weight_shapes: tuple[Shape, ...]

    @property
    def name(self) -> str:
        return self.layer.name

    @property
    def input_shapes(self) -> list[Shape]:
        return [blob.shape for blob in self.inputs]

    @property
    def in_place(self) -> bool:
        return bool(self.inputs and self.outputs) and self.inputs[0].name == self.outputs[0].name

    @property
    def propagate_down(self) -> list[bool]:
        """One for each input: whether the net allows a gradient to flow back to it."""
        return list(self.layer.propagate_down) or [True] * len(self.inputs)

    @property
    def loss_weights(self) -> list[float]:
        """One for each output. Caffe's own losses weigh 1 unless told otherwise."""
        default = float(self.layer.type.endswith("Loss"))
        return list(self.layer.loss_weight) or [default] * len(self.outputs)


@dataclass(frozen=True)
class Graph:
    nodes: tuple[Node, ...]

    @cached_property
    def producer(self) -> dict[Blob, Node]:
        return {blob: node for node in self.nodes for blob in node.outputs}

    @cached_property
    def readers(self) -> dict[Blob, list[Node]]:
        readers = defaultdict(list)
        for node in self.nodes:
            for blob in node.inputs:
                readers[blob].append(node)
        return {blob: readers[blob] for blob in self.producer}

    @property
    def outputs(self) -> list[Blob]:
        return [blob for blob, readers in self.readers.items() if not readers]

    def blob(self, name: str) -> Blob:
        """The last value under this name, which is what pycaffe shows after a forward pass."""
        named = {blob.name: blob for blob in self.producer}
        if name not in named:
            last = ", ".join(list(named)[-5:])
            raise InputError(f"The net has no blob {name!r}. Its last ones are: {last}.")
        return named[name]

    def leading_to(self, blobs: Iterable[Blob]) -> Graph:
        """The part of the graph that these blobs need."""
        needed, kept = set(blobs), []
        for node in reversed(self.nodes):
            if needed.intersection(node.outputs):
                needed.update(node.inputs)
                kept.append(node)
        return Graph(tuple(reversed(kept)))


@contextmanager
def blaming(layer: Message) -> Iterator[None]:
    """Turn a LayerError into a message that names the layer."""
    try:
        yield
    except LayerError as error:
        raise InputError(*described([Obstacle(str(error), layer)])) from None


def declared_image_shape(layer: Message) -> Shape:
    """That which the net gives. With a crop, larger images change nothing."""
    param, crop = layer.image_data_param, layer.transform_param.crop_size
    height, width = param.new_height or crop, param.new_width or crop
    require(height and width, "the net does not give the size of its images")
    return declared_channels(layer), height, width


def declared_channels(layer: Message) -> int:
    return 3 if layer.image_data_param.is_color and not layer.transform_param.force_gray else 1


def build_graph(
    layers: Sequence[Message], image_shape: Callable[[Message], Shape] = declared_image_shape
) -> Graph:
    """Check the layers and infer their shapes. `image_shape` gives a data layer's (C, H, W)."""
    graph, obstacles = partial_graph(layers, image_shape)
    refuse(obstacles)
    return graph


def partial_graph(
    layers: Sequence[Message], image_shape: Callable[[Message], Shape] = declared_image_shape
) -> tuple[Graph, list[Obstacle]]:
    """Every obstacle, and the layers whose shapes can be known in spite of them."""
    if len(layers) > MAX_LAYERS:
        raise InputError(f"The net has {len(layers):,} layers, and the limit is {MAX_LAYERS:,}.")
    latest: dict[str, Blob] = {}
    nodes, obstacles, lost = list[Node](), list[Obstacle](), set[str]()
    for layer in out_of_place(layers):
        lacking = _lacking(layer)
        obstacles += [Obstacle(lacking, layer)] if lacking else unknown_fields(layer)
        if lacking or lost.intersection(layer.bottom):
            lost.update(layer.top)
            continue
        try:
            nodes += _nodes(layer, latest, image_shape)
        except LayerError as error:
            obstacles.append(Obstacle(str(error), layer, is_fault=True))
            lost.update(layer.top)
    if (count := sum(prod(shape) for x in nodes for shape in x.weight_shapes)) > MAX_WEIGHTS:
        raise InputError(f"The net has {count:,} weights, and a .caffemodel holds {MAX_WEIGHTS:,}.")
    return Graph(tuple(nodes)), obstacles


def foreign_code(layer: Message) -> str | None:
    """The class that a Python layer would import and run, unless it is one of ours."""
    module, name = layer.python_param.module, layer.python_param.layer
    is_foreign = layer.type == "Python" and (module, name) not in PYTHON_LAYERS
    return f"{module}.{name}" if is_foreign else None


def _lacking(layer: Message) -> str | None:
    if code := foreign_code(layer):
        return f"only Caffe itself can run {code}"
    is_ours = any(layer.type == name for _, name in PYTHON_LAYERS)
    is_known = layer.type in (*RULES, *REWRITES, "Python") and not is_ours
    return None if is_known else "patchface does not implement this type"


def _nodes(
    layer: Message, latest: dict[str, Blob], image_shape: Callable[[Message], Shape]
) -> list[Node]:
    """Those of one layer. `latest` is brought up to date."""
    for name in layer.bottom:
        require(name in latest, f"no earlier layer gives its bottom {name!r}")
    parts, nodes = [layer], []
    if layer.type in REWRITES:
        parts = REWRITES[layer.type](layer, [latest[name].shape for name in layer.bottom])
    for part in parts:
        nodes.append(node := _node(part, layer, latest, image_shape))
        latest.update((blob.name, blob) for blob in node.outputs)
    return nodes


def _node(
    layer: Message,
    origin: Message,
    latest: dict[str, Blob],
    image_shape: Callable[[Message], Shape],
) -> Node:
    kind = layer.python_param.layer if layer.type == "Python" else layer.type
    kind = "Margin" if kind == "CosFace" else kind  # as stored runs name it
    inputs = tuple(latest[name] for name in layer.bottom)
    bottoms = [image_shape(layer)] if kind in IMAGE_SOURCES else [blob.shape for blob in inputs]
    require(len(bottoms) in RULES[kind].bottoms, f"it cannot take {len(inputs)} bottoms")
    tops, weights = RULES[kind].infer(layer, bottoms)
    # Caffe lets a loss go without a named top.
    names = list(layer.top) or [layer.name] * layer.type.endswith("Loss")
    require(len(tops) == len(names), f"it names {len(names)} tops and gives {len(tops)}")
    require(len(layer.loss_weight) in (0, len(tops)), "it needs one loss_weight a top")
    require(len(layer.propagate_down) in (0, len(inputs)), "it needs one propagate_down a bottom")
    for index, name in enumerate(layer.top):
        in_place = layer.bottom[index : index + 1] == [name]
        require(in_place or name not in latest, f"another layer gives its top {name!r} too")
    for shape in tops + weights:
        require(min(shape, default=1) > 0, f"nothing is left of its input {bottoms}")
        require(prod(shape) <= MAX_BLOB, f"{shape} is more than Caffe allows in one blob")
    outputs = tuple(Blob(name, shape) for name, shape in zip(names, tops, strict=True))
    return Node(layer, origin, kind, inputs, outputs, tuple(weights))
