"""Arrays in .caffemodel files, and how they match a graph."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, dropwhile
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from patchface.files.errors import InputError
from patchface.files.writing import write_pieces
from patchface.nets.forks import constrain, is_constrained
from patchface.nets.geometry import Shape
from patchface.nets.graph import Graph, Node
from patchface.nets.schema import (
    BlobProto,
    LayerParameter,
    Message,
    NetParameter,
    PackedBlob,
    StoredNet,
)

type Weights = dict[str, list[np.ndarray]]
"""Each layer's blobs, under its name."""
type Pieces = list[bytes | memoryview]


def read_binary(path: Path, message_class: Any, what: str) -> Message:
    try:
        return message_class.FromString(path.read_bytes())
    except DecodeError:
        raise InputError(f"{path} is not a whole {what}.") from None


def to_array(blob: Message, origin: Path) -> np.ndarray:
    packed = PackedBlob.FromString(blob.SerializeToString())
    if packed.double_data:
        values = np.frombuffer(packed.double_data, "<f8").astype(np.float32)
    else:
        values = np.frombuffer(packed.data, "<f4")
    is_old = blob.HasField("num")
    shape = (blob.num, blob.channels, blob.height, blob.width) if is_old else tuple(blob.shape.dim)
    if prod(shape) != values.size or min(shape, default=0) < 0:
        raise InputError(f"{origin} is damaged: a blob of shape {shape} has {values.size} numbers.")
    return values.reshape(shape)


def blob_field(number: int, array: np.ndarray) -> Pieces:
    """An array as the BlobProto in a message's field, without a copy of its numbers."""
    numbers = np.ascontiguousarray(array, "<f4").data.cast("B")
    shape = BlobProto(shape={"dim": array.shape}).SerializeToString()
    return _field(number, [shape, *_field(BlobProto.DATA_FIELD_NUMBER, [numbers])])


def _field(number: int, pieces: Pieces) -> Pieces:
    """Protobuf's framing of a nested message: a tag and a length, seven bits to the byte."""
    frame = bytearray()
    for value in (number << 3 | 2, sum(map(len, pieces))):
        while value > 0x7F:
            frame.append(value & 0x7F | 0x80)
            value >>= 7
        frame.append(value)
    return [bytes(frame), *pieces]


def read_weights(path: Path) -> Weights:
    net = read_binary(path, StoredNet, ".caffemodel")
    weights = {  # a damaged name comes as bytes
        str(layer.name): [to_array(blob, path) for blob in layer.blobs]
        for layer in (*net.layer, *net.layers)
        if layer.blobs
    }
    if not weights:
        raise InputError(f"{path} holds no weights.")
    return weights


def write_weights(path: Path, graph: Graph, weights: Weights) -> None:
    def layer(node: Node) -> Pieces:
        pieces: Pieces = [LayerParameter(name=node.name, type=node.layer.type).SerializeToString()]
        for array in weights[node.name]:
            pieces += blob_field(LayerParameter.BLOBS_FIELD_NUMBER, array)
        return _field(NetParameter.LAYER_FIELD_NUMBER, pieces)

    layers = (layer(node) for node in graph.nodes if node.weight_shapes)
    write_pieces(path, chain.from_iterable(layers))


def all_finite(arrays: Iterable[np.ndarray]) -> bool:
    return all(np.isfinite(array).all() for array in arrays)


@dataclass(frozen=True)
class Match:
    loaded: Weights
    missing: list[str]
    """Layers of the net that the file has no weights for."""
    unused: list[str]


def match_weights(graph: Graph, weights: Weights, origin: Path) -> Match:
    """Pair layers with weights by name, as Caffe does. A pair of unlike shapes is an error."""
    loaded, missing = {}, []
    for node in graph.nodes:
        if not node.weight_shapes:
            continue
        if node.name in loaded:
            raise InputError(f"Two layers with weights are both named {node.name!r}.")
        if node.name not in weights:
            missing.append(node.name)
            continue
        arrays, wanted = weights[node.name], list(node.weight_shapes)
        found = [array.shape for array in arrays]
        if list(map(_without_leading_ones, found)) != list(map(_without_leading_ones, wanted)):
            raise InputError(f"Layer {node.name!r} needs weights {wanted}; {origin} has {found}.")
        loaded[node.name] = [a.reshape(shape) for a, shape in zip(arrays, wanted, strict=True)]
    return Match(loaded, missing, [name for name in weights if name not in loaded])


def _without_leading_ones(shape: Shape) -> Shape:
    """Old files pad every shape to four axes."""
    return tuple(dropwhile(lambda size: size == 1, shape))


def inference_weights(graph: Graph, path: Path) -> Weights:
    """Weights for every layer. Caffe would run a layer that has none on random numbers."""
    match = match_weights(graph, read_weights(path), path)
    if match.missing:
        spare = f" It has weights for: {', '.join(match.unused[:8])}." if match.unused else ""
        raise InputError(f"{path} has no weights for: {', '.join(match.missing[:8])}.{spare}")
    for name, arrays in match.loaded.items():
        if not all_finite(arrays):
            raise InputError(f"{path}: the weights of {name!r} are not finite; training diverged.")
    for node in (x for x in graph.nodes if is_constrained(x.layer)):
        first, *rest = match.loaded[node.name]
        constrain(node.layer, first := first.copy())
        match.loaded[node.name] = [first, *rest]
    return match.loaded
