"""The people that a labelled set really holds, from its embeddings: who strays, and who recurs."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from patchface.eval.scoring.scorers import dot
from patchface.search.linkage import average_linkage
from patchface.search.matching import Matcher
from patchface.search.neighbours import nearest

_STRAY_RATE = 0.02
"""Faces under one name are apart if this share of impostor pairs score above their mean."""
_SHARED = 0.6
"""About how much of an embedding's variance is its person's. The rest averages out."""
_CANDIDATES = 4
_SMALL = 1000


@dataclass(frozen=True)
class Identities:
    """Sets of faces that have one name and agree with each other. A sound person is one of them."""

    left: np.ndarray
    right: np.ndarray
    """The means of their faces' factors."""
    people: np.ndarray
    sizes: np.ndarray
    within: np.ndarray
    """The mean score between each one's faces. For a single face, what is usual in the set."""

    def __getitem__(self, which: np.ndarray) -> Identities:
        left = self.left[which]
        right = left if self.right is self.left else self.right[which]
        return Identities(left, right, self.people[which], self.sizes[which], self.within[which])


def find_identities(
    matcher: Matcher, left: np.ndarray, right: np.ndarray, people: np.ndarray
) -> tuple[Identities, np.ndarray]:
    """From the factors of faces and the numbers of their people. Also returns each face's own."""
    stage, leaders = matcher.stage, np.empty(len(people), int)
    least = stage.to_product(matcher.tail.threshold(_STRAY_RATE))
    for own in members(people):
        if len(own) <= _SMALL and (left[own] @ right[own].T > least).all():
            leaders[own] = own[:1]
        else:
            leaders[own] = own[average_linkage(left[own], right[own], least, 1)]
    firsts, of, sizes = np.unique(leaders, return_inverse=True, return_counts=True)
    averaging = csr_array((1 / sizes[of], (of, np.arange(len(of)))), dtype=np.float32)
    mean_left = averaging @ left
    mean_right = mean_left if right is left else averaging @ right
    with_self = sizes * dot(mean_left, mean_right) - averaging @ dot(left, right)
    within = stage.from_products(with_self / np.maximum(sizes - 1, 1))
    within[sizes == 1] = (
        np.median(within[sizes > 1]) if sizes.max() > 1 else matcher.tail.genuine[50]
    )
    return Identities(mean_left, mean_right, people[firsts], sizes, within), of


def recurrences(
    matcher: Matcher,
    some: Identities,
    others: Identities,
    *,
    closeness: float,
    false_matches: float,
    threads: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pairs that are one person, the best first: their two indices and their mean score.

    Two must be nearly as alike as each is to itself: a share `closeness` of the way from strangers.
    And they must be more alike than a share `false_matches` are to their nearest stranger.
    """
    stage, usual = matcher.stage, matcher.tail.threshold(0.5)
    rise = matcher.threshold(false_matches, len(others.sizes)) - usual
    floor = max(usual + _SHARED * rise, stage.thresholds.threshold)
    first, second, products = nearest(
        some.left,
        others.right,
        _CANDIDATES,
        threads=threads,
        above=stage.to_product(floor),
        earlier=some is others,
    ).pairs()
    scores = stage.from_products(products)
    variances = (_SHARED + (1 - _SHARED) / n for n in (some.sizes[first], others.sizes[second]))
    own = (some.within[first] + others.within[second]) / 2 - usual
    needed = usual + np.maximum(rise * np.sqrt(np.prod([*variances], axis=0)), closeness * own)
    order = np.argsort(-scores, kind="stable")
    order = order[(scores >= needed)[order]]
    return first[order], second[order], scores[order]


def members(groups: np.ndarray) -> list[np.ndarray]:
    """The indices in each group, for groups that are numbered from 0."""
    return np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
