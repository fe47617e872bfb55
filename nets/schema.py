"""The message classes of caffe.proto.

They live in a pool of their own, so that a program can import pycaffe beside patchface.
"""

from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

type Message = Any
"""An instance of one of these classes, whose fields exist only at run time."""

COMPILED = Path(__file__).with_name("caffe.binpb")

_pool = descriptor_pool.DescriptorPool()
FILE = _pool.AddSerializedFile(
    descriptor_pb2.FileDescriptorSet.FromString(COMPILED.read_bytes()).file[0].SerializeToString()
)


def _message_class(name: str) -> Any:
    return message_factory.GetMessageClass(FILE.message_types_by_name[name])


BlobProto = _message_class("BlobProto")
Datum = _message_class("Datum")
FillerParameter = _message_class("FillerParameter")
LayerParameter = _message_class("LayerParameter")
NetParameter = _message_class("NetParameter")
NetState = _message_class("NetState")
PackedBlob = _message_class("PackedBlob")
ParamSpec = _message_class("ParamSpec")
SolverParameter = _message_class("SolverParameter")
SolverState = _message_class("SolverState")
StoredNet = _message_class("StoredNet")

TRAIN, TEST = 0, 1
TEXT_ONLY = 20_000
"""Fields from this number up are read from text alone."""


def copy_of(message: Message) -> Message:
    (copy := type(message)()).CopyFrom(message)
    return copy


def choice(message: Message, field: str) -> str:
    """The name of an enum field's value, such as "AVE"."""
    enum = message.DESCRIPTOR.fields_by_name[field].enum_type
    return enum.values_by_number[getattr(message, field)].name


def fillers_in(layer: Message) -> list[Message]:
    """Every filler of weights that a layer names."""
    params = (value for field, value in layer.ListFields() if field.name.endswith("_param"))
    fields = (pair for param in params for pair in param.ListFields())
    return [
        x for field, x in fields if field.name.endswith("filler") and field.name != "data_filler"
    ]
