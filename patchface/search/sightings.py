"""Every face in some photos, with its embedding."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from patchface.faces.face import Face
from patchface.files.parallel import in_order
from patchface.inference.embedding import Embedder
from patchface.model.model import Model
from patchface.model.photo_job import PhotoJob
from patchface.progress import tracked


@dataclass(frozen=True)
class Sightings:
    faces: dict[str, list[Face]]
    """By photo."""
    features: np.ndarray
    """(N, D): of all those faces in order."""

    def by_photo(self, values: Sequence) -> dict[str, list]:
        """From a value for each face."""
        flat = iter(values)
        return {photo: list(islice(flat, len(faces))) for photo, faces in self.faces.items()}

    def draw(self, job: PhotoJob, labels: Sequence[str], threads: int) -> None:
        own = self.by_photo(labels)
        work = in_order(lambda x: job.draw(Path(x), self.faces[x], own[x]), self.faces, threads)
        list(tracked("Drawing", work, len(own)))


def sight(model: Model, job: PhotoJob, first: Callable[[], object] = lambda: None) -> Sightings:
    """`first` runs before any photo is read, while the networks load."""
    photos = dict(zip(job.paths, model.photos(job.paths), strict=True))
    with closing(Embedder(model.runtime, len(photos))) as embedder:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(embedder.width, model.networks)
            first()

        def embed(path: Path) -> tuple[list[Face], np.ndarray]:
            return embedder.every_face(model.networks, photos.pop(path), mirror=model.mirror)

        found = job.each("Embedding", embed, model.runtime.cores)
    none = np.empty((0, model.scorers[-1].width), np.float32)
    features = np.vstack([none, *(rows for faces, rows in found.values() if faces)])
    return Sightings({photo: faces for photo, (faces, _) in found.items()}, features)
