"""From photos to embeddings. Each core reads, aligns and embeds its own share, so all overlap."""

import platform
import time
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from statistics import median

import numpy as np

from patchface.faces.alignment import AlignedFace
from patchface.faces.images import PhotoError
from patchface.faces.probes import probe
from patchface.faces.reader import FaceReader
from patchface.files.cache import cache_folder, digest, file_digest
from patchface.files.errors import InputError
from patchface.files.parallel import in_order
from patchface.files.store import open_store
from patchface.model import Model
from patchface.progress import progress
from patchface.runtime import Net, Runtime, open_net

_MAX_CHUNK = 32
_TIMINGS = 15


@dataclass(frozen=True, slots=True)
class Embedding:
    feature: np.ndarray
    default_crop: bool


def features_of(results: Iterable[Embedding | PhotoError]) -> np.ndarray:
    """(N, D), where no photo may fail."""
    features = []
    # Left open after a failure, a generator would keep its threads until it is collected.
    with closing(results) if isinstance(results, Generator) else nullcontext():
        for result in results:
            if isinstance(result, PhotoError):
                raise result
            features.append(result.feature)
    return np.stack(features)


def embed_with(
    net: Net,
    model: Model,
    photos: Sequence[Path],
    reader: FaceReader,
    callers: int,
    *,
    mirror: bool,
) -> Generator[Embedding | PhotoError, None, None]:
    """One result for each photo, in order. With `mirror`, the mirror's embedding is appended."""
    size = min(max(len(photos) // (4 * callers), 1), _MAX_CHUNK)
    chunks = (photos[start : start + size] for start in range(0, len(photos), size))

    def read(photo: Path) -> AlignedFace | PhotoError:
        try:
            return reader(photo, model.preprocessing.template)
        except PhotoError as error:
            return error

    def embed_chunk(chunk: Sequence[Path]) -> list[Embedding | PhotoError]:
        results = [read(photo) for photo in chunk]
        faces = [result for result in results if isinstance(result, AlignedFace)]
        features = net(model.preprocessing(faces, mirror=mirror)) if faces else np.empty(0)
        if not np.isfinite(features).all():
            raise InputError(f"{model.folder} gives embeddings that are not finite numbers.")
        rows = iter(np.split(features.ravel(), len(faces) or 1))
        return [
            x
            if isinstance(x, PhotoError)
            else Embedding(next(rows), reader.used_default_crop(photo))
            for photo, x in zip(chunk, results, strict=True)
        ]

    is_alone = min(callers, len(photos)) == 1  # starting a thread would take as long as a small net
    work = (embed_chunk(x) for x in chunks) if is_alone else in_order(embed_chunk, chunks, callers)
    with closing(work) as embedded:
        for results in embedded:
            yield from results


def embed_photos(
    model: Model, photos: Sequence[Path], reader: FaceReader, runtime: Runtime, *, mirror: bool
) -> Generator[Embedding | PhotoError, None, None]:
    """`embed_with` as a job of its own: it loads the net, uses every core, and shows progress."""
    if not photos:
        return
    callers = min(runtime.cores, len(photos))
    with (
        open_net(model, runtime, callers) as net,
        closing(embed_with(net, model, photos, reader, callers, mirror=mirror)) as results,
        progress("Embedding", len(photos)) as bar,
    ):
        for result in results:
            bar.advance()
            yield result


def embed_cached(
    model: Model, photos: Sequence[Path], reader: FaceReader, runtime: Runtime, *, mirror: bool
) -> list[Embedding | PhotoError]:
    """Every photo's embedding, computed only if nothing has done so before.

    The key covers the weights, preprocessing, engine, precision, landmarks and the photo's bytes.
    """
    runtime = runtime.settled(model)
    keys = [digest(file_digest(x) if x.is_file() else str(x), reader.key(x)) for x in photos]
    results: dict[str, Embedding | PhotoError] = {}
    with open_store(
        cache_folder("embeddings") / f"{_setup(model, runtime, mirror)}.sqlite"
    ) as store:
        for key in keys:
            if record := store.get(key):
                results[key] = Embedding(np.frombuffer(record[:-1], np.float32), bool(record[-1]))
        wanted = {key: x for key, x in zip(keys, photos, strict=True) if key not in results}
        with closing(
            embed_photos(model, [*wanted.values()], reader, runtime, mirror=mirror)
        ) as new:
            for key, result in zip(wanted, new, strict=True):
                results[key] = result
                if isinstance(result, Embedding):
                    store.put(key, result.feature.tobytes() + bytes([result.default_crop]))
    return [results[key] for key in keys]


def milliseconds(model: Model, runtime: Runtime, *, mirror: bool) -> float:
    """From an aligned face to its embedding on one core, measured once on each machine."""
    runtime = replace(runtime.settled(model), threads=1)
    key = digest(_setup(model, runtime, mirror), runtime.gpu, platform.node())
    with open_store(cache_folder("embeddings") / "timings.sqlite") as store:
        if (measured := store.get(key)) is None:
            face, seconds = probe(model.preprocessing.template, 0), []
            with open_net(model, runtime) as net:
                for _ in range(_TIMINGS):
                    began = time.perf_counter()
                    net(model.preprocessing([face], mirror=mirror))
                    seconds.append(time.perf_counter() - began)
            store.put(key, measured := repr(1000 * median(seconds)).encode())
    return float(measured)


def _setup(model: Model, runtime: Runtime, mirror: bool) -> str:
    releases = [version(name) for name in ("patchface", "openvino", "pillow")]
    precision = model.int8 if runtime.precision == "int8" else runtime.precision
    return digest(model.digest, runtime.engine, precision, mirror, releases)[:32]
