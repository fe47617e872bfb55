"""Other people's ONNX files."""

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from patchface.engines.onnx.constants import with_float_weights
from patchface.files.errors import InputError
from patchface.files.naming import argument


def read_onnx(path: Path, *, external_data: bool) -> onnx.ModelProto:
    """Read a model whole. Without `external_data`, one that points at other files is refused."""
    try:
        model = onnx.load(path, format="protobuf", load_external_data=external_data)
    except (DecodeError, onnx.checker.ValidationError) as error:
        raise InputError(f"{path} is not a whole ONNX file: {error}") from None
    if not model.graph.node:
        raise InputError(f"{path} is not a whole ONNX file.")
    if any(map(onnx.external_data_helper.uses_external_data, model.graph.initializer)):
        raise InputError(f"{path} keeps its weights in other files. Import it again.")
    _drop_idle_inputs(model)
    return with_float_weights(model)


def _drop_idle_inputs(model: onnx.ModelProto) -> None:
    """Exporters list weights among the inputs, and some leave them there once they are renamed."""
    read = {name for node in model.graph.node for name in node.input}
    for index in reversed(range(len(model.graph.input))):
        if model.graph.input[index].name not in read:
            del model.graph.input[index]


def input_shape(model: onnx.ModelProto) -> tuple[int, ...]:
    """The channels, height and width of the one input; 0 where the file leaves a size open."""
    constants = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in constants]
    shapes = [[max(dim.dim_value, 0) for dim in x.type.tensor_type.shape.dim] for x in inputs]
    if len(shapes) != 1 or len(shapes[0]) != 4 or shapes[0][1] not in (0, 1, 3):
        raise InputError(f"A face model needs one input, of shape N × C × H × W, not {shapes}.")
    return tuple(shapes[0][1:])


def keep_output(model: onnx.ModelProto, name: str | None) -> str:
    """Drop every output but the named one, which may be left out if there is only one."""
    names = [value.name for value in model.graph.output]
    if name not in names and (name or len(names) != 1):
        raise InputError(
            f"Name the embedding with {argument('feature')}. The outputs are: {', '.join(names)}."
        )
    kept = name or names[0]
    for index in reversed(range(len(names))):
        if names[index] != kept:
            del model.graph.output[index]
    return kept
