import subprocess
import sys

from google.protobuf import descriptor_pb2, descriptor_pool

from patchface.nets import prototxt
from patchface.nets.schema import COMPILED, FILE, TEXT_ONLY, NetParameter

from support import in_pycaffe

NEWER_THAN_CAFFE_1 = {"caffe.PoolingParameter.round_mode", "caffe.SolverParameter.weights"}
FORKS = "CenterLoss CombinedMargin CosinAddm Flip FocalLoss LabelSpecificAdd MarginInnerProduct"
NOT_CAFFES = {"PackedBlob", "StoredNet"} | {f"{x}Parameter" for x in [*FORKS.split(), "Normalize"]}


def test_the_compiled_schema_is_not_stale(tmp_path):
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{COMPILED.parent}", "caffe.proto"]
    subprocess.run([*protoc, f"--descriptor_set_out={tmp_path}/new"], check=True)
    parse = descriptor_pb2.FileDescriptorSet.FromString
    assert parse((tmp_path / "new").read_bytes()) == parse(COMPILED.read_bytes()), (
        "run `make schema`"
    )


def test_names_numbers_types_and_defaults_are_caffes(caffe):
    theirs = descriptor_pool.DescriptorPool().AddSerializedFile(in_pycaffe(caffe, "descriptor"))

    def facts(field):
        message = field.message_type and field.message_type.name
        return field.number, field.type, field.is_repeated, field.default_value, message

    def values(field):
        return {(x.name, x.number) for x in field.enum_type.values} if field.enum_type else set()

    fields = [
        field
        for name, message in FILE.message_types_by_name.items()
        for field in message.fields
        if name not in NOT_CAFFES and field.full_name not in NEWER_THAN_CAFFE_1
        if field.number < TEXT_ONLY
    ]
    assert len(fields) > 250
    for field in fields:
        real = theirs.message_types_by_name[field.containing_type.name].fields_by_name[field.name]
        assert facts(field) == facts(real), field.full_name
        assert values(field) <= values(real), field.full_name


def test_a_change_to_a_parsed_message_reaches_no_later_one():
    first, second = (prototxt.parse('name: "a"', NetParameter(), "") for _ in range(2))
    first.name = "b"
    assert second.name == prototxt.parse('name: "a"', NetParameter(), "").name == "a"
