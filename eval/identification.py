"""Open-set identification: members must be named rightly, and strangers not at all."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from patchface.eval.population import Population
from patchface.eval.rates import Tally
from patchface.eval.score_matrix import TILE, ScoreMatrix

TRIALS = 10


@dataclass(frozen=True)
class Split:
    """Indices of faces. A probe whose person is not in the gallery is a stranger."""

    gallery: np.ndarray
    probes: np.ndarray


def random_splits(person: np.ndarray, size: int, seed: int) -> list[Split]:
    """Galleries of `size` people who have several photos, with one each. The rest are probes."""
    random, splits = np.random.default_rng(seed), []
    for _ in range(TRIALS):
        order = random.permutation(len(person))
        _, first, counts = np.unique(person[order], return_index=True, return_counts=True)
        gallery = order[random.choice(first[counts > 1], size, replace=False)]
        splits.append(Split(gallery, np.setdiff1d(order, gallery)))
    return splits


def search_tallies(matrix: ScoreMatrix, population: Population, split: Split) -> Iterator[Tally]:
    """Of everybody, and then without each part of the people, in the gallery or as probes.

    A stranger's score is the highest in the gallery. A member's is that of their own photo if it
    ranks first, alone. A cascade's early stages can rule people out, and its last ranks the rest.
    """
    person, usable, probes = population.person, population.usable, split.probes
    is_member = np.isin(person[probes], person[split.gallery])
    gallery = split.gallery[usable[split.gallery]]
    gallery = gallery[np.argsort(population.part[gallery])]
    parts, starts = np.unique(population.part[gallery], return_index=True)
    own = np.full(len(probes), -np.inf, np.float32)
    others = np.full((population.parts, len(probes)), -np.inf, np.float32)
    searched = np.flatnonzero(usable[probes])
    for start in range(0, len(searched), TILE) if len(gallery) else ():
        block = searched[start : start + TILE]
        scores = matrix.tile(probes[block], gallery, accepts=False)
        rows, columns = np.nonzero(person[probes[block], None] == person[gallery])
        np.maximum.at(own, block[rows], scores[rows, columns])
        scores[rows, columns] = -np.inf
        others[parts[:, None], block] = np.maximum.reduceat(scores, starts, axis=1).T
    for part, kept in enumerate(population.samples(probes), -1):
        best = others[np.arange(len(others)) != part].max(axis=0)
        members = np.where(own > best, own, -np.inf)[kept & is_member]
        yield Tally.of(members, best[kept & ~is_member & usable[probes]])
