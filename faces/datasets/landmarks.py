"""Landmark files: a photo's path, then x and y of its eyes, nose and mouth corners."""

import os
import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from patchface.faces.datasets.folders import has_photo_suffix
from patchface.faces.face import Face, Rectangle
from patchface.faces.images import ImageError, NoFaceError, longer_side
from patchface.files.errors import InputError
from patchface.files.paths import composed, portable
from patchface.files.tables import Row, Table, read_table

_EXPECTED = "a photo and ten coordinates"
_NUMBER = re.compile(r"[-+−]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)
_BOX_SPANS = 2.3
"""About the side of a detected box, over the span of its landmarks."""
_SAMPLED, _FEWEST_TO_JUDGE = 32, 8


class LandmarkFile:
    """A line names a photo by the end of its path, or by its path from the file's own folder.

    The suffix may be left out, as in VGGFace2.
    """

    def __init__(self, path: Path) -> None:
        self._table = table = read_table(path, _EXPECTED, _is_record, columns=11)
        width = max(len(table.records[0].cells), 11)
        self._rows: dict[str, Row] = {}
        for row in table.records:
            if len(row.cells) != width:
                raise table.error(row, f"expected {_EXPECTED}, found {len(row.cells) - 1} numbers")
            name = key = portable(row.cells[0])
            if name.startswith("../"):
                key = portable(os.path.normpath(path.absolute().parent / name))
            if (first := self._rows.setdefault(composed(key), row)).cells[1:] != row.cells[1:]:
                raise table.error(row, f"line {first.line} gives other landmarks for {name}")
        self._columns = _coordinate_columns(table)

    def landmarks_of(self, photos: Sequence[Path]) -> dict[Path, np.ndarray]:
        """The (5, 2) landmarks of each photo that the file has a line for."""
        table = self._table
        found: dict[Path, np.ndarray] = {}
        owners: dict[int, str] = {}
        for photo in photos:
            whole = composed(portable(str(photo.absolute())))
            if row := self._row_of(whole) or self._row_of(posixpath.splitext(whole)[0]):
                if owners.setdefault(row.line, whole) != whole:
                    raise table.error(row, f"it fits both {owners[row.line]} and {whole}")
                found[photo] = _points(table, row, self._columns)
        if not found:
            first = table.records[0].cells[0]
            raise InputError(
                f"{table.path} names none of these photos: it has {first}, not {photos[0]}."
            )
        if not _are_faces(np.array(list(found.values()))):
            raise InputError(
                f"{table.path} does not describe faces. Give x then y for the left eye, right eye, "
                "nose, left and right mouth corner, with left as seen in the picture."
            )
        _check_same_edition(found, table.path)
        return found

    def _row_of(self, whole: str) -> Row | None:
        endings = (whole, *(whole[slash.end() :] for slash in re.finditer("/", whole)))
        return next(filter(None, map(self._rows.get, endings)), None)


def face_with(
    landmarks: np.ndarray | None, image: np.ndarray, box: Rectangle | None = None
) -> Face:
    """The face that a file's landmarks describe. Its box is a square about them.

    If a list gives a `box` too, both must mark one face.
    """
    if landmarks is None:
        raise NoFaceError("the landmarks file has no line for it")
    centre, span = landmarks.mean(axis=0), np.ptp(landmarks, axis=0).max()
    if not (0 <= centre[0] < image.shape[1] and 0 <= centre[1] < image.shape[0]):
        raise NoFaceError("its landmarks lie outside it")
    if span < 2:
        raise NoFaceError("its landmarks are all one point; they must be in pixels")
    face = Face.around(centre, np.full(2, _BOX_SPANS * span), landmarks, np.nan)
    if box and not face.overlaps(Face(box, landmarks)):
        raise NoFaceError("its landmarks are not those of the face in its box")
    return face


def has_label_then_landmarks(table: Table) -> bool:
    """Whether its lines are like those of CASIA-WebFace's casia_landmark.txt."""
    if not all(len(row.cells) == 12 and _is_record(row.cells) for row in table.records):
        return False
    # Read one column late, landmarks often still look like a face. Read one early, they do not.
    sample = table.records[:: len(table.records) // _SAMPLED + 1]
    if not all(_NUMBER.fullmatch(row.cells[1]) for row in sample):
        return True
    return not _are_faces(np.array([_points(table, row, range(1, 11)) for row in sample]))


def _is_record(cells: list[str]) -> bool:
    if has_photo_suffix(cells[0]):
        return True
    if re.search(r"\s[-\d.]+$", cells[0]):  # a name with the next cell still attached
        return False
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells[1:]) >= 5


def _points(table: Table, row: Row, columns: Sequence[int]) -> np.ndarray:
    return np.reshape([table.number(row, column) for column in columns], (5, 2))


def _coordinate_columns(table: Table) -> Sequence[int]:
    """x1 y1 x2 y2 … unless a header puts the x and y columns in another order, or among others."""
    header = table.header[1 - table.width :]  # CelebA's has no heading for the photo
    words = list(enumerate((re.split("[^a-z]+", x) for x in header), table.width - len(header)))
    xs, ys = ([n for n, x in words if axis in x and x != [axis]] for axis in "xy")
    if len(xs) == len(ys) == 5 and table.width in (11, len(table.header)):
        return [column for pair in zip(xs, ys, strict=True) for column in pair]
    if table.width > 12:
        raise table.error(
            table.records[0],
            f"expected {_EXPECTED}, found {table.width - 1} numbers; head the ten x1, y1 to x5, y5",
        )
    return range(2, 12) if has_label_then_landmarks(table) else range(1, 11)


def _are_faces(landmarks: np.ndarray) -> bool:
    """Columns in another order would align every face wrongly, without any other sign."""
    points = landmarks @ (1, 1j)
    eyes, mouth = points[:, 1] - points[:, 0], points[:, 4] - points[:, 3]
    down = points[:, 3:].mean(axis=1) - points[:, :2].mean(axis=1)
    # However a head is tilted, its mouth is parallel to its eyes and a quarter turn from them.
    parallel = np.abs(np.angle(mouth * eyes.conj())) < np.pi / 6
    square = np.abs(np.angle(down * eyes.conj()) - np.pi / 2) < np.pi / 4
    return bool(np.mean(parallel & square) >= 0.5)


def _check_same_edition(found: dict[Path, np.ndarray], path: Path) -> None:
    """CelebA has whole photos and aligned ones under the same names, and landmarks for each."""
    sides, points = [], []
    for photo in list(found)[:: len(found) // _SAMPLED + 1]:
        with suppress(ImageError):
            sides.append(longer_side(photo))
            points.append(found[photo])
    if len(sides) < _FEWEST_TO_JUDGE:
        return
    centres, span = np.mean(points, axis=1), np.ptp(points, axis=1).max(axis=1).mean()
    if np.mean(centres.max(axis=1) > sides) > 1 / 3:
        sign = "many lie outside their photos"
    elif len(set(sides)) > len(sides) / 2 and np.std(sides) > span > 5 * centres.std(axis=0).max():
        sign = "they stay in one place, in photos of many sizes"
    else:
        return
    raise InputError(
        f"The landmarks in {path} are for another edition of these photos, such as whole ones "
        f"for cropped ones: {sign}."
    )
