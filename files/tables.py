"""The one reader for the tables that users supply, and the writer for those they get back."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from patchface.files.errors import InputError
from patchface.files.naming import argument
from patchface.files.paths import located, portable
from patchface.files.text import read_text
from patchface.files.writing import write_file

_SEPARATORS = "\t;,| "
_MOST_COLUMNS = 64
_FORMULA = ("=", "+", "-", "@", "\t", "\r")
_TRUTH = {"true": 1, "yes": 1, "false": 0, "no": 0}
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+(e[-+]?\d+)?", re.IGNORECASE)
_PERHAPS_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_FOLDER = re.compile(r'\s*"?#\s*folder\s*:[\s"]*(.*?)[\s",;|]*', re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Table:
    path: Path
    preamble: list[Row]
    """Whatever stands above the first record: a title, a header, a count."""
    records: list[Row]
    comments: list[Row]
    """Lines above the first record that start with #."""
    named_folder: str = ""
    """What one of them says after `# folder:`."""

    def folder(self, given: Path | None = None) -> Path:
        """Where its paths start: where the caller says, where it says, or else beside it."""
        return given or located(self.path.parent, portable(self.named_folder))

    @cached_property
    def width(self) -> int:
        return max(len(row.cells) for row in self.records)

    @cached_property
    def header(self) -> list[str]:
        """The line above the records, in lower case. A comment counts if it has their width."""
        rows = [(row.line, row.cells) for row in self.preamble]
        for row in self.comments:
            cells = [cell.lstrip("# ") for cell in row.cells if cell != "#"]
            is_last_header = rows and len(max(rows)[1]) == self.width
            if len(cells) == self.width and not is_last_header:
                rows.append((row.line, cells))
        return [cell.lower() for cell in max(rows)[1]] if rows else []

    @cached_property
    def headers(self) -> list[list[str]]:
        """`header`, and then the lines above it, since it may be only a row of units."""
        return [self.header, *([x.lower() for x in row.cells] for row in self.preamble[::-1])]

    def check_titles(self, is_damaged: Callable[[list[str]], object], expected: str) -> None:
        """A first record with a blank or mistyped cell must not be passed over as a title."""
        for row in self.preamble:
            if is_damaged(row.cells):
                raise self.error(row, f"expected {expected}")

    def check_width(self, row: Row, columns: int) -> None:
        """A cell too many moves the others along, as a comma in a name does."""
        if len(row.cells) > columns:
            raise self.error(row, f"it has {len(row.cells)} cells under {columns} columns")

    def error(self, row: Row, cause: str) -> InputError:
        return InputError(f"{self.path}, line {row.line}: {cause}.")

    def number(self, row: Row, column: int) -> float:
        cell = text = row.cells[column].replace("−", "-")
        if not cell:
            raise self.error(row, "a cell is blank, where a number must be")
        if _DECIMAL_COMMA.fullmatch(cell):
            if not self._has_decimal_commas:
                raise self.error(row, f"{cell!r} could be a decimal or thousands; use a point")
            text = cell.replace(",", ".")
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(row, f"{cell!r} is not a number")
        return value

    def integer(self, row: Row, column: int) -> int:
        value = self.number(row, column)
        if not value.is_integer() or abs(value) > 2**53:
            raise self.error(row, f"{row.cells[column]!r} is not a whole number")
        return int(value)

    def truth(self, row: Row, column: int) -> bool:
        word = row.cells[column].lower()
        value = _TRUTH[word] if word in _TRUTH else self.integer(row, column)
        if value not in (0, 1):
            raise self.error(row, f"same must be 0 or 1, not {word}")
        return bool(value)

    @cached_property
    def _has_decimal_commas(self) -> bool:
        return any(
            _DECIMAL_COMMA.fullmatch(cell) and not _PERHAPS_THOUSANDS.fullmatch(cell)
            for row in self.records
            for cell in row.cells
        )


def where_paths_start() -> str:
    return (
        "Paths start from the list's own folder, unless it names another in a first line "
        f"`# folder: DIR`, or you do with {argument('images')}."
    )


def read_table(
    path: Path, expected: str, is_record: Callable[[list[str]], bool], columns: int = 0
) -> Table:
    """Read rows separated by tabs, semicolons, commas, bars or spaces.

    Each line is split by the first separator that makes it a record. `is_record` should be
    lenient, since lines above the first record are taken for a title; below it, a line that is no
    record is an error, which says what was `expected`. With `columns`, spaces separate at least
    that many cells from the right, so that the first can be a name with spaces in it.
    """
    table = Table(path, [], [], [])
    above: list[tuple[int, str]] = []
    for number, line in _filled_lines(path):
        if not table.records and (named := _FOLDER.fullmatch(line)):
            table = replace(table, named_folder=named[1])
            continue
        for separator, cells in _readings(line, columns):
            if cells and is_record(cells):
                for n, text in above:
                    rows = table.comments if _is_comment(text) else table.preamble
                    rows.append(Row(n, _split(text, separator, 0)))
                above.clear()
                table.records.append(Row(number, cells))
                break
        else:
            if not table.records:
                above.append((number, line))
            elif not _is_comment(line):
                raise table.error(Row(number, []), f"expected {expected}, found {line[:80]!r}")
    if not table.records:
        raise InputError(f"{path} has no line with {expected}.")
    return table


def read_entries(path: Path) -> Iterator[tuple[int, list[list[str]]]]:
    """For a file whose kind of record is not known: each line under every separator, the space
    last. Comments are left out."""
    for number, line in _filled_lines(path):
        if not re.match(r'\s*"?#(\s|$)', line):  # #recycle or #7 may be a name
            yield number, [_split(line, separator, 0) for separator in _SEPARATORS]


def _readings(line: str, columns: int) -> Iterator[tuple[str, list[str]]]:
    for separator in _SEPARATORS:
        if separator == "\t" or separator in line:
            yield separator, _split(line, separator, columns)
    if columns:
        for more in range(columns + 1, min(len(line.split()), _MOST_COLUMNS) + 1):
            yield " ", _split(line, " ", more)


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


def _filled_lines(path: Path) -> Iterator[tuple[int, str]]:
    lines = enumerate(read_text(path).split("\n"), 1)
    return ((number, line) for number, line in lines if line.strip(_SEPARATORS + '"\xa0'))


def _split(line: str, separator: str, columns: int) -> list[str]:
    if separator == " ":
        cells = [cell.strip('"') for cell in line.strip().rsplit(None, columns - 1)]
    else:
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error:
            return []
    cells = [cell.strip() for cell in cells]
    if "'" in line:  # as `write_csv` marks text
        cells = [x[1:] if x[:1] == "'" and x[1:].startswith(_FORMULA) else x for x in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV in which no text can be taken for a formula by a spreadsheet."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    writer.writerows([_as_text(cell) for cell in row] for row in rows)
    write_file(path, text.getvalue().encode(errors="backslashreplace"))


def _as_text(cell: object) -> object:
    is_formula = isinstance(cell, str) and cell.startswith(_FORMULA)
    return f"'{cell}" if is_formula else cell
