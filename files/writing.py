"""Writes that leave the old content or the new, never a part of either."""

import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from patchface.files.errors import InputError


def _scratch_beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{uuid.uuid4().hex}.partial")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch file that takes the place of `path` if the block ends well."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file to write.")
    scratch = _scratch_beside(path)
    try:
        yield scratch
        scratch.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(scratch)):  # a full disk names no file
            error.filename = str(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)


def write_file(path: Path, content: str | bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def write_pieces(path: Path, pieces: Iterable[bytes | memoryview]) -> None:
    """For weights: too large to join in memory, and worth a sync against a power cut."""
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.writelines(pieces)
        file.flush()
        os.fsync(file.fileno())


def is_vacant(folder: Path) -> bool:
    """Whether it holds nothing but what a killed command may have left."""
    if not folder.is_dir():
        return not folder.exists()
    return all(re.fullmatch(r"\.lock|\.[0-9a-f]{32}\.partial", x.name) for x in folder.iterdir())


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a scratch folder that becomes `path`, which must be vacant, if the block ends well."""
    if not is_vacant(path):
        raise InputError(f"{path} already exists. Remove it, or name another folder.")
    scratch = _scratch_beside(path.absolute())
    scratch.mkdir()
    try:
        yield scratch
        scratch.replace(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def exclusive(lock: Path) -> Iterator[None]:
    """Hold `lock`, or refuse at once if another process has it."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(lock).acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another patchface is at work in {lock.parent}.") from None
    with held:
        yield
