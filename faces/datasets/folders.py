"""The photos in a folder."""

import os
from pathlib import Path

_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp"),
    *(".tif", ".tiff", ".pgm", ".ppm", ".gif"),
)


def has_photo_suffix(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def is_photo(relative: Path) -> bool:
    """Whether a file found inside a folder is a photo, and not one that a system hid there."""
    hidden = any(part.startswith(".") or part == "__MACOSX" for part in relative.parts)
    return has_photo_suffix(relative.name) and not hidden


def files_below(folder: Path) -> list[Path]:
    """Every file under `folder`, relative to it, in order. Links to folders are followed.

    A dead link, or a folder that cannot be listed, counts as a file.
    """
    found: list[Path] = []

    def unlisted(error: OSError) -> None:
        found.append(Path(error.filename).relative_to(folder))

    for directory, folders, names in os.walk(folder, onerror=unlisted, followlinks=True):
        here = Path(directory)
        real = here.resolve()
        if real != here and any(real == parent.resolve() for parent in here.parents):
            folders.clear()  # a link back up the tree
            continue
        folders.sort()
        inside = here.relative_to(folder)
        found.extend(inside / name for name in sorted(names))
    return found
