"""`patchface embed`: the embeddings of photos, and of the photos in folders."""

import logging
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from patchface.cascade import load_cascade
from patchface.embedding import embed_photos, features_of
from patchface.faces.images import PhotoError, files_below, is_photo
from patchface.faces.locating import Finding
from patchface.files import StrPath
from patchface.files.errors import InputError
from patchface.files.writing import replacing
from patchface.runtime import Runtime

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Embeddings:
    paths: list[str]
    features: np.ndarray
    """(N, D), a row for each path."""
    skipped: list[str]

    def save(self, path: Path) -> None:
        paths, skipped = (np.array(names, dtype=str) for names in (self.paths, self.skipped))
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.savez(file, paths=paths, features=self.features, skipped=skipped)


def embed(
    model: StrPath,
    images: StrPath | Iterable[StrPath],
    *,
    out: StrPath | None = None,
    mirror: bool = False,
    aligned: bool = False,
    landmarks: StrPath | None = None,
    detector: StrPath | None = None,
    runtime: Runtime | None = None,
) -> Embeddings:
    """Embed the main face of each photo. A cascade gives all its nets' features, side by side.

    A photo that is named must have one. One that is only found in a folder is skipped if not.
    """
    if out is not None and Path(out).suffix.lower() != ".npz":
        raise InputError(f"--out must end in .npz, and {out} does not.")
    loaded, runtime = load_cascade(model), runtime or Runtime()
    given = [Path(x) for x in ([images] if isinstance(images, str | PathLike) else images)]
    photos, named = [photo for path in given for photo in _photos(path)], set(given)
    finding = Finding(landmarks, detector, aligned=aligned)
    reader = loaded.reader(photos, finding, runtime.cores)
    first, *later = loaded.nets
    paths, features, skipped = [], [], []
    with closing(embed_photos(first, photos, reader, runtime, mirror=mirror)) as results:
        for photo, result in zip(photos, results, strict=True):
            if not isinstance(result, PhotoError):
                paths.append(photo)
                features.append(result.feature)
            elif photo in named:
                raise result
            else:
                skipped.append(str(photo))
                log.warning("Skipped %s", result)
    if not paths:
        raise InputError("No photo could be embedded.")
    more = [features_of(embed_photos(x, paths, reader, runtime, mirror=mirror)) for x in later]
    embeddings = Embeddings(list(map(str, paths)), np.hstack([features, *more]), skipped)
    if out is not None:
        embeddings.save(Path(out))
    return embeddings


def _photos(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if not path.is_dir():
        return [path]
    if not (found := [path / file for file in files_below(path) if is_photo(file)]):
        raise InputError(f"{path} holds no photos.")
    return found
