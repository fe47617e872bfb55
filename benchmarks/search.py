"""Large galleries beside FAISS, and `cluster` and `audit` on large sets, with made-up people."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import faiss
import numpy as np

import patchface
from benchmarks.bench import Bench, brief, in_new_process, side_by_side
from benchmarks.pages import Table
from patchface import Model
from patchface.eval.scoring.scorers import unit

_GALLERIES, _SETS = (100_000, 1_000_000), (50_000, 500_000)
_PHOTOS, _QUERIES, _BLOCK = 2000, 1000, 10_000
_SHARED = 0.65
"""The share of the variance that a person's faces have in common."""
_MEAN_PHOTOS, _SWAPPED = 20, 0.02

_JOB = """
import sys, numpy as np, patchface
from patchface.search import grouping, matching, review
model, (features, people) = patchface.load("sface"), np.load(sys.argv[1]).values()
matcher, cores = matching.Matcher(model), model.runtime.cores
"""
_JOBS = {
    "cluster": "threshold = grouping.default_threshold(matcher, len(people))\n"
    "grouping.group_faces(matcher, features, threshold, cores)",
    "audit": "review.Review(matcher, features, people, cores).doubts(lambda a, b: a == b)",
}


class People:
    """Normal embeddings, with the mean and covariance of a model's on real photos."""

    def __init__(self, model: Model, photos: list[Path]) -> None:
        real = model.embed(photos, missing="nan")
        real = real[np.isfinite(real[:, 0])]
        self._mean, self._random = real.mean(axis=0), np.random.default_rng(0)
        _, spreads, axes = np.linalg.svd(real - self._mean, full_matrices=False)
        self._mixing = axes * spreads[:, None] / len(real) ** 0.5

    def new(self, count: int) -> np.ndarray:
        return self._random.standard_normal((count, len(self._mean)), np.float32)

    def faces(self, people: np.ndarray) -> np.ndarray:
        mixed = _SHARED**0.5 * people + (1 - _SHARED) ** 0.5 * self.new(len(people))
        return mixed @ self._mixing + self._mean


def tables(bench: Bench) -> list[Table]:
    listed, folder = bench.photo_list(_PHOTOS), bench.scratch / "unmirrored"
    model = patchface.calibrate("sface", listed, folder, mirror=False)
    titles = ["`identify` from a new process, s", "Its peak memory, GB", "The embeddings, GB"]
    titles += ["1 query, ms", "FAISS", f"{_QUERIES:,} queries, ms", "FAISS", "Same neighbour"]
    columns = [["Faces", *titles], *(_gallery(bench, model, size) for size in _GALLERIES)]
    return [list(zip(*columns, strict=True)), [*_sets(bench)]]


def _gallery(bench: Bench, model: Model, size: int) -> list[str]:
    """Each face is named by its number. Half of the queries are members."""
    made, path = People(model, bench.lfw.paths[:_PHOTOS]), bench.scratch / f"{size}.gallery"
    gallery, peer = patchface.open_gallery(path, model), faiss.IndexFlatIP(model.scorers[-1].width)
    names, offered = list[str](), 0
    while count := min(size - len(names), _BLOCK):
        people = made.new(count)
        if not offered:
            queries = made.faces(np.vstack([people[: _QUERIES // 2], made.new(_QUERIES // 2)]))
        rows, numbers = made.faces(people), np.arange(offered, offered := offered + count)
        is_added = gallery.add(list(map(str, numbers)), rows)
        names += map(str, numbers[is_added])
        peer.add(unit(rows[is_added]))

    command = "-m", "patchface", "identify", path, bench.lfw.paths[0], "--out", f"{path}.csv"
    taken, peak = sorted(in_new_process(*command) for _ in range(3))[1]
    cells = [f"{size:,}", brief(taken), f"{peak:.2f}", f"{4 * size * peer.d / 1e9:.2f}"]
    for some, rounds in ((queries[:1], 7), (queries, 2)):
        times = side_by_side(
            {"ours": partial(gallery.search, some), "theirs": partial(peer.search, unit(some), 1)},
            rounds,
        )
        cells += map(brief, times.values())
    scores, found = (x[:, 0] for x in peer.search(unit(queries), 1))
    same = [
        abs(match.score - score) < 1e-5 and match.person in (None, names[row])
        for match, score, row in zip(gallery.search(queries), scores, found, strict=True)
    ]
    return [*cells, f"{np.mean(same):.1%}"]


def _sets(bench: Bench) -> Iterator[list[str]]:
    made, random = (
        People(patchface.load("sface"), bench.lfw.paths[:_PHOTOS]),
        np.random.default_rng(0),
    )
    yield ["Embeddings", *(f"`{job}`, {what}" for job in _JOBS for what in ("s", "GB"))]
    for size in _SETS:
        people = np.repeat(range(size), random.geometric(1 / _MEAN_PHOTOS, size))[:size]
        features = made.faces(made.new(people.max() + 1)[people])
        swaps = random.random(size) < _SWAPPED
        people[swaps] = random.choice(people, swaps.sum())
        np.savez(file := bench.scratch / "set.npz", features, people)
        runs = [in_new_process("-c", _JOB + job, file) for job in _JOBS.values()]
        yield [f"{size:,}", *(x for taken, peak in runs for x in (brief(taken), f"{peak:.2f}"))]
