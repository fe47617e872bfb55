"""The photos in a folder."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from patchface.files.errors import InputError

log = logging.getLogger(__name__)

_READ = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".heic", ".heif", ".hif", ".avif"),
    *(".webp", ".bmp", ".tif", ".tiff", ".pnm", ".pbm", ".pgm", ".ppm", ".gif"),
)
_UNREAD = (
    *(".jxl", ".jp2", ".psd", ".tga", ".dng", ".raw", ".arw", ".cr2", ".cr3", ".nef", ".orf"),
    *(".pef", ".raf", ".rw2", ".srw"),
)
"""Pictures all the same, so each is counted when it is left out."""
_SYSTEM_FOLDERS = {
    *("__macosx", "@eadir", "@__thumb", "thumbnails", "thumbs", "_thumbnails", "_thumbs"),
    *("$recycle.bin", "recycler", "recycled", "#recycle", "@recycle", "recycle bin", "trash"),
    *("#snapshot", "@recently-snapshot", "system volume information", "lost+found"),
}

DRAWN = ".faces.jpg"
"""Ends the name of a photo on which `detect` has drawn."""
UNREAD_FORMAT = "its format cannot be read; save it as a JPEG"


def has_photo_suffix(name: str) -> bool:
    return name.lower().endswith(_READ + _UNREAD)


def has_unread_format(name: str) -> bool:
    return name.lower().endswith(_UNREAD)


def is_hidden(relative: Path) -> bool:
    """Whether a system put it there: a hidden file, a thumbnail, or something that was deleted."""
    return any(part.startswith(".") or part.lower() in _SYSTEM_FOLDERS for part in relative.parts)


def is_photo(relative: Path) -> bool:
    """Whether a file found inside a folder is one of the user's photos."""
    name = relative.name
    return has_photo_suffix(name) and not (is_hidden(relative) or name.endswith(DRAWN))


def gather_photos(given: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """The files that are named and the photos in the folders; and those that cannot be read."""
    photos, unread = [], []
    for path in given:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        if not path.is_dir():
            photos.append(path)
            continue
        files = files_below(path)
        if not (found := [path / file for file in files if is_photo(file)]):
            raise InputError(f"{path} holds no photos.")
        photos += [x for x in found if not has_unread_format(x.name)]
        unread += [x for x in found if has_unread_format(x.name)]
        if others := [x for x in files if not is_photo(x) and not x.name.startswith(".")]:
            log.info(
                "Passed over %d files in %s that are hidden or not named as photos, such as %s.",
                *(len(others), path, others[0]),
            )
    for path in unread:
        log.warning("Skipped %s: %s.", path, UNREAD_FORMAT)
    return photos, unread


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
