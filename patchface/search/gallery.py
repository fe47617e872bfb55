"""An open gallery: its file, with the model that made it."""

import os
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self, Unpack

import numpy as np

from patchface.faces.detection import Choice
from patchface.faces.face import Face
from patchface.faces.reader import FaceOptions, Image
from patchface.files import StrPath
from patchface.files.errors import InputError
from patchface.files.naming import argument
from patchface.files.paths import composed
from patchface.inference.network import MANIFEST
from patchface.inference.runtime import PRECISIONS, Runtime
from patchface.model import published
from patchface.model.loading import load
from patchface.model.model import Model
from patchface.search import gallery_file
from patchface.search.gallery_file import Enrolled, Origin, Snapshot
from patchface.search.index import Index
from patchface.search.matching import Matcher

STRANGERS = 0.01

_PROBES = 1024
"""Searched at a time, while writers wait."""


@dataclass(frozen=True)
class Match:
    """True in an `if` only if it has a name."""

    person: str | None
    score: float
    """With the nearest enrolled face, or NaN if there is none."""
    threshold: float
    face: Face | None = None

    def __bool__(self) -> bool:
        return self.person is not None


class Gallery:
    """Safe to call from several threads. Each search sees what any process has added or removed."""

    def __init__(self, path: Path, model: Model, strangers: float) -> None:
        self.path, self.model, self._strangers = path, model, strangers
        self._matcher, self._origin = Matcher(model), _origin_of(model, path)
        self._index: Index | None = None
        self._loading = threading.Lock()

    def identify(self, image: Image) -> list[Match]:
        """For every face in the picture, the most prominent first."""
        faces, embeddings = self.model.embed_every_face(image)
        matches = self.search(embeddings) if faces else []
        return [replace(match, face=face) for match, face in zip(matches, faces, strict=True)]

    def search(self, embeddings: np.ndarray) -> list[Match]:
        """For each row of the model's `embed`."""
        probes, matches = self.model.checked(embeddings), list[Match]()
        for start in range(0, len(probes), _PROBES):
            with gallery_file.reading(self.path) as snapshot:
                index = self._index_of(snapshot)
                people, scores = index.best(snapshot, probes[start : start + _PROBES])
            matches += map(
                Match, people, scores.tolist(), [index.threshold] * len(people), strict=True
            )
        return matches

    def add(
        self,
        people: str | Sequence[str],
        embeddings: np.ndarray,
        photo_digests: Sequence[bytes] | None = None,
    ) -> np.ndarray:
        """Enrol rows of the model's `embed`, under one name or a name each.

        Return which were good enough. A face whose digest the gallery has is not added again.
        """
        rows = self.model.checked(embeddings)
        is_one = isinstance(people, str) or not isinstance(people, Iterable)
        names = [people] * len(rows) if is_one else list(people)
        if len(names) != len(rows):
            raise InputError(f"There are {len(names)} names for {len(rows)} embeddings.")
        digests: Sequence[bytes | None] = [None] * len(rows)
        faces = map(
            Enrolled, list(map(stored_name, names)), photo_digests or digests, rows, strict=True
        )
        is_good = ~self._matcher.are_poor(rows)
        if is_good.any():
            good = (face for face, keep in zip(faces, is_good, strict=True) if keep)
            gallery_file.insert(self.path, self._origin, good)
        return is_good

    @property
    def threshold(self) -> float:
        """The score that a name takes, at the gallery's present size."""
        with gallery_file.reading(self.path) as snapshot:
            return self._index_of(snapshot).threshold

    def check(self, stored: Origin) -> None:
        """Refuse embeddings that cannot be compared with the model's."""
        own = self._origin
        if own.digest != stored.digest:
            raise InputError(
                f"{self.path} was made by another net than the one in {own.model}, and their "
                f"embeddings cannot be compared. Use the one that was in {stored.model}."
            )
        if own.kind != stored.kind:
            raise InputError(
                f"{self.path} was made {_how(stored)}, and {own.model} would run {_how(own)}. "
                "Run it as it was, or enrol the photos into a new gallery."
            )

    def close(self) -> None:
        """Release the networks and the embeddings. They are loaded again if they are needed."""
        self.model.close()
        self._index = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __fspath__(self) -> str:
        return str(self.path)

    def _index_of(self, snapshot: Snapshot) -> Index:
        with self._loading:
            if self._index is None or self._index.revision != snapshot.revision:
                self.check(snapshot.origin)
                self._index = None  # so that two are never in memory
                self._index = Index(snapshot, self.model, self._strangers)
            return self._index


def open_gallery(
    gallery: StrPath,
    model: StrPath | None = None,
    *,
    strangers: float = STRANGERS,
    face: Choice = "dominant",
    channels: Literal["bgr", "rgb"] = "bgr",
    runtime: Runtime | None = None,
    **face_options: Unpack[FaceOptions],
) -> Gallery:
    """At most a share `strangers` of the faces of people who are not enrolled will be named.

    `model` is needed for a new gallery, or if the gallery's own has been moved.
    """
    if not 0 < strangers < 1:
        raise InputError(f"{argument('strangers')} is a fraction, such as 0.01 for 1%.")
    path, runtime, stored = Path(gallery), runtime or Runtime(), None
    if path.suffix.lower() == ".csv":
        raise InputError(f"{path} is named as a table. Name the gallery first, as in x.gallery.")
    if gallery_file.is_begun(path):
        with gallery_file.reading(path) as snapshot:
            stored = snapshot.origin
        if runtime.precision == "auto" and stored.precision in PRECISIONS[runtime.engine]:
            runtime = replace(runtime, precision=stored.precision)
        model = model or _remembered_model(path, stored, runtime)
    if model is None:
        raise InputError(f"There is no gallery {path} yet. A new one needs {argument('model')}.")
    loaded = load(model, face=face, channels=channels, runtime=runtime, **face_options)
    opened = Gallery(path, loaded, strangers)
    if stored:
        opened.check(stored)
    return opened


def stored_name(person: object) -> str:
    """A name as a gallery spells it, however its accents and spaces were encoded."""
    name = " ".join(composed(person).split()) if isinstance(person, str) else ""
    if not name:
        raise InputError(f"{person!r} is not a name, as text.")
    return name.encode(errors="backslashreplace").decode()


def _origin_of(model: Model, gallery: Path) -> Origin:
    where = from_here = published.NAME
    if not published.is_sface(model.folder):
        where = from_here = str(model.folder.resolve())
        with suppress(ValueError):  # on Windows, another drive
            from_here = Path(os.path.relpath(where, gallery.resolve().parent)).as_posix()
    width = model.scorers[-1].width
    return Origin(where, from_here, model.digest, model.precision, model.mirror, width)


def _remembered_model(gallery: Path, origin: Origin, runtime: Runtime) -> Path:
    """That which was copied or moved with the gallery, before the original."""
    if origin.model == published.NAME:
        return published.sface_folder(runtime)
    for folder in (gallery.resolve().parent / origin.model_from_here, Path(origin.model)):
        if (folder / MANIFEST).is_file():
            return folder
    raise InputError(
        f"{gallery} was made by the model in {origin.model}, which is not there now. Say where it "
        f"is with {argument('model')}."
    )


def _how(origin: Origin) -> str:
    return f"in {origin.precision}, {'with' if origin.mirror else 'without'} mirroring"
