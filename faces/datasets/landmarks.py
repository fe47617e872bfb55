"""Landmark files: a photo's path, then x and y of its eyes, nose and mouth corners."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from patchface.faces.datasets.folders import has_photo_suffix
from patchface.faces.datasets.listing import portable
from patchface.faces.face import Face
from patchface.faces.images import NoFaceError
from patchface.files.errors import InputError
from patchface.files.tables import Row, Table, read_table

_EXPECTED = "a photo and ten coordinates"
_BOX_SPANS = 2.3
"""About the side of a detected box, over the span of its landmarks."""


class LandmarkFile:
    """A line names a photo by the end of its path, or by its path from the file's own folder."""

    def __init__(self, path: Path) -> None:
        table = read_table(path, _EXPECTED, lambda cells: has_photo_suffix(cells[0]), columns=11)
        self._table, self._columns = table, _coordinate_columns(table)
        self._rows: dict[str, Row] = {}
        for row in table.records:
            if len(row.cells) != 11:
                raise table.error(row, f"expected {_EXPECTED}, found {len(row.cells) - 1} numbers")
            name = key = portable(row.cells[0])
            if name.startswith("../"):
                key = os.path.normpath(path.absolute().parent / name)
            if (first := self._rows.setdefault(key, row)).cells[1:] != row.cells[1:]:
                raise table.error(row, f"line {first.line} gives other landmarks for {name}")

    def landmarks_of(self, photos: Sequence[Path]) -> dict[Path, np.ndarray]:
        """The (5, 2) landmarks of each photo that the file has a line for."""
        table = self._table
        found: dict[Path, np.ndarray] = {}
        owners: dict[int, str] = {}
        for photo in photos:
            whole = portable(str(photo.absolute()))
            endings = (whole, *(whole[slash.end() :] for slash in re.finditer("/", whole)))
            if row := next(filter(None, map(self._rows.get, endings)), None):
                if owners.setdefault(row.line, whole) != whole:
                    raise table.error(row, f"it fits both {owners[row.line]} and {whole}")
                found[photo] = np.reshape([table.number(row, x) for x in self._columns], (5, 2))
        if not found:
            first = table.records[0].cells[0]
            raise InputError(
                f"{table.path} names none of these photos: it has {first}, not {photos[0]}."
            )
        _check_they_are_faces(np.array(list(found.values())), table.path)
        return found


def face_with(landmarks: np.ndarray | None, image: np.ndarray) -> Face:
    """The face that a file's landmarks describe. Its box is a square about them."""
    if landmarks is None:
        raise NoFaceError("the landmarks file has no line for it")
    centre, span = landmarks.mean(axis=0), np.ptp(landmarks, axis=0).max()
    if not (0 <= centre[0] < image.shape[1] and 0 <= centre[1] < image.shape[0]):
        raise NoFaceError("its landmarks lie outside it")
    if span < 2:
        raise NoFaceError("its landmarks are all one point; they must be in pixels")
    return Face.around(centre, np.full(2, _BOX_SPANS * span), landmarks, np.nan)


def _coordinate_columns(table: Table) -> list[int]:
    """x1 y1 x2 y2 … unless a header puts the x and y columns in another order."""
    header = [cell.lower() for cell in table.preamble[-1].cells[-10:]] if table.preamble else []
    xs, ys = (
        [n for n, name in enumerate(header, 1) if axis in re.split("[^a-z]+", name)]
        for axis in "xy"
    )
    if len(xs) == len(ys) == 5:
        return [column for pair in zip(xs, ys, strict=True) for column in pair]
    return list(range(1, 11))


def _check_they_are_faces(landmarks: np.ndarray, path: Path) -> None:
    """Columns in another order would align every face wrongly, without any other sign."""
    points = landmarks @ (1, 1j)
    eyes, mouth = points[:, 1] - points[:, 0], points[:, 4] - points[:, 3]
    down = points[:, 3:].mean(axis=1) - points[:, :2].mean(axis=1)
    # However a head is tilted, its mouth is parallel to its eyes and a quarter turn from them.
    parallel = np.abs(np.angle(mouth * eyes.conj())) < np.pi / 6
    square = np.abs(np.angle(down * eyes.conj()) - np.pi / 2) < np.pi / 4
    if np.mean(parallel & square) < 0.5:
        raise InputError(
            f"{path} does not describe faces. Give x then y for the left eye, right eye, nose, "
            "left and right mouth corner, with left as seen in the picture."
        )
