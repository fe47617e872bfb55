"""The labelled photos that `eval people` scores, with their names and groups."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from patchface.evaluation.copies import without_copies
from patchface.evaluation.pair_lists import check_found
from patchface.faces.datasets.aligned_set import is_aligned_set, read_set
from patchface.faces.datasets.listing import ListedPhoto, summarised
from patchface.faces.labelled import LabelledPhotos, list_faces
from patchface.files.errors import InputError
from patchface.files.naming import argument
from patchface.files.paths import composed
from patchface.files.tables import where_paths_start
from patchface.model.model import Model


@dataclass(frozen=True)
class Subjects:
    faces: LabelledPhotos
    names: list[str]
    groups: list[str]
    """The largest first."""
    group: np.ndarray
    """(N,): each photo's index in `groups`, or −1."""
    copies: int
    notes: list[str]


def read_subjects(
    path: Path, model: Model, images: Path | None, group_by: str | None, *, all_people: bool
) -> Subjects:
    """Without copies, and in an order that follows from the photos and their people alone."""
    listed, skipped = list_faces(path, images)
    if path.is_file():
        check_found([x.path for x in listed], path, where_paths_start())
    notes = []
    if skipped:
        notes.append(f"{len(skipped):,} files are left out: {'; '.join(summarised(skipped))}.")
    if is_aligned_set(path) and not all_people and (held_out := read_set(path).held_out()):
        people = {face.person for face in held_out}
        listed = [x for x in listed if x.person in people]
        notes.append(
            f"Only the {len(people):,} people whom the set holds out are scored. If the model saw "
            f"none of the set, pass {argument('all_people', True)}."
        )
    column = _group_column(listed, group_by, path)
    given = LabelledPhotos.listed(listed, replace(model.finder, face="main"))
    entries = dict(zip(given.photos, listed, strict=True))
    order = np.lexsort((np.array([x.face_digest for x in given.photos]), given.people))
    faces = without_copies(given[order], model.runtime.cores)
    if copies := len(listed) - len(faces.photos):
        notes.append(f"Copies of other photos are left out: {copies:,} of {len(listed):,}.")
    for photo in faces.photos:
        photo.optional = True
    listed = [entries[photo] for photo in faces.photos]
    groups, group = _numbered([x.cells.get(column, "") if column else "" for x in listed])
    if column and (blank := int((group < 0).sum())):
        notes.append(f"{blank:,} photos have no {column}, and count only among all pairs.")
    return Subjects(faces, [x.name for x in listed], groups, group, copies, notes)


def _group_column(listed: Sequence[ListedPhoto], asked: str | None, path: Path) -> str | None:
    headings = list(dict.fromkeys(heading for x in listed for heading in x.cells))
    if asked is None:
        # In a list from `cluster`, each group is one person.
        members = {(x.cells["group"], x.person) for x in listed if x.cells.get("group")}
        return "group" if len(members) > len(dict(members)) else None
    if asked.strip().lower() not in headings:
        known = f"Its columns are {', '.join(headings)}." if headings else ""
        raise InputError(
            f"{path} has no column {asked!r} with groups in it. "
            + (known or f"{argument('group_by')} needs a list headed photo, person and {asked}.")
        )
    return asked.strip().lower()


def _numbered(cells: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """Names that differ only in case, spaces or the encoding of accents are one group's."""
    keys = [" ".join(composed(x).casefold().split()) for x in cells]
    commonest = Counter(zip(keys, cells, strict=True)).most_common()
    spelling = dict(named for named, _ in reversed(commonest))
    sizes = Counter(filter(None, keys))
    number = {key: n for n, key in enumerate(sorted(sizes, key=lambda x: (-sizes[x], x)))}
    return [spelling[key] for key in number], np.array([number.get(key, -1) for key in keys])
