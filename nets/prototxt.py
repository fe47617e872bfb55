"""Net definitions as text: parsed, brought up to today's spelling, and filtered by phase."""

from contextlib import suppress
from functools import lru_cache
from itertools import accumulate
from pathlib import Path

from google.protobuf import text_format

from patchface.files.errors import InputError
from patchface.files.text import read_text
from patchface.nets.obstacles import OF_THE_NET, is_harmless
from patchface.nets.schema import LayerParameter, Message, NetParameter, NetState, choice
from patchface.nets.unknown import TOKEN, with_unknown_noted

MAX_BYTES, MAX_DEPTH = 4 * 2**20, 32

_MOST_NET_FIELDS = 20
_OLD_TYPES = {
    "ABSVAL": "AbsVal",
    "LRN": "LRN",
    "MVN": "MVN",
    "RELU": "ReLU",
    "SOFTMAX_LOSS": "SoftmaxWithLoss",
    "TANH": "TanH",
}


def read_prototxt(path: Path) -> str:
    """Caffe takes bytes, so a comment may be in any encoding that keeps ASCII as it is."""
    text = read_text(path, MAX_BYTES, "backslashreplace")
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. If it is text, save it as UTF-8.")
    return text


def parse(text: str, message: Message, origin: object) -> Message:
    """Fill `message` from text. Fields that we do not know are noted in `unknown`."""
    steps = ((token in ("{", "<")) - (token in ("}", ">")) for token in TOKEN.findall(text))
    if max(accumulate(steps), default=0) > MAX_DEPTH:
        raise InputError(f"{origin} is nested more than {MAX_DEPTH} deep, which no prototxt is.")
    kind: type = type(message)
    try:
        message.CopyFrom(_parsed(text, kind))
    except text_format.ParseError as error:
        where = f"{origin}, line {error.GetLine()}" if error.GetLine() else origin
        cause = str(error).partition(" : ")[2][-200:] or str(error)
        raise InputError(f"{where}: {cause.rstrip('.')}.") from None
    return message


@lru_cache(maxsize=32)
def _parsed(text: str, kind: type) -> Message:
    """Protobuf reads text in pure Python, and each step of a run reads the same nets again."""
    with suppress(text_format.ParseError):
        return text_format.Parse(text, kind())
    return text_format.Parse(with_unknown_noted(text, kind()), kind())


def parse_net(text: str, origin: object = "the net") -> Message:
    net = upgraded(parse(text, NetParameter(), origin))
    if not net.layer:
        raise InputError(f"{origin} defines no layers.")
    return net


def read_net(path: Path) -> Message:
    return parse_net(read_prototxt(path), path)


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
    # A field of the net itself, which may be a misspelt `layer`, concerns them all.
    entries = [x for x in dict.fromkeys(old.unknown) if not is_harmless(x)][:_MOST_NET_FIELDS]
    for layer in net.layer:
        layer.unknown.extend(OF_THE_NET + entry for entry in entries)
    return net


def _upgraded_layer(old: Message) -> Message:
    named = [entry for entry in old.unknown if entry.startswith("type: ")]
    kind = named[0].removeprefix("type: ") if named else choice(old, "type")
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
