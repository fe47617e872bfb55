"""The subsets of a benchmark's pairs on which accuracy is reported too."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from patchface.benchmark import Benchmark
from patchface.eval import variations
from patchface.faces.alignment import Template
from patchface.faces.appearance import appearance_of
from patchface.faces.reader import FaceReader
from patchface.files.cache import cache_folder, digest, file_digest
from patchface.files.parallel import in_order
from patchface.files.store import open_store
from patchface.progress import progress


def lfw_subsets(
    benchmark: Benchmark, attributes: Path | None, lists: Sequence[Path]
) -> dict[str, np.ndarray]:
    """Masks of the pairs: by LFW's attributes, and as each list has them."""
    names = [f"{photo.parent.name}/{photo.stem}" for photo in benchmark.photos]
    subsets = variations.by_attributes(benchmark.pairs, names, attributes) if attributes else {}
    return subsets | {str(x): variations.listed(benchmark.pairs, names, x) for x in lists}


def measured_subsets(
    benchmark: Benchmark, template: Template, threads: int
) -> dict[str, np.ndarray]:
    """Masks by pose and illumination, from the faces as they are aligned to `template`."""
    photos = benchmark.photos
    reader = FaceReader(photos, [template], benchmark.finding, threads, for_patches=True)
    keys = [digest(file_digest(x), reader.key(x), template.name) for x in photos]

    def measure(photo: Path) -> bytes:
        return np.array(appearance_of(reader(photo, template))).tobytes()

    with open_store(cache_folder("embeddings") / "appearances.sqlite") as store:
        wanted = {key: x for key, x in zip(keys, photos, strict=True) if not store.get(key)}
        with (
            closing(in_order(measure, wanted.values(), threads)) as measured,
            progress("Measuring", len(wanted)) as bar,
        ):
            for key, record in zip(wanted, measured, strict=True):
                store.put(key, record)
                bar.advance()
        appearances = np.array([np.frombuffer(store.get(key) or b"") for key in keys])
    return variations.by_appearance(benchmark.pairs, appearances)
