"""From photos to embeddings. Each core reads, aligns and embeds its own share, so all overlap."""

import logging
import threading
from collections.abc import Generator, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np

from patchface.faces.alignment import Crop, Template
from patchface.faces.face import Face
from patchface.faces.images import ImageError
from patchface.faces.reader import Photo
from patchface.files.errors import InputError
from patchface.files.parallel import in_order
from patchface.inference.network import Network
from patchface.inference.runtime import Net, Runtime
from patchface.progress import tracked

log = logging.getLogger(__name__)

Rows = Generator[np.ndarray | None]
"""Each photo's embedding, in order; None for an optional photo that cannot be used."""

_MAX_CHUNK = 32


class Embedder:
    """Loads each network when it is first needed. Safe to call from several threads."""

    def __init__(self, runtime: Runtime, callers: int) -> None:
        self._runtime, self._callers = runtime, max(min(runtime.cores, callers), 1)
        self._nets: dict[Network, Net] = {}
        self._open, self._opening = ExitStack(), threading.Lock()

    def rows(
        self,
        networks: Sequence[Network],
        photos: Sequence[Photo],
        *,
        mirror: bool,
        keep: bool = False,
    ) -> Rows:
        """The networks' features side by side; with `mirror`, each followed by the mirror image's.

        With `keep`, each photo keeps its crops for a later call.
        """
        for network in networks:
            self._net(network)
        templates = {network.preprocessing.template for network in networks}

        def embed_chunk(chunk: Sequence[Photo]) -> list[np.ndarray | None]:
            cropped = [usable_crops(photo, templates, keep) for photo in chunk]
            usable = [crops for crops in cropped if crops]
            if not usable:
                return [None] * len(chunk)
            rows = iter(self.of_crops(networks, usable, mirror=mirror))
            return [next(rows) if crops else None for crops in cropped]

        size = min(max(len(photos) // (4 * self._callers), 1), _MAX_CHUNK)
        chunks = (photos[start : start + size] for start in range(0, len(photos), size))
        threads = min(self._callers, len(photos))
        # Starting one thread would take as long as a small net.
        work = (
            in_order(embed_chunk, chunks, threads)
            if threads > 1
            else (embed_chunk(x) for x in chunks)
        )
        with closing(work) as embedded:
            for rows in embedded:
                yield from rows

    def of_crops(
        self, networks: Sequence[Network], faces: Sequence[dict[Template, Crop]], *, mirror: bool
    ) -> np.ndarray:
        """(N, D), in the caller's thread."""
        return np.hstack([_run(x, self._net(x), faces, mirror) for x in networks])

    def every_face(
        self, networks: Sequence[Network], photo: Photo, *, mirror: bool
    ) -> tuple[list[Face], np.ndarray]:
        """The faces, without their picture, and their (N, D) embeddings; (0, 0) for none."""
        templates, each = {x.preprocessing.template for x in networks}, photo.each_face()
        crops = [x.crops(templates) for x in each]
        features = self.of_crops(networks, crops, mirror=mirror) if each else np.empty((0, 0))
        return [replace(x.face, image=None) for x in each if x.face], features

    def width(self, networks: Sequence[Network]) -> int:
        """The length of an embedding, without a mirror image's."""
        return sum(self._net(x)(x.preprocessing.synthetic()).size for x in networks)

    def close(self) -> None:
        with self._opening:
            self._nets.clear()
            self._open.close()

    def _net(self, network: Network) -> Net:
        with self._opening:
            if network not in self._nets:
                opened = self._runtime.open(network, self._callers)
                self._nets[network] = self._open.enter_context(opened)
            return self._nets[network]


def usable_crops(photo: Photo, templates: set[Template], keep: bool) -> dict[Template, Crop] | None:
    """None, with a warning, for an optional photo that cannot be used."""
    try:
        crops = photo.crops(templates)
    except ImageError as error:
        if not photo.optional:
            raise
        log.warning("Skipped %s", error)
        photo.failure = error.reason
        return None
    if keep:
        photo.kept_crops = photo.kept_crops | crops
    return crops


def _run(
    network: Network, net: Net, faces: Sequence[dict[Template, Crop]], mirror: bool
) -> np.ndarray:
    preprocessing = network.preprocessing
    features = net(preprocessing([crops[preprocessing.template] for crops in faces], mirror=mirror))
    if not np.isfinite(features).all():
        raise InputError(f"{network.folder} gives embeddings that are not finite numbers.")
    return features.reshape(len(faces), -1)


def embedded_rows(
    networks: Sequence[Network], photos: Sequence[Photo], runtime: Runtime, *, mirror: bool
) -> Rows:
    """`Embedder.rows` as a job of its own, which uses every core and shows its progress."""
    with closing(Embedder(runtime, len(photos))) as embedder:
        yield from tracked("Embedding", embedder.rows(networks, photos, mirror=mirror), len(photos))


def stacked(rows: Iterable[np.ndarray | None], count: int) -> np.ndarray:
    """(N, D), with NaN for each missing row. If all are missing, D is 0."""
    features = np.empty((count, 0), np.float32)
    for index, row in enumerate(rows):
        if row is not None:
            if not features.size:
                features = np.full((count, len(row)), np.nan, np.float32)
            features[index] = row
    return features


def is_embedded(features: np.ndarray) -> np.ndarray:
    """(N,): which rows of `stacked` were not missing."""
    return np.isfinite(features[:, :1]).any(axis=1)
