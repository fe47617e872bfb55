"""Who is in which photo: from a folder per person, a list, or a RecordIO file."""

import logging
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from patchface.faces.datasets import recordio
from patchface.faces.datasets.folders import (
    UNREAD_FORMAT,
    files_below,
    has_photo_suffix,
    has_unread_format,
    is_photo,
)
from patchface.files.errors import InputError
from patchface.files.naming import argument
from patchface.files.tables import read_entries, read_table

log = logging.getLogger(__name__)

_PERSON_COLUMNS = {"person", "label", "identity", "class", "subject"}
_SPLIT = re.compile(r"(?i)(?<![a-z])(train|test)(ing|set)?(?![a-z])")
_PERHAPS_SPLIT = re.compile(r"(?i)(val|valid|validation|dev|eval|gallery|probe|query)\d*")
"""Val and Dev are names too."""
_MOST_SPLITS = 3


@dataclass(frozen=True, slots=True)
class ListedPhoto:
    path: Path
    name: str
    """As the user knows it: its path within the folder, or as written in the list."""
    person: str
    offset: int | None = None
    """Where it is within `path`, if that is a RecordIO file."""

    def content(self) -> bytes:
        if self.offset is None:
            return self.path.read_bytes()
        return recordio.image_at(self.path, self.offset)


@dataclass(frozen=True, slots=True)
class Skipped:
    name: str
    reason: str


def summarised(skipped: list[Skipped]) -> Iterator[str]:
    """A line for each of the commonest reasons."""
    for reason, count in Counter(x.reason for x in skipped).most_common(5):
        example = next(x.name for x in skipped if x.reason == reason)
        others = f" and {count - 1} more" if count > 1 else ""
        yield f"{example}{others}: {reason}"


def portable(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/"))


def list_photos(
    source: Path, *, unlabelled: bool = False, expected: Collection[str] = ()
) -> tuple[list[ListedPhoto], list[Skipped]]:
    """If `unlabelled`, every photo in a folder counts, wherever it lies, as one person's.

    Those of the `expected` names that lie behind a dead link or a closed folder are listed too.
    """
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    if records := recordio.find_records(source):
        found = enumerate(recordio.list_records(records), 1)
        return [ListedPhoto(records, f"{n:07}", str(label), at) for n, (at, label) in found], []
    if unlabelled and not source.is_dir():
        raise InputError(f"{argument('unlabelled')} takes a folder of photos.")
    return _from_folders(source, unlabelled, expected) if source.is_dir() else _from_list(source)


def is_flat(source: Path) -> bool:
    """Whether it is a folder of photos that says nothing of their people."""
    photos = filter(is_photo, files_below(source)) if source.is_dir() else ()
    return {len(file.parts) for file in photos} == {1}


def _from_folders(
    root: Path, unlabelled: bool, expected: Collection[str]
) -> tuple[list[ListedPhoto], list[Skipped]]:
    photos, skipped = [], []
    for file in _with_unreachable(root, files_below(root), expected):
        if not is_photo(file):
            skipped.append(Skipped(file.as_posix(), "it is hidden, or not named as a photo"))
        elif has_unread_format(file.name):
            skipped.append(Skipped(file.as_posix(), UNREAD_FORMAT))
        elif unlabelled:
            photos.append(ListedPhoto(root / file, file.as_posix(), "unlabelled"))
        elif len(file.parts) == 1:
            skipped.append(Skipped(file.as_posix(), "it is in no person's folder"))
        else:
            photos.append(ListedPhoto(root / file, file.as_posix(), file.parts[0]))
    if not photos:
        raise InputError(
            f"{root} has no folder with photos that can be read. Give a folder per person, or a "
            "list of photos and people."
        )
    if not unlabelled:
        _check_they_are_people(root, photos)
    return photos, skipped


def _check_they_are_people(root: Path, photos: list[ListedPhoto]) -> None:
    """Splits are not merged, since people who were kept for a test would then be trained on."""
    inside: dict[str, set[str]] = defaultdict(set)
    for photo in photos:
        inside[photo.person].add(posixpath.dirname(photo.name))
    splits = sorted(filter(_SPLIT.search, inside), key=lambda x: "train" not in x.lower())
    hold_folders = [name for name, folders in inside.items() if folders - {name}]
    # So few people would be of no use, whatever they are called.
    is_shaped_so = len(inside) <= _MOST_SPLITS and all(len(x) > 1 for x in inside.values())
    suspects = [name for name in splits if name in hold_folders]
    if suspects or is_shaped_so:
        name = (suspects or hold_folders)[0]
        raise InputError(
            f"The people's folders seem to be one down, in {root / name}. Name that folder, or "
            "give a list of photos and people."
        )
    splits += filter(_PERHAPS_SPLIT.fullmatch, inside)
    if len(splits) == len(inside) > 1:
        raise InputError(
            f"{' and '.join(splits)} in {root} are not people. Give a folder per person, or a list "
            "of photos and people."
        )


def _with_unreachable(root: Path, files: list[Path], expected: Collection[str]) -> list[Path]:
    closed = {x for x in files if not is_photo(x) and not (root / x).is_file()}
    hidden = [x for x in map(Path, expected) if not closed.isdisjoint(x.parents)] if closed else []
    if not hidden:
        return files
    reached = set(files).difference(*(x.parents for x in hidden))
    return sorted([*reached, *hidden], key=lambda x: (x.parent.parts, x.name))


def _from_list(path: Path) -> tuple[list[ListedPhoto], list[Skipped]]:
    expected = "a photo and a person"
    table = read_table(
        path,
        expected,
        lambda cells: len(cells) > 1 and any(map(has_photo_suffix, cells)),
        columns=2,
    )
    for row in table.preamble:
        if any(map(has_photo_suffix, row.cells)):
            raise table.error(row, f"expected {expected}, found only a photo")
    header = [cell.lower() for cell in table.preamble[-1].cells] if table.preamble else []
    named = [column for column, title in enumerate(header) if title in _PERSON_COLUMNS]
    photos: dict[str, ListedPhoto] = {}
    skipped = []
    for row in table.records:
        at = next(column for column, cell in enumerate(row.cells) if has_photo_suffix(cell))
        others = [column for column, cell in enumerate(row.cells) if cell and column != at]
        if len(others) > 1 and len(named) == 1:
            others = [column for column in others if column in named]
        if len(others) != 1:
            hint = "; head one column 'person'" if others else ""
            raise table.error(row, f"expected {expected}, found {row.cells}{hint}")
        name, person = portable(row.cells[at]), row.cells[others[0]]
        person = re.sub(r"^(-?\d+)[.,]0+$", r"\1", person)  # a spreadsheet's 7.0 is person 7
        if has_unread_format(name):
            skipped.append(Skipped(name, UNREAD_FORMAT))
        elif name not in photos:
            photos[name] = ListedPhoto(path.parent / name, name, person)
        elif photos[name].person == person:
            skipped.append(Skipped(name, f"line {row.line} lists it again"))
        else:
            raise table.error(row, f"{name} is listed for {photos[name].person} and for {person}")
    return list(photos.values()), skipped


def people_named_in(path: Path, people: set[str], *, exactly: bool = False) -> set[str]:
    """Those of `people` whom a file names, one a line. Leading zeros matter only if `exactly`."""

    def key(person: str) -> str:
        return person.lstrip("0") if person.isdecimal() and not exactly else person.casefold()

    known: dict[str, list[str]] = defaultdict(list)
    for person in people:
        known[key(person)].append(person)
    named, strangers = set(), []
    for line, readings in read_entries(path):
        matches = ([x for cell in cells for x in known.get(key(cell), ())] for cells in readings)
        if len(found := next(filter(None, matches), [])) > 1 and len(set(map(key, found))) > 1:
            raise InputError(
                f"{path}, line {line}: it names {' and '.join(found)}. Give one a line."
            )
        named.update(found)
        strangers += [] if found else [line]
    if not named:
        raise InputError(f"{path} names none of these people, such as {min(people)}.")
    if strangers:
        log.warning(
            "%s: %d lines name nobody here, the first being line %d.",
            path,
            len(strangers),
            strangers[0],
        )
    return named
