"""Embeddings and timings that are computed only if nothing has computed them before."""

import platform
import time
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from statistics import median

import numpy as np

from patchface.faces.detection import SEARCH_VERSION
from patchface.faces.face import Face
from patchface.faces.reader import Photo
from patchface.faces.synthetic import synthetic_face
from patchface.files.cache import cache_folder, digest
from patchface.files.store import remembered, remembered_number
from patchface.inference.embedding import embedded_rows, is_embedded, stacked
from patchface.inference.network import Network
from patchface.inference.runtime import Runtime

_TIMINGS = 15
_FACE_NUMBERS = 14
"""A record is a face's box and landmarks in float64, and then its embedding in float32."""


def cached_embeddings(
    network: Network, photos: Sequence[Photo], runtime: Runtime, *, mirror: bool
) -> np.ndarray:
    """(N, D), with NaN for an optional photo that cannot be used.

    The key covers the weights, preprocessing, engine, precision, landmarks and the photo's bytes.
    """

    def compute(wanted: list[Photo]) -> Generator[bytes | None]:
        with closing(embedded_rows([network], wanted, runtime, mirror=mirror)) as rows:
            for photo, row in zip(wanted, rows, strict=True):
                yield None if row is None or not photo.face else _packed(photo.face, row)

    network.check_calibration()
    for photo in photos:
        photo.check_template(network.preprocessing.template)
    path = cache_folder("embeddings") / f"faces-{_setup(network, runtime, mirror)}.sqlite"
    keys = list(map(photo_key, photos))
    records = remembered(path, keys, photos, compute)
    features = stacked(map(_unpacked, records, photos, strict=True), len(photos))
    # Of equal files, only one was tried.
    failures = {key: x.failure for key, x in zip(keys, photos, strict=True) if x.failure}
    for key, photo in zip(keys, photos, strict=True):
        photo.failure = failures.get(key, "")
    return features


def usable_embeddings(
    networks: Sequence[Network], photos: Sequence[Photo], runtime: Runtime, *, mirror: bool
) -> tuple[list[np.ndarray], np.ndarray]:
    """Each network's embeddings of the photos that can be used, and the indices of those."""
    for photo in photos:
        photo.optional = True
    columns, usable = list[np.ndarray](), np.arange(len(photos))
    for network in networks:
        wanted = [photos[n] for n in usable.tolist()]
        features = cached_embeddings(network, wanted, runtime, mirror=mirror)
        columns.append(features)
        if not (is_usable := is_embedded(features)).all():
            columns, usable = [column[is_usable] for column in columns], usable[is_usable]
    return columns, usable


def photo_key(photo: Photo) -> str:
    framing = photo.is_aligned, photo.warp_from, photo.box, photo.finder.default_crop
    return digest(photo.content_digest, photo.search_key, SEARCH_VERSION, framing)


def _packed(face: Face, row: np.ndarray) -> bytes:
    return np.append(face.box, face.landmarks).tobytes() + row.tobytes()


def _unpacked(record: bytes | None, photo: Photo) -> np.ndarray | None:
    """The embedding. The photo gets its face, which the next network then need not search for."""
    if record is None:
        return None
    numbers = np.frombuffer(record, count=_FACE_NUMBERS)
    photo.face = photo.face or Face(tuple(numbers[:4].tolist()), numbers[4:].reshape(5, 2).copy())
    return np.frombuffer(record, np.float32, offset=numbers.nbytes)


def milliseconds(network: Network, runtime: Runtime, *, mirror: bool) -> float:
    """From an aligned face to its embedding on one core, measured once on each machine."""

    def measure() -> float:
        face, seconds = synthetic_face(network.preprocessing.template, 0), []
        with replace(runtime, threads=1).open(network) as net:
            for _ in range(_TIMINGS):
                began = time.perf_counter()
                net(network.preprocessing([face], mirror=mirror))
                seconds.append(time.perf_counter() - began)
        return 1000 * median(seconds)

    key = digest(_setup(network, runtime, mirror), runtime.gpu, platform.node())
    return remembered_number(cache_folder("embeddings") / "timings.sqlite", key, measure)


def _setup(network: Network, runtime: Runtime, mirror: bool) -> str:
    precision = runtime.precision_for(network)
    variant = network.int8 if precision == "int8" else precision
    return digest(network.digest, runtime.engine, variant, mirror, _releases())[:32]


@cache
def _releases() -> list[str]:
    return [version(name) for name in ("patchface", "openvino", "pillow")]
