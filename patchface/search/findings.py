"""What an audit finds, and the faces that show it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from patchface.faces.datasets.listing import ListedPhoto
from patchface.faces.reader import Photo

Kind = Literal["overlap", "wrong-label", "duplicate-person", "duplicate-photo", "unusable"]


@dataclass(frozen=True, slots=True)
class Finding:
    kind: Kind
    photo: Path
    """For a finding about a person, the first of their photos."""
    person: str
    other: str
    """The person whom it matches, if any; the photo that it copies; or why it cannot be used."""
    score: float | None


@dataclass(frozen=True, slots=True)
class Faces:
    listed: Sequence[ListedPhoto] = ()
    photos: Sequence[Photo] = ()


@dataclass(frozen=True, slots=True)
class Case:
    finding: Finding
    doubted: Faces
    """A clean set leaves these out."""
    like: Faces = Faces()
    """Those that they match."""
    unlike: Faces = Faces()
    """For a wrong label, those that rightly have it."""
