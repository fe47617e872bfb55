"""`patchface embed`: the embeddings of photos, and of the photos in folders, for keeping."""

from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from patchface.faces.datasets.folders import gather_photos
from patchface.faces.detection import Choice
from patchface.faces.reader import FaceOptions
from patchface.files import StrPath
from patchface.files.errors import InputError
from patchface.files.writing import replacing
from patchface.inference.embedding import embedded_rows, stacked
from patchface.inference.runtime import Runtime
from patchface.model.loading import load
from patchface.model.photo_job import Paths, as_paths, check_ending


@dataclass(frozen=True)
class Embeddings:
    paths: list[str]
    features: np.ndarray
    """(N, D), a row for each path."""
    boxes: np.ndarray
    """(N, 4): the x, y, width and height of each face."""
    skipped: list[str]
    model: str
    model_digest: str
    """Only embeddings that have the same digest can be compared."""
    precision: str
    mirror: bool

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = vars(self) | {"skipped": np.array(self.skipped, dtype=str)}
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.savez(file, **arrays)


def embed(
    model: StrPath,
    images: Paths,
    *,
    out: StrPath | None = None,
    mirror: bool | None = None,
    face: Choice = "dominant",
    runtime: Runtime | None = None,
    **face_options: Unpack[FaceOptions],
) -> Embeddings:
    """Embed the face that `verify` would take from each photo, by default mirrored as it would be.

    A photo that is named must have such a face. One that is only found in a folder is skipped.
    """
    check_ending(out, ".npz")
    loaded = load(model, face=face, runtime=runtime, **face_options)
    mirror = loaded.mirror if mirror is None else mirror
    given = as_paths(images)
    (paths, unread), named = gather_photos(given), set(given)
    photos = loaded.photos(paths)
    for path, photo in zip(paths, photos, strict=True):
        photo.optional = path not in named
    rows = embedded_rows(loaded.networks, photos, loaded.runtime, mirror=mirror)
    # The rows close up as they come, since leaving some out afterwards would copy the rest.
    features = stacked((row for row in rows if row is not None), len(photos))
    if not (usable := np.array([not photo.failure for photo in photos], bool)).any():
        raise InputError("No photo could be embedded.")
    embeddings = Embeddings(
        paths=[str(paths[n]) for n in np.flatnonzero(usable)],
        features=features[: usable.sum()],
        boxes=np.array([x.face.box for x in compress(photos, usable) if x.face], np.float32),
        skipped=list(map(str, [*compress(paths, ~usable), *unread])),
        model=loaded.label,
        model_digest=loaded.digest,
        precision=loaded.precision,
        mirror=mirror,
    )
    if out is not None:
        embeddings.save(Path(out))
    return embeddings
