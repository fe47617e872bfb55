"""Who is in which photo: from a folder per person, a list, or a RecordIO file."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from patchface.faces.datasets import recordio
from patchface.faces.datasets.folders import (
    UNREAD_FORMAT,
    files_below,
    has_unread_format,
    is_photo,
)
from patchface.faces.datasets.photo_list import read_photo_list
from patchface.faces.face import Rectangle
from patchface.files.errors import InputError
from patchface.files.naming import argument
from patchface.files.paths import composed, located

_SPLIT = re.compile(r"(?i)(?<![a-z])(train|test)(ing|set)?(?![a-z])")
_PERHAPS_SPLIT = re.compile(r"(?i)(val|valid|validation|dev|eval|gallery|probe|query)\d*")
"""Val and Dev are names too."""
_MOST_SPLITS = 3
_NO_CELLS: Mapping[str, str] = {}


@dataclass(frozen=True, slots=True)
class ListedPhoto:
    path: Path
    name: str
    """As the user knows it: its path within the folder, or as written in the list."""
    person: str
    offset: int | None = None
    """Where it is within `path`, if that is a RecordIO file."""
    box: Rectangle | None = None
    """Which face of the photo is meant."""
    cells: Mapping[str, str] = field(default_factory=lambda: _NO_CELLS, compare=False)
    """Its row by headings in lower case, if the list has more columns than two."""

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


def list_photos(
    source: Path,
    *,
    images: Path | None = None,
    unlabelled: bool = False,
    expected: Collection[str] = (),
) -> tuple[list[ListedPhoto], list[Skipped]]:
    """If `unlabelled`, every photo in a folder counts, wherever it lies, as one person's.

    A list's paths start from `images`, if that is given.
    Those of the `expected` names that lie behind a dead link or a closed folder are listed too.
    """
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    records = recordio.find_records(source)
    if images and (records or source.is_dir()):
        raise InputError(
            f"{argument('images')} says where a list's photos are. {source} is no list."
        )
    if records:
        found = enumerate(recordio.list_records(records), 1)
        return [ListedPhoto(records, f"{n:07}", str(label), at) for n, (at, label) in found], []
    if unlabelled and not source.is_dir():
        raise InputError(f"{argument('unlabelled')} takes a folder of photos.")
    if source.is_dir():
        photos, skipped = _from_folders(source, unlabelled, expected)
    else:
        photos, skipped = _from_list(source, images)
    return _spelt_alike(photos), skipped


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
        raise _not_people(splits, root)


def _not_people(splits: list[str], source: Path) -> InputError:
    return InputError(
        f"{' and '.join(splits)} in {source} are not people. Give a folder per person, or a list "
        "of photos and people."
    )


def _with_unreachable(root: Path, files: list[Path], expected: Collection[str]) -> list[Path]:
    closed = {x for x in files if not is_photo(x) and not (root / x).is_file()}
    hidden = [x for x in map(Path, expected) if not closed.isdisjoint(x.parents)] if closed else []
    if not hidden:
        return files
    reached = set(files).difference(*(x.parents for x in hidden))
    return sorted([*reached, *hidden], key=lambda x: (x.parent.parts, x.name))


def _from_list(path: Path, images: Path | None) -> tuple[list[ListedPhoto], list[Skipped]]:
    table, entries = read_photo_list(path)
    folder = table.folder(images)
    photos: dict[tuple[str, Rectangle | None], ListedPhoto] = {}
    skipped = []
    for row, name, person, box in entries:
        if has_unread_format(name):
            skipped.append(Skipped(name, UNREAD_FORMAT))
        elif not person:
            skipped.append(Skipped(name, "the list has no name for a face in it"))
        elif not (first := photos.get(key := (composed(name), box))):
            cells = dict(zip(table.header, row.cells, strict=False)) if table.width > 2 else None
            photos[key] = ListedPhoto(
                located(folder, name), name, person, box=box, cells=cells or _NO_CELLS
            )
        elif composed(first.person) == composed(person):
            skipped.append(Skipped(name, f"line {row.line} lists it again"))
        else:
            raise table.error(row, f"{name} is listed for {first.person} and for {person}")
    if not photos:
        raise InputError(f"{path} lists only photos such as {next(summarised(skipped[:1]))}.")
    people = {photo.person for photo in photos.values()}
    splits = sorted(filter(_SPLIT.fullmatch, people))
    if splits and all(map(_PERHAPS_SPLIT.fullmatch, people.difference(splits))):
        raise _not_people(sorted(people), path)
    return list(photos.values()), skipped


def _spelt_alike(photos: list[ListedPhoto]) -> list[ListedPhoto]:
    """Names that differ only in how their accents and spaces are encoded are one person's.

    The first spelling stays, since a set's files and splits follow from it.
    """
    first: dict[str, str] = {}
    for index, photo in enumerate(photos):
        key = composed(photo.person).replace("\xa0", " ")
        if (person := first.setdefault(key, photo.person)) != photo.person:
            photos[index] = replace(photo, person=person)
    return photos
