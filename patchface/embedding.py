"""From photos to embeddings. Each core reads, aligns and embeds its own share, so all overlap."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np

from patchface.faces.images import PhotoError
from patchface.faces.reader import Crop, FaceReader
from patchface.files.cache import cache_folder, digest, file_digest
from patchface.files.errors import InputError
from patchface.files.parallel import in_order
from patchface.files.store import open_store
from patchface.model import Model
from patchface.progress import progress
from patchface.runtime import Runtime, open_net

_MAX_CHUNK = 32


@dataclass(frozen=True, slots=True)
class Embedding:
    feature: np.ndarray
    default_crop: bool


def embed_photos(
    model: Model, photos: Sequence[Path], reader: FaceReader, runtime: Runtime, *, mirror: bool
) -> Generator[Embedding | PhotoError, None, None]:
    """One result for each photo, in order. With `mirror`, the mirror's embedding is appended."""
    if not photos:
        return
    callers = min(runtime.cores, len(photos))
    size = min(max(len(photos) // (4 * callers), 1), _MAX_CHUNK)
    chunks = (photos[start : start + size] for start in range(0, len(photos), size))

    def read(photo: Path) -> Crop | PhotoError:
        try:
            return reader(photo)
        except PhotoError as error:
            return error

    def embed_chunk(chunk: Sequence[Path]) -> list[Embedding | PhotoError]:
        crops = [read(photo) for photo in chunk]
        images = [crop.image for crop in crops if isinstance(crop, Crop)]
        features = net(model.preprocessing(images, mirror=mirror)) if images else np.empty(0)
        if not np.isfinite(features).all():
            raise InputError(f"{model.folder} gives embeddings that are not finite numbers.")
        rows = iter(np.split(features.ravel(), len(images) or 1))
        return [Embedding(next(rows), x.is_default) if isinstance(x, Crop) else x for x in crops]

    with (
        open_net(model, runtime, callers) as net,
        closing(in_order(embed_chunk, chunks, callers)) as results,
        progress("Embedding", len(photos)) as bar,
    ):
        for chunk in results:
            bar.advance(len(chunk))
            yield from chunk


def embed_cached(
    model: Model, photos: Sequence[Path], reader: FaceReader, runtime: Runtime, *, mirror: bool
) -> list[Embedding]:
    """Every photo's embedding, computed only if nothing has done so before.

    The key covers the weights, preprocessing, engine, precision, landmarks and the photo's bytes.
    """
    runtime = runtime.settled(model)
    releases = [version(name) for name in ("patchface", "openvino", "pillow")]
    setup = digest(model.digest, runtime.engine, runtime.precision, mirror, releases)
    keys = [digest(file_digest(photo), reader.key(photo)) for photo in photos]
    with open_store(cache_folder("embeddings") / f"{setup[:32]}.sqlite") as store:
        records = {key: store.get(key) for key in keys}
        wanted = {key: x for key, x in zip(keys, photos, strict=True) if records[key] is None}
        with closing(
            embed_photos(model, list(wanted.values()), reader, runtime, mirror=mirror)
        ) as results:
            for key, result in zip(wanted, results, strict=True):
                if isinstance(result, PhotoError):
                    raise result
                records[key] = record = result.feature.tobytes() + bytes([result.default_crop])
                store.put(key, record)
    return [
        Embedding(np.frombuffer(stored[:-1], np.float32), bool(stored[-1]))
        for key in keys
        if (stored := records[key])
    ]
