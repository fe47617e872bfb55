"""What `detect`, `identify` and `cluster` share: photos in; a table of faces and drawings out."""

import logging
import os
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

from patchface.faces.datasets.folders import DRAWN, gather_photos, has_photo_suffix
from patchface.faces.datasets.photo_list import BOX_COLUMNS, as_listed
from patchface.faces.drawing import drawn
from patchface.faces.face import Face
from patchface.faces.images import ImageError, read_image
from patchface.files import StrPath
from patchface.files.errors import InputError
from patchface.files.naming import argument
from patchface.files.parallel import in_order
from patchface.files.tables import write_csv
from patchface.files.writing import write_file
from patchface.progress import tracked

log = logging.getLogger(__name__)

type Paths = StrPath | Iterable[StrPath]
"""One or more photos, or folders of them."""


def as_paths(given: Paths) -> list[Path]:
    listed = [given] if isinstance(given, str | os.PathLike) else list(given)
    if not all(isinstance(x, str | os.PathLike) for x in listed):
        raise InputError("This takes paths. A loaded model or gallery takes any kind of image.")
    return list(map(Path, listed))


def check_ending(path: StrPath | None, ending: str, name: str = "out") -> None:
    if path is not None and Path(path).suffix.lower() != ending:
        raise InputError(f"{argument(name)} must end in {ending}, and {path} does not.")


class PhotoJob:
    def __init__(self, photos: Paths, *, out: StrPath | None, draw: StrPath | None) -> None:
        check_ending(out, ".csv")
        if out is not None and _is_users_list(Path(out)):
            raise InputError(
                f"{out} is a list of photos, and the names in it would be lost. Name another "
                f"{argument('out')}."
            )
        self._given = as_paths(photos)
        paths, unread = gather_photos(self._given)
        self.paths = list(dict.fromkeys(paths))
        self.skipped = list(map(str, unread))
        """The photos that could not be read."""
        if not self.paths:
            raise InputError("There is no photo that can be read.")
        self._drawings = {} if draw is None else _drawings(self.paths, Path(draw))

    def each[T](self, title: str, work: Callable[[Path], T], threads: int) -> dict[str, T]:
        """The result for each photo that can be read. That of a photo given alone must be."""

        def attempt(path: Path) -> T | ImageError:
            try:
                return work(path)
            except ImageError as error:
                if self._given == [path]:
                    raise
                return error.with_traceback(None)

        found, results = {}, tracked(title, in_order(attempt, self.paths, threads), len(self.paths))
        for path, result in zip(self.paths, results, strict=True):
            if isinstance(result, ImageError):
                log.warning("Skipped %s", result)
                self.skipped.append(str(path))
            else:
                found[str(path)] = result
        return found

    def draw(
        self,
        path: Path,
        faces: Sequence[Face],
        labels: Sequence[str],
        image: np.ndarray | None = None,
    ) -> None:
        """If drawings were asked for, and the photo has faces."""
        if faces and self._drawings:
            picture = read_image(path) if image is None else image
            write_file(self._drawings[path], drawn(picture, faces, labels))


def write_faces(
    out: StrPath, columns: Sequence[str], rows: Iterable[tuple[str, Face, Sequence[object]]]
) -> None:
    """A row for each face: its photo, its box, and the cells under these further columns."""
    path = Path(out)
    cells = (
        [as_listed(Path(photo), path.parent), *(round(float(x), 1) for x in face.box), *rest]
        for photo, face, rest in rows
    )
    write_csv(path, ["photo", *BOX_COLUMNS, *columns], cells)


def _is_users_list(path: Path) -> bool:
    """Whether it names photos, and is not a table as `write_faces` left it."""
    lines = path.read_text("utf-8", "replace").splitlines() if path.is_file() else []
    start = ",".join(["photo", *BOX_COLUMNS])
    if lines[:1] == [f"{start},group"]:
        groups = [group for group, _ in groupby(x.rpartition(",")[2] for x in lines[1:])]
        return groups != [str(n + 1) for n in range(len(groups))]
    if lines and lines[0].startswith((f"{start},score,", f"{start},person,score")):
        return False
    return any(has_photo_suffix(word) for line in lines for word in re.split(r'[\s,;|"]', line))


def _drawings(paths: Sequence[Path], folder: Path) -> dict[Path, Path]:
    """Named as their photos and laid out as they are, with an ending that no photo has."""
    whole = [Path(os.path.normpath(x.absolute())) for x in paths]
    top = os.path.commonpath([x.parent for x in whole])
    names = (f"{x.relative_to(top)}{DRAWN}" for x in whole)
    return {path: folder / name for path, name in zip(paths, names, strict=True)}
