"""YuNet's graph, rearranged to take an image's bytes and to give one table of all its cells."""

from typing import Any

import numpy as np
import openvino as ov
import openvino.opset13 as ops

from patchface.engines.onnx.compiling import core

_HEADS = ("cls", "obj", "bbox", "kps")
_STEPS = ["Reshape", "Transpose", "Add", "Convolution", "Add", "Convolution"]
"""From a head's end to its start: a depthwise convolution, and before it one of 1×1."""
_FIRST_WEIGHTED = 2


def cell_model(onnx: bytes, strides: tuple[int, ...]) -> Any:
    """From (1, H, W, 3) bytes to two outputs, with a row for each cell of each stride's grid.

    The first has two probabilities, whose product is the square of the cell's score. The second
    has 4 numbers for the box and 10 for the landmarks.
    """
    model = core().read_model(onnx)
    model.reshape([1, 3, -1, -1])
    grids = [[model.output(f"{head}_{stride}") for head in _HEADS] for stride in strides]
    chains = [list(map(_chain, heads)) for heads in grids]
    if all(map(_can_be_joined, chains)):
        cells = ops.concat(list(map(_joined, chains)), 1)
        logits, places = ops.variadic_split(cells, 2, [2, 14]).outputs()
        outputs = [ops.sigmoid(logits).output(0), places]
    else:  # such as a release in int8
        cells = ops.concat([ops.concat([x.node.input_value(0) for x in g], 2) for g in grids], 1)
        outputs = ops.variadic_split(cells, 2, [2, 14]).outputs()
    steps = ov.preprocess.PrePostProcessor(ov.Model(outputs, model.get_parameters()))
    steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
    steps.input().model().set_layout(ov.Layout("NCHW"))
    return steps.build()


def _chain(output: Any) -> list[Any]:
    """The head's last nodes, backwards, without any sigmoid."""
    nodes, node = list[Any](), output.node
    while len(nodes) < len(_STEPS):
        node = node.input_value(0).node
        if node.get_type_name() != "Sigmoid":
            nodes.append(node)
    return nodes


def _can_be_joined(chains: list[list[Any]]) -> bool:
    kinds = ([node.get_type_name().removeprefix("Group") for node in chain] for chain in chains)
    inputs = {chain[-1].input_value(0) for chain in chains}
    return len(inputs) == 1 and all(found == _STEPS for found in kinds)


def _joined(chains: list[list[Any]]) -> Any:
    """The last head, given all four heads' weights. Four such narrow ones take a quarter longer."""
    for layers in list(zip(*chains, strict=True))[_FIRST_WEIGHTED:]:
        last = layers[-1].input(1)
        shape = [-1 if size == 10 else size for size in last.get_shape()]
        flat = [ops.reshape(layer.input_value(1), [-1], False) for layer in layers]
        last.replace_source_output(ops.reshape(ops.concat(flat, 0), shape, False).output(0))
    reshape = chains[-1][0]
    reshape.input(1).replace_source_output(ops.constant(np.array([1, -1, 16])).output(0))
    for node in reversed(chains[-1]):
        node.validate_and_infer_types()
    return reshape
