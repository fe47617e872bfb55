"""Lists of photos and their people, as users write them and as data sets ship them."""

import os
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from patchface.faces.datasets.folders import has_photo_suffix
from patchface.faces.datasets.landmarks import has_label_then_landmarks
from patchface.faces.face import Rectangle
from patchface.files.errors import InputError
from patchface.files.paths import portable
from patchface.files.tables import Row, Table, read_entries, read_table

_EXPECTED = "a photo and a person"
_PERSON = re.compile(r"(person|label|identity|class|subject)([ _]?(id|name))?")
_NO_PERSON = re.compile(r"split|partition|(sub)?set|fold|gender|sex|age|score|date")
_PHOTO = re.compile(r"photo|picture|file|path|image|img")
_BLANKS = {"", "NA", "N/A", "n/a", "#N/A", "NaN", "NULL", "null", "?", "-"}
"""What spreadsheets, R and databases write for a value that is missing."""
_WHOLE = r"(-?\d+)(?:[.,]0+)?"
"""A spreadsheet's 7.0 is person 7."""
_LARGEST_BOX = 1e6
BOX_COLUMNS = ("x", "y", "width", "height")


class Entry(NamedTuple):
    row: Row
    photo: str
    person: str
    """Empty only beside a box: a face that nobody has named."""
    box: Rectangle | None = None


def read_photo_list(path: Path) -> tuple[Table, Iterator[Entry]]:
    if _has_photos_alone(path):
        expected = "a photo alone, like the first"
        table = read_table(path, expected, lambda x: len(x) == 1 and has_photo_suffix(x[0]))
        return table, _by_folder(table)
    table = read_table(path, _EXPECTED, _is_record, columns=2)
    table.check_titles(
        lambda cells: any(map(has_photo_suffix, cells)), f"{_EXPECTED}, found only a photo"
    )
    return table, _by_column(table)


def as_listed(photo: Path, folder: Path) -> str:
    """How a list in this folder must name a photo.

    A relative path stays relative, so that a project can be moved along with its lists.
    """
    whole = photo.absolute()
    if ".." in whole.parts:  # a list's reader would not follow a link before going up
        whole = whole.parent.resolve() / whole.name
    if photo.is_absolute() or (folder.is_absolute() and not whole.is_relative_to(folder)):
        return whole.as_posix()
    name = Path(os.path.relpath(whole, folder.resolve())).as_posix()
    return f"./{name}" if name[0] in " #" else name


def _is_record(cells: list[str]) -> bool:
    return len(cells) > 1 and any(map(has_photo_suffix, cells))


def _has_photos_alone(path: Path) -> bool:
    """As VGGFace2's train_list.txt has. Under a heading for the person, that is a blank cell."""
    for _, readings in read_entries(path):
        cells = [cell for reading in readings for cell in reading]
        if any(map(has_photo_suffix, cells)):
            return len(cells) == len(readings) and "/" in portable(cells[0])
        if any(_PERSON.fullmatch(cell.lower()) for cell in cells):
            return False
    return False


def _by_folder(table: Table) -> Iterator[Entry]:
    above, people = None, set()
    for row in table.records:
        photo = portable(row.cells[0])
        parent, person = posixpath.split(posixpath.dirname(photo))
        above = parent if above is None else above
        if parent != above or person in ("", ".."):
            raise table.error(
                row, f"it names no person, and {photo} is not in a folder beside the others"
            )
        people.add(person)
        yield Entry(row, photo, person)
    if len(people) < 2:
        raise InputError(f"{table.path} names no people, and all its photos are in one folder.")


def _by_column(table: Table) -> Iterator[Entry]:
    """The columns are found once, so that a blank cell cannot make another stand in for it."""
    first = table.records[0]
    photo_at = next(n for n, cell in enumerate(first.cells) if has_photo_suffix(cell))
    person_at, is_headed = _person_column(table, photo_at)
    has_boxes, unnamed = _has_boxes(table), _BLANKS | _numbers_among_names(table, person_at)
    for row in table.records:
        if is_headed:
            table.check_width(row, len(table.header))
        photo, person = (row.cells[n] if n < len(row.cells) else "" for n in (photo_at, person_at))
        if not has_photo_suffix(photo):
            raise table.error(row, f"expected {_EXPECTED}, in the order of line {first.line}")
        box = _box(table, row) if has_boxes else None
        if person in unnamed and not box:
            raise table.error(row, f"the person is blank for {photo}. Name one, or drop the line")
        person = "" if person in unnamed else re.sub(f"^{_WHOLE}$", r"\1", person)
        yield Entry(row, portable(photo), person, box)


def _has_boxes(table: Table) -> bool:
    return set(BOX_COLUMNS) <= set(table.header)


def _box(table: Table, row: Row) -> Rectangle | None:
    columns = [table.header.index(name) for name in BOX_COLUMNS]
    row = Row(row.line, row.cells + [""] * (len(table.header) - len(row.cells)))
    if all(row.cells[column] in _BLANKS for column in columns):
        return None
    x, y, width, height = (table.number(row, column) for column in columns)
    if not (min(width, height) >= 1 and max(abs(x), abs(y), width, height) < _LARGEST_BOX):
        raise table.error(row, "a box is x, y, width and height in pixels, and this is none")
    return x, y, width, height


def _numbers_among_names(table: Table, column: int) -> set[str]:
    """Of the groups that `cluster` numbered, those that are left once others have been named."""
    is_renamed = table.header[:-1] == ["photo", *BOX_COLUMNS]
    if not (is_renamed or (table.header[column : column + 1] == ["group"] and _has_boxes(table))):
        return set()
    numbers, names = _numbers_and_names(table, column)
    return numbers if names else set()


def _numbers_and_names(table: Table, column: int) -> tuple[set[str], set[str]]:
    cells = {cell for row in table.records for cell in row.cells[column : column + 1]} - _BLANKS
    numbers = {cell for cell in cells if re.fullmatch(_WHOLE, cell)}
    return numbers, cells - numbers


def _person_column(table: Table, photo_at: int) -> tuple[int, bool]:
    """Its index, and whether the header gives it."""
    filled: dict[int, Row] = {}
    for row in table.records:
        for column, cell in enumerate(row.cells):
            if cell and column != photo_at:
                filled.setdefault(column, row)
    header = dict(enumerate(table.header))
    is_header = _PHOTO.search(header.pop(photo_at, ""))  # and not a title with such words in it
    named = [n for n, x in header.items() if _PERSON.fullmatch(x) and (is_header or n in filled)]
    if len(named := [n for n in named if header[n] == "person"] or named) == 1:
        return named[0], True
    if not named and _has_boxes(table):
        if "name" in table.header:
            return table.header.index("name"), True
        if "group" in table.header:
            group, *box = map(table.header.index, ("group", *BOX_COLUMNS))
            # Beside groups that are still numbered, another column may hold their names.
            if filled.keys() <= {group, *box} or _numbers_and_names(table, group)[1]:
                return group, True
    if not photo_at and not is_header and has_label_then_landmarks(table):
        return 1, False
    column, row = [*filled.items()][-1] if filled else (photo_at, table.records[0])
    if len(filled) != 1 or (is_header and _NO_PERSON.fullmatch(header.get(column, ""))):
        raise table.error(row, f"expected {_EXPECTED}, found {row.cells}; head one column 'person'")
    return column, False
