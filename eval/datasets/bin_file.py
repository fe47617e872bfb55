"""InsightFace's .bin test sets: a pickle of encoded images and labels, read without running it."""

import io
import pickle
import pickletools
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from patchface.eval.pairs import FOLDS, Pairs
from patchface.files.errors import InputError

TEMPLATE = "arcface-112"

_OPCODES = {opcode.code.encode("latin-1"): opcode for opcode in pickletools.opcodes}
_BUILD_OTHERS = {
    *("DICT", "EMPTY_DICT", "SETITEM", "SETITEMS", "EMPTY_SET", "ADDITEMS", "FROZENSET"),
    *("INST", "OBJ", "NEWOBJ", "NEWOBJ_EX", "EXT1", "EXT2", "EXT4", "PERSID", "BINPERSID"),
    *("NEXT_BUFFER", "READONLY_BUFFER"),
}
"""The opcodes that a pickle of lists, bytes, booleans and arrays has no use for."""


class _Type:
    """Stands in for numpy's dtype, whose own constructor would take an array of objects too."""

    def __init__(self, code: str | bytes, *_: object) -> None:
        self.code, self.order = _text(code), "<"
        if self.code not in ("b1", "u1", "i1", "i2", "i4", "i8", "f4", "f8"):
            raise pickle.UnpicklingError(f"it holds an array of {self.code}")

    def __setstate__(self, state: tuple) -> None:
        self.order = ">" if _text(state[1]) == ">" else "<"


class _Array:
    """Stands in for numpy's array or scalar, and keeps only its flat values."""

    def __init__(self, *_: object) -> None:
        self.values = np.empty(0)

    def __setstate__(self, state: tuple) -> None:
        self.fill(*state[:-4:-2])

    def fill(self, content: bytes, kind: _Type) -> _Array:
        self.values = np.frombuffer(content, kind.order + kind.code)
        return self


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        known = f"{module}.{name}".replace("._core", ".core").replace("__builtin__", "builtins")
        if known not in _MAKERS:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}")
        return partial(_MAKERS[known])  # a new object, on which the pickle can set nothing lasting


def _text(value: str | bytes) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def _bytes(value: object = b"", *_: object) -> bytes:
    if isinstance(value, _Array):
        return value.values.tobytes()
    if not isinstance(value, bytes | bytearray):
        raise pickle.UnpicklingError(f"it has {type(value).__name__} in the place of an image")
    return bytes(value)


_MAKERS: dict[str, Callable[..., object]] = {
    "numpy.dtype": _Type,
    "numpy.ndarray": _Array,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": lambda kind, content: _Array().fill(content, kind),
    "numpy.core.numeric._frombuffer": lambda content, kind, *_: _Array().fill(content, kind),
    "_codecs.encode": lambda text, _: str.encode(text, "latin-1"),
    "builtins.bytes": _bytes,
    "builtins.bytearray": _bytes,
}


def _truths(value: object) -> list[bool]:
    values = value.values.tolist() if isinstance(value, _Array) else [value]
    if not all(x in (0, 1) for x in values):
        raise pickle.UnpicklingError("a label is neither true nor false")
    return list(map(bool, values))


def _check_opcodes(stream: io.BytesIO) -> None:
    for position in count():
        if not (opcode := _OPCODES.get(stream.read(1))):
            raise pickle.UnpicklingError("it is cut short, or is no pickle")
        if opcode.name == "STOP":
            return
        if opcode.name == "STRING":  # Python 2's bytes, which pickletools would decode as ASCII
            stream.readline()
            continue
        argument = opcode.arg and opcode.arg.reader(stream)
        # An unpickler makes room for whatever slot a PUT names.
        is_far = "PUT" in opcode.name and int(argument or 0) > position
        if is_far or opcode.name in _BUILD_OTHERS:
            raise pickle.UnpicklingError(f"it uses {opcode.name}")


def read_bin(path: Path) -> tuple[list[bytes], Pairs]:
    """Each encoded image once, and the pairs in ten consecutive folds."""
    content = path.read_bytes()
    try:
        _check_opcodes(io.BytesIO(content))
        encoded, labels = _Unpickler(io.BytesIO(content), encoding="bytes").load()
        index: dict[bytes, int] = {}
        faces = np.array([index.setdefault(_bytes(x), len(index)) for x in encoded], int)
        parts = [labels] if isinstance(labels, _Array) else labels
        same = np.array([truth for part in parts for truth in _truths(part)], bool)
    except Exception as error:  # a damaged pickle can fail in any way
        raise InputError(
            f"{path} is not a whole InsightFace .bin of images and labels alone: {error}."
        ) from None
    if len(faces) != 2 * len(same) or len(same) < FOLDS:
        raise InputError(
            f"{path} has {len(faces):,} images and {len(same):,} labels. It needs two images a "
            f"label, and {FOLDS} pairs or more."
        )
    fold = 1 + np.arange(len(same)) * FOLDS // len(same)
    return list(index), Pairs(faces[::2], faces[1::2], same, fold)
