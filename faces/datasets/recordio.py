"""InsightFace's training sets: encoded faces and their labels, in MXNet's RecordIO."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from patchface.files.errors import InputError

TEMPLATE = "arcface-112"
MAX_RECORD = 64 * 2**20

_MAGIC = struct.pack("<I", 0xCED7230A)
_FRAME, _HEADER = struct.Struct("<4sI"), struct.Struct("<IfQQ")
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)
_SHORTEST_IMAGE = 16


def find_records(source: Path) -> Path | None:
    """The .rec file that `source` is or, as InsightFace ships it, holds."""
    if not source.is_dir():
        return source if source.suffix.lower() == ".rec" else None
    found = sorted(x for x in source.iterdir() if x.suffix.lower() == ".rec" and x.name[0] != ".")
    if len(found) > 1:
        raise InputError(f"{source} has several sets. Name one: {', '.join(map(str, found))}.")
    return found[0] if found else None


def list_records(path: Path) -> list[tuple[int, int]]:
    """The offset and label of each image.

    Record 0 may give their count, and records without an image list each person's. All are read
    in the file's own order, so the .idx file is not needed.
    """
    found, promised = [], None
    with path.open("rb") as file:
        for offset, payload in _records(file, path):
            (label, *_), key, image = _fields(payload, path, offset)
            if not (label.is_integer() and label >= 0):
                raise InputError(f"{path}, byte {offset:,}: {label:g} is no person's label.")
            has_image = len(image) >= _SHORTEST_IMAGE
            if key == 0 and promised is None and not has_image:
                promised = max(int(label) - 1, 0)
            found.append((offset, int(label), key, has_image))
    # An empty record among the images counts as one, and is skipped like any empty photo.
    images = [(at, x) for at, x, key, has_image in found if has_image or 0 < key <= (promised or 0)]
    if promised is not None and len(images) < promised:
        raise InputError(f"{path} is cut short: it has {len(images):,} of {promised:,} images.")
    if not images[:promised]:
        raise InputError(f"{path} holds no images.")
    return images[:promised]


def image_at(path: Path, offset: int) -> bytes:
    with path.open("rb") as file:
        file.seek(offset)
        _, payload = next(_records(file, path), (offset, b""))
    return _fields(payload, path, offset)[2]


def _records(file: BinaryIO, path: Path) -> Iterator[tuple[int, bytes]]:
    """A writer cuts a payload wherever the magic number occurs in it, and leaves that out."""
    parts: list[bytes] = []
    start, size = file.tell(), 0
    while frame := file.read(_FRAME.size):
        magic, word = _FRAME.unpack(frame.ljust(_FRAME.size, b"\xff"))
        kind, length = word >> 29, word & (2**29 - 1)
        if magic != _MAGIC or kind not in ((_MIDDLE, _LAST) if parts else (_WHOLE, _FIRST)):
            raise _damaged(path, start)
        if (size := size + length + len(_MAGIC)) > MAX_RECORD:
            raise InputError(f"{path}, byte {start:,}: a record is over {MAX_RECORD >> 20} MiB.")
        parts.append(file.read(length))
        if len(parts[-1]) < length:
            raise _damaged(path, start)
        file.read(-length % 4)
        if kind in (_WHOLE, _LAST):
            yield start, _MAGIC.join(parts)
            parts, start, size = [], file.tell(), 0
    if parts:
        raise _damaged(path, start)


def _fields(payload: bytes, path: Path, offset: int) -> tuple[tuple[float, ...], int, bytes]:
    """The labels, the record's own number, and the image."""
    try:
        count, label, key, _ = _HEADER.unpack_from(payload)
        labels = struct.unpack_from(f"<{count}f", payload, _HEADER.size) or (label,)
    except struct.error:
        raise _damaged(path, offset) from None
    return labels, key, payload[_HEADER.size + 4 * count :]


def _damaged(path: Path, offset: int) -> InputError:
    return InputError(f"{path} is not RecordIO, or is damaged or cut short at byte {offset:,}.")
