"""Verification on all pairs of a set of faces, from a histogram of the highest scores alone."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from patchface.eval.population import Population
from patchface.eval.rates import Tally
from patchface.eval.score_matrix import TILE, ScoreMatrix

HIGHEST_RATE = 0.01

_LEVELS = 2**18
"""Scores are rounded down to so many levels, which for cosines are some 0.000003 apart."""
_KEPT_SHARES = (0.02, 0.2, 1.0)
"""Of the impostor pairs, as a sample shows them. The next is tried if too few were kept."""


@dataclass(frozen=True)
class AllPairs:
    population: Population
    faces: np.ndarray
    levels: np.ndarray
    """(L,): the scores that occur, falling."""
    counts: np.ndarray
    """(L, 2, 1 + parts): impostor and genuine pairs; all, and then those that involve each part."""
    rivals: np.ndarray
    """(N,): for each face, level × N + face of its highest impostor among the later ones, or −1."""

    @classmethod
    def of(cls, matrix: ScoreMatrix, population: Population, faces: np.ndarray) -> AllPairs:
        usable = faces[population.usable[faces]]
        sample, ceiling = _sample(matrix, population, usable)
        lowest = float(sample[np.isfinite(sample)].min(initial=ceiling))
        impostors = [population.pairs(faces[kept])[1] for kept in population.samples(faces)]
        needed = np.ceil(HIGHEST_RATE * np.array(impostors))
        for share in _KEPT_SHARES:
            floor = float(np.quantile(sample, 1 - share, method="lower")) if share < 1 else -np.inf
            span = max(floor, lowest), ceiling
            found = cls(population, faces, *_histogram(matrix, population, usable, floor, span))
            whole, *involving = found.counts[:, 0].sum(axis=0)
            if floor == -np.inf or (whole - np.array([0, *involving]) >= needed).all():
                break
        return found

    def tallies(self) -> Iterator[Tally]:
        """Of everybody, and then without each part of the people."""
        whole = self.counts[..., 0]
        for part, kept in enumerate(self.population.samples(self.faces)):
            false, true = np.cumsum(whole - self.counts[..., part] if part else whole, axis=0).T
            yield Tally(self.levels, true, false, *self.population.pairs(self.faces[kept]))

    @property
    def settled_impostors(self) -> float:
        """The share of the impostor pairs that a cascade's early stages accept."""
        settled = self.counts[self.levels == np.inf, 0, 0].sum()
        return float(settled / max(self.population.pairs(self.faces)[1], 1))

    def highest_impostors(self, most: int) -> list[tuple[int, int]]:
        """Pairs of faces, the highest first, and only one for any two people."""
        pairs: dict[frozenset[int], tuple[int, int]] = {}
        for face in np.argsort(-self.rivals).tolist():
            if self.rivals[face] < 0 or len(pairs) == most:
                break
            pair = face, int(self.rivals[face] % len(self.rivals))
            pairs.setdefault(frozenset(self.population.person[list(pair)]), pair)
        return list(pairs.values())


def _sample(
    matrix: ScoreMatrix, population: Population, faces: np.ndarray
) -> tuple[np.ndarray, float]:
    """Some impostor scores, and a score that next to no pair exceeds: a face's with itself."""
    random = np.random.default_rng(0)
    rows, columns = (random.permutation(faces)[:TILE] for _ in range(2))
    others = population.person[rows, None] != population.person[columns]
    scores, own = matrix.tile(rows, columns)[others], matrix.tile(rows, rows, accepts=False)
    return np.r_[scores, -np.inf], float(own[np.isfinite(own)].max(initial=0))


def _histogram(
    matrix: ScoreMatrix,
    population: Population,
    faces: np.ndarray,
    floor: float,
    span: tuple[float, float],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The fields of `AllPairs` from `levels` on. The top level is for infinite scores."""
    person, part, size = population.person, population.part + 1, len(population.person)
    start, step = span[0], (span[1] - span[0]) / _LEVELS or 1.0
    counts = np.zeros((_LEVELS + 2, 2, 1 + population.parts), np.int64)
    occurs, rivals = np.zeros(len(counts), bool), np.full(size, -1)
    for first, second, scores in matrix.hits(faces, floor):
        level = ((scores.astype(float) - start) / step).clip(0, _LEVELS).astype(int)
        level += scores == np.inf
        occurs[level] = True
        same, a, b = person[first] == person[second], part[first], part[second]
        cell = (2 * level + same) * counts.shape[2]
        np.add.at(counts.ravel(), np.r_[cell, cell + a, (cell + b)[a != b]], 1)
        np.maximum.at(rivals, first, np.where(same, -1, level * size + second))
    used = np.flatnonzero(occurs)[::-1]
    return np.where(used > _LEVELS, np.inf, start + step * used), counts[used], rivals
