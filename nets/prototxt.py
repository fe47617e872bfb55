"""Net definitions as text: parsed, brought up to today's spelling, and filtered by phase."""

import re
from itertools import accumulate
from pathlib import Path

from google.protobuf import text_format

from patchface.files.errors import InputError
from patchface.files.text import read_text
from patchface.nets.schema import LayerParameter, Message, NetParameter, NetState, choice

MAX_BYTES, MAX_DEPTH = 4 * 2**20, 32

_BRACKETS_OR_TEXT = re.compile(r"""[{}<>]|#.*|"(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?""")
_OLD_TYPES = {
    "ABSVAL": "AbsVal",
    "LRN": "LRN",
    "MVN": "MVN",
    "RELU": "ReLU",
    "SOFTMAX_LOSS": "SoftmaxWithLoss",
    "TANH": "TanH",
}
_UNKNOWN_FIELD = re.compile(r'Message type "caffe\.(\w+)" has no field named "(\w+)"')


def parse(text: str, message: Message, origin: object, *, strict: bool = True) -> Message:
    """Fill `message` from text. Unless `strict`, fields that we do not know are passed over."""
    steps = ((token in "{<") - (token in "}>") for token in _BRACKETS_OR_TEXT.findall(text))
    if max(accumulate(steps), default=0) > MAX_DEPTH:
        raise InputError(f"{origin} is nested more than {MAX_DEPTH} deep, which no prototxt is.")
    try:
        return text_format.Parse(text, message, allow_unknown_field=not strict)
    except text_format.ParseError as error:
        where = f"{origin}, line {error.GetLine()}" if error.GetLine() else origin
        if unknown := _UNKNOWN_FIELD.search(str(error)):
            owner, field = unknown.groups()
            cause = f"patchface does not implement the field {field!r} of {owner}"
            if owner == "LayerParameter" and message.layer:
                cause += f" (layer {message.layer[-1].name!r} of type {message.layer[-1].type!r})"
        else:
            cause = str(error).partition(" : ")[2][-200:] or str(error)
        raise InputError(f"{where}: {cause.rstrip('.')}.") from None


def parse_net(text: str, origin: object = "the net", *, strict: bool = True) -> Message:
    net = upgraded(parse(text, NetParameter(), origin, strict=strict))
    if not net.layer:
        raise InputError(f"{origin} defines no layers.")
    return net


def read_net(path: Path, *, strict: bool = True) -> Message:
    return parse_net(read_text(path, MAX_BYTES), path, strict=strict)


def to_text(message: Message) -> str:
    return text_format.MessageToString(message, as_utf8=True)


def quoted(text: object) -> str:
    """Any text as a string literal of a prototxt."""
    return to_text(NetParameter(name=str(text))).removeprefix("name: ").rstrip("\n")


def upgraded(old: Message) -> Message:
    """The net with `layers { type: CONVOLUTION }` and `input_dim` in today's spelling."""
    net = NetParameter(name=old.name)
    if old.HasField("state"):
        net.state.CopyFrom(old.state)
    if old.input:
        shapes = [shape.dim for shape in old.input_shape] or [
            old.input_dim[start : start + 4] for start in range(0, len(old.input_dim), 4)
        ]
        layer = net.layer.add(name="input", type="Input", top=old.input)
        for shape in shapes:
            layer.input_param.shape.add(dim=shape)
    net.layer.extend(old.layer)
    net.layer.extend(_upgraded_layer(layer) for layer in old.layers)
    return net


def _upgraded_layer(old: Message) -> Message:
    kind = choice(old, "type")
    per_blob = {"param": "name", "blobs_lr": "lr_mult", "weight_decay": "decay_mult"}
    fields = {f.name: value for f, value in old.ListFields() if f.name not in per_blob}
    fields["type"] = _OLD_TYPES.get(kind, kind.title().replace("_", ""))
    layer = LayerParameter(**fields)
    for old_name, name in per_blob.items():
        for index, value in enumerate(getattr(old, old_name)):
            spec = layer.param[index] if index < len(layer.param) else layer.param.add()
            setattr(spec, name, value)
    return layer


def active_layers(net: Message, phase: int, overrides: Message | None = None) -> list[Message]:
    """The layers whose `include` and `exclude` rules keep them in this phase."""
    state = NetState(phase=phase)
    state.MergeFrom(net.state)
    state.phase = phase
    if overrides is not None:
        state.MergeFrom(overrides)

    def meets(rule: Message) -> bool:
        return (
            (not rule.HasField("phase") or rule.phase == state.phase)
            and (not rule.HasField("min_level") or rule.min_level <= state.level)
            and (not rule.HasField("max_level") or rule.max_level >= state.level)
            and all(stage in state.stage for stage in rule.stage)
            and not any(stage in state.stage for stage in rule.not_stage)
        )

    return [
        layer
        for layer in net.layer
        if (any(map(meets, layer.include)) if layer.include else not any(map(meets, layer.exclude)))
    ]
