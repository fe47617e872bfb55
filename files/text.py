"""Text files, and the JSON manifests that describe our folders."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from patchface.files.errors import InputError
from patchface.files.writing import write_file

MAX_TEXT = 4 * 2**30
_MAX_MANIFEST = 16 * 2**20


def read_text(path: Path, limit: int = MAX_TEXT, errors: str = "strict") -> str:
    if path.stat().st_size > limit:
        raise InputError(f"{path} is over {limit >> 20:,} MiB, the limit for such a file.")
    try:
        return path.read_text(encoding="utf-8-sig", errors=errors)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. If it is text, save it as UTF-8.") from None


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_file(path, json.dumps(content, indent=2, allow_nan=False) + "\n")


def read_manifest[T](
    path: Path, versions: int | tuple[int, ...], build: Callable[[dict[str, Any]], T]
) -> T:
    """Build an object from a JSON file whose `format` is one of `versions`."""
    known = (versions,) if isinstance(versions, int) else versions
    try:
        fields = json.loads(read_text(path, _MAX_MANIFEST))
        if fields["format"] not in known:
            raise InputError(
                f"{path} has format {fields['format']}, and this patchface reads up to "
                f"{max(known)}."
            )
        return build(fields)
    except KeyError as error:
        raise InputError(f"{path} lacks the field {error}.") from None
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}") from None
