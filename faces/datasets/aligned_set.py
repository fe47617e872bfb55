"""An aligned set: a folder of aligned faces that carries its template and Caffe's lists."""

import json
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from patchface.faces.alignment import Template, find_template
from patchface.files import StrPath
from patchface.files.cache import digest
from patchface.files.errors import InputError
from patchface.files.naming import argument, command
from patchface.files.text import read_manifest, read_text, write_json
from patchface.files.writing import write_file

MANIFEST = "aligned-set.json"
LISTS = ("train.txt", "val.txt", "faces.jsonl")
FORMAT = 1
MIN_HELD_OUT = 4
"""Two folds of two people: the least that a verification test can be made of."""

_MAX_HELD_OUT = 500
_MAX_VALIDATION = 1000

Split = Literal["train", "val", "held-out"]


def is_face_file(name: str) -> bool:
    """Files are written and deleted under this name, and Caffe's lists hold it."""
    return bool(re.fullmatch(r"images(/\w[\w.-]*){2}", name))


@dataclass(frozen=True, slots=True)
class StoredFace:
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
        if not is_face_file(self.file):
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
    """Where its photos were when it was last prepared."""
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

    @property
    def image_bytes(self) -> int:
        """Of the faces that train, judged by one."""
        return self.images * next((x.stat().st_size for x in self.root.glob("images/*/*")), 0)

    def write_manifest(self) -> None:
        fields = asdict(self) | {"template": self.template.name}
        del fields["root"]
        write_json(self.root / MANIFEST, {"format": FORMAT} | fields)

    def faces(self) -> list[StoredFace]:
        faces = read_faces(self.root)
        if content_of(faces) != self.content:
            path = self.root / "faces.jsonl"
            raise InputError(f"{path} is cut short or changed. Run {command('prepare')} again.")
        return faces

    def held_out(self) -> list[StoredFace]:
        return [face for face in self.faces() if face.split == "held-out"]

    def landmarks_of(self, image: Path) -> np.ndarray | None:
        found = _landmarks_in(self).get(image.resolve())
        return None if found is None else np.reshape(found, (5, 2))

    def require(self, template: Template, user: str) -> None:
        """Refuse a set that is unfinished, or that `user` would need aligned another way."""
        if not self.complete:
            raise InputError(f"{self.root} is unfinished. Run the same {command('prepare')} again.")
        if self.template != template:
            raise InputError(
                f"{self.root} is aligned to {self.template.name}, and {user} needs "
                f"{template.name}. Start from the original photos."
            )


@lru_cache(maxsize=2)
def _landmarks_in(faces: AlignedSet) -> dict[Path, list[float]]:
    return {faces.root / face.file: face.landmarks for face in faces.faces()}


def is_aligned_set(folder: StrPath) -> bool:
    return Path(folder, MANIFEST).is_file()


def read_set(root: Path) -> AlignedSet:
    if not is_aligned_set(root):
        raise InputError(f"{root} is not an aligned set. Make one with {command('prepare')}.")

    def build(fields: dict[str, Any]) -> AlignedSet:
        del fields["format"]
        template = find_template(fields.pop("template"))
        blank = AlignedSet(root, template, "")
        if odd := [name for name, x in fields.items() if type(x) is not type(getattr(blank, name))]:
            raise ValueError(f"{odd[0]} is of the wrong kind")
        return AlignedSet(root, template, **fields)

    return read_manifest(root / MANIFEST, FORMAT, build)


def read_faces(root: Path) -> list[StoredFace]:
    path = root / "faces.jsonl"
    try:
        return [StoredFace(**json.loads(line)) for line in read_text(path).splitlines()]
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}") from None


def enclosing_sets(photos: Sequence[Path]) -> dict[Path, AlignedSet]:
    """For each photo that lies inside an aligned set, that set."""

    @cache
    def around(folder: Path) -> AlignedSet | None:
        if is_aligned_set(folder):
            return read_set(folder)
        return around(folder.parent) if folder.parent != folder else None

    folders = [photo.parent for photo in photos]
    sets = {folder: around(folder.resolve()) for folder in set(folders)}
    return {x: found for x, folder in zip(photos, folders, strict=True) if (found := sets[folder])}


def with_splits(
    blank: AlignedSet, faces: Sequence[StoredFace], hold_out: int | set[str] | None
) -> tuple[AlignedSet, list[StoredFace]]:
    """The finished set of these faces, and the faces with their splits."""
    splits = _splits(faces, hold_out)
    faces = [replace(face, split=split) for face, split in zip(faces, splits, strict=True)]
    finished = replace(
        blank,
        complete=True,
        people=len(labels_of(faces)),
        images=splits.count("train"),
        validation_images=splits.count("val"),
        held_out_people=len({face.person for face in faces if face.split == "held-out"}),
        content=content_of(faces),
    )
    return finished, faces


def _splits(faces: Sequence[StoredFace], hold_out: int | set[str] | None) -> list[Split]:
    """Hold whole people out for verification, and a few photos of the rest for Caffe's test phase.

    Unless they are named, people are ranked by a digest, so the choice is arbitrary but repeatable.
    """
    photos = Counter(face.person for face in faces)
    pairable = sorted((person for person, count in photos.items() if count > 1), key=digest)
    if hold_out is None:
        tenth = min(max(len(photos) // 10, MIN_HELD_OUT), _MAX_HELD_OUT, len(pairable) // 2)
        hold_out = tenth if tenth >= MIN_HELD_OUT else 0
    if isinstance(hold_out, set):
        held_out = hold_out
    else:
        check_hold_out(hold_out, photos)
        held_out = set(pairable[:hold_out])
    rest = [person for person in pairable if person not in held_out]
    wanted = min(max(sum(photos[person] for person in rest) // 20, 1), _MAX_VALIDATION)
    last_face = {face.person: face for face in faces}
    validation = {last_face[p].file for p in sorted(rest, key=lambda p: -photos[p])[:wanted]}
    return [
        "held-out" if face.person in held_out else "val" if face.file in validation else "train"
        for face in faces
    ]


def check_hold_out(hold_out: int | None, photos: Counter[str]) -> None:
    """`photos` counts each person's."""
    pairable = sum(count > 1 for count in photos.values())
    if hold_out and not MIN_HELD_OUT <= hold_out <= pairable:
        raise InputError(
            f"{argument('hold_out')} must be 0, or from {MIN_HELD_OUT} to the {pairable} people "
            "who have two photos or more."
        )


def split_people(
    faces: Sequence[StoredFace], count: int
) -> tuple[list[StoredFace], list[StoredFace]]:
    """The faces of all but `count` people, and the faces of those."""
    aside = set(sorted({face.person for face in faces}, key=digest)[:count])
    return [x for x in faces if x.person not in aside], [x for x in faces if x.person in aside]


def content_of(faces: Sequence[StoredFace]) -> str:
    return digest([(face.person, face.checksum, face.split) for face in faces])


def labels_of(faces: Sequence[StoredFace]) -> dict[str, int]:
    people = sorted({face.person for face in faces if face.split != "held-out"})
    return {person: index for index, person in enumerate(people)}


def write_lists(root: Path, faces: Sequence[StoredFace]) -> None:
    """Write the faces' record and Caffe's two lists."""
    label = labels_of(faces)
    for split in ("train", "val"):
        lines = (f"{face.file} {label[face.person]}\n" for face in faces if face.split == split)
        write_file(root / f"{split}.txt", "".join(lines))
    records = ({name: getattr(face, name) for name in face.__slots__} for face in faces)
    write_file(root / "faces.jsonl", "".join(json.dumps(record) + "\n" for record in records))
