"""The subsets of a benchmark's pairs on which accuracy is reported too."""

from collections.abc import Generator, Sequence
from pathlib import Path

import numpy as np

from patchface.eval.datasets import variations
from patchface.evaluation.benchmark import Benchmark
from patchface.faces.alignment import Template
from patchface.faces.appearance import appearance_of
from patchface.faces.reader import Photo
from patchface.files import StrPath
from patchface.files.cache import cache_folder, digest
from patchface.files.parallel import in_order
from patchface.files.paths import composed
from patchface.files.store import remembered
from patchface.inference.cache import photo_key
from patchface.progress import tracked


def lfw_subsets(
    benchmark: Benchmark, attributes: StrPath | None, lists: Sequence[StrPath] = ()
) -> dict[str, np.ndarray]:
    """Masks of the pairs: by LFW's attributes, and as each list has them."""
    pairs, names = benchmark.pairs, [composed(f"{x.parent.name}/{x.stem}") for x in benchmark.paths]
    subsets = variations.by_attributes(pairs, names, Path(attributes)) if attributes else {}
    return subsets | {str(x): variations.listed(pairs, names, x) for x in map(Path, lists)}


def measured_subsets(
    benchmark: Benchmark, template: Template, threads: int
) -> dict[str, np.ndarray]:
    """Masks by pose and illumination, from the faces as they are aligned to `template`."""

    def measure(photo: Photo) -> bytes | None:
        return np.array(appearance_of(photo.crop(template))).tobytes()

    def measure_all(photos: list[Photo]) -> Generator[bytes | None]:
        return tracked("Measuring", in_order(measure, photos, threads), len(photos))

    keys = [digest(photo_key(photo), template.name) for photo in benchmark.photos]
    path = cache_folder("embeddings") / "appearances.sqlite"
    records = remembered(path, keys, benchmark.photos, measure_all)
    appearances = np.array([np.frombuffer(record or b"") for record in records])
    return variations.by_appearance(benchmark.pairs, appearances)
