"""An aligned set: a folder of aligned faces that carries its template and Caffe's lists."""

import json
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args

from patchface.faces.alignment import Template, find_template
from patchface.files.cache import digest
from patchface.files.errors import InputError
from patchface.files.text import read_manifest, read_text, write_json
from patchface.files.writing import write_file

MANIFEST = "aligned-set.json"
FORMAT = 1
MIN_HELD_OUT = 4
"""Two folds of two people: the least that a verification test can be made of."""

_MAX_HELD_OUT = 500
_MAX_VALIDATION = 1000

Split = Literal["train", "val", "held-out"]


@dataclass(frozen=True, slots=True)
class Face:
    file: str
    """The aligned image, relative to the set."""
    person: str
    photo: str
    landmarks: list[float]
    """x and y of the five landmarks, in the aligned image."""
    checksum: int
    """The file's CRC-32."""
    split: Split = "train"

    def __post_init__(self) -> None:
        # Patches are written under this name, and Caffe's lists hold it.
        if not re.fullmatch(r"images(/\w[\w.-]*){2}", self.file):
            raise ValueError(f"{self.file!r} is not the name of an aligned face")
        if len(self.landmarks) != 10 or not math.isfinite(sum(self.landmarks)):
            raise ValueError(f"{self.file} does not have five landmarks")
        if self.split not in get_args(Split) or not isinstance(self.person, str):
            raise ValueError(f"{self.file} has no person or split")


@dataclass(frozen=True)
class AlignedSet:
    root: Path
    template: Template
    source: str
    complete: bool = False
    people: int = 0
    """Those that train. Their labels are 0 to `people` − 1."""
    images: int = 0
    validation_images: int = 0
    held_out_people: int = 0
    content: str = ""
    """A digest of its faces, their people and their splits."""
    came_aligned: bool = False
    """There are no photos to align in another way, so a net adapts to this template instead."""

    def write_manifest(self) -> None:
        fields = asdict(self) | {"template": self.template.name}
        del fields["root"]
        write_json(self.root / MANIFEST, {"format": FORMAT} | fields)

    def faces(self) -> list[Face]:
        path = self.root / "faces.jsonl"
        try:
            faces = [Face(**json.loads(line)) for line in read_text(path).splitlines()]
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(f"{path} is damaged: {error}") from None
        if content_of(faces) != self.content:
            raise InputError(f"{path} is cut short or changed. Run `patchface prepare` again.")
        return faces

    def held_out(self) -> list[Face]:
        return [face for face in self.faces() if face.split == "held-out"]

    def require(self, template: Template, user: str) -> None:
        """Refuse a set that is unfinished, or that `user` would need aligned another way."""
        if not self.complete:
            raise InputError(f"{self.root} is unfinished. Run the same `patchface prepare` again.")
        if self.template != template:
            raise InputError(
                f"{self.root} is aligned to {self.template.name}, and {user} needs "
                f"{template.name}. Start from the original photos."
            )


def read_set(root: Path) -> AlignedSet:
    if not (root / MANIFEST).is_file():
        raise InputError(f"{root} is not an aligned set. Make one with `patchface prepare`.")

    def build(fields: dict[str, Any]) -> AlignedSet:
        del fields["format"]
        template = find_template(fields.pop("template"))
        blank = AlignedSet(root, template, "")
        if odd := [name for name, x in fields.items() if type(x) is not type(getattr(blank, name))]:
            raise ValueError(f"{odd[0]} is of the wrong kind")
        return AlignedSet(root, template, **fields)

    return read_manifest(root / MANIFEST, FORMAT, build)


def enclosing_sets(photos: Sequence[Path]) -> dict[Path, AlignedSet]:
    """For each photo that lies inside an aligned set, that set."""

    @cache
    def around(folder: Path) -> AlignedSet | None:
        if (folder / MANIFEST).is_file():
            return read_set(folder)
        return around(folder.parent) if folder.parent != folder else None

    sets = {folder: around(folder.resolve()) for folder in {photo.parent for photo in photos}}
    return {photo: found for photo in photos if (found := sets[photo.parent])}


def assign_splits(faces: Sequence[Face], hold_out: int | None) -> list[Split]:
    """Hold whole people out for verification, and a few photos of the rest for Caffe's test phase.

    People are ranked by a digest of their name, so the choice is arbitrary but repeatable.
    """
    photos = Counter(face.person for face in faces)
    pairable = sorted((person for person, count in photos.items() if count > 1), key=digest)
    if hold_out is None:
        tenth = min(max(len(photos) // 10, MIN_HELD_OUT), _MAX_HELD_OUT, len(pairable) // 2)
        hold_out = tenth if tenth >= MIN_HELD_OUT else 0
    elif hold_out and not MIN_HELD_OUT <= hold_out <= len(pairable):
        raise InputError(
            f"--hold-out must be 0, or from {MIN_HELD_OUT} to the {len(pairable)} people who have "
            "two photos or more."
        )
    held_out, rest = set(pairable[:hold_out]), pairable[hold_out:]
    wanted = min(max(sum(photos[person] for person in rest) // 20, 1), _MAX_VALIDATION)
    last_face = {face.person: face for face in faces}
    validation = {last_face[p].file for p in sorted(rest, key=lambda p: -photos[p])[:wanted]}
    return [
        "held-out" if face.person in held_out else "val" if face.file in validation else "train"
        for face in faces
    ]


def split_people(faces: Sequence[Face], count: int) -> tuple[list[Face], list[Face]]:
    """The faces of all but `count` people, and the faces of those."""
    aside = set(sorted({face.person for face in faces}, key=digest)[:count])
    return [x for x in faces if x.person not in aside], [x for x in faces if x.person in aside]


def content_of(faces: Sequence[Face]) -> str:
    return digest([(face.person, face.checksum, face.split) for face in faces])


def labels_of(faces: Sequence[Face]) -> dict[str, int]:
    people = sorted({face.person for face in faces if face.split != "held-out"})
    return {person: index for index, person in enumerate(people)}


def write_lists(root: Path, faces: Sequence[Face]) -> int:
    """Write the faces' record and Caffe's two lists; return the number of labels."""
    label = labels_of(faces)
    for split in ("train", "val"):
        lines = (f"{face.file} {label[face.person]}\n" for face in faces if face.split == split)
        write_file(root / f"{split}.txt", "".join(lines))
    records = ({name: getattr(face, name) for name in face.__slots__} for face in faces)
    write_file(root / "faces.jsonl", "".join(json.dumps(record) + "\n" for record in records))
    return len(label)
