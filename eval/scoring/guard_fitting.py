"""Fitting a guard, from good faces and from poor versions of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from patchface.eval.metrics import threshold_at
from patchface.eval.pairs import Pairs
from patchface.eval.scoring.guard import Directions, Guard
from patchface.eval.scoring.logistic import fit_logistic
from patchface.eval.scoring.scorers import unit

FEW_PEOPLE = 100

_CAUTION, _MOST_FOR_CAUTION = 5, 0.05
"""With fewer people, every centre has much the same people in it, and the fit flatters itself. So
the bar is raised by about this over their number, in standard deviations of the poor scores; but
no further than costs this share of the genuine pairs."""
_FOLDS = 5
_LEAST_SHRINKAGE = 0.2
_LEAST_SPREAD = 0.02
"""Of the logarithm of a length. That of a net which normalises its output is mere rounding."""
_LEAST_PAIRS = 20
_SELF_MATCHES, _SLOPES = 0.995, (1, 0.8, 0.65, 0.5, 0.4, 0.3)
"""A weak net's bar can be so steep that good faces do not match themselves. It is flattened until
this share of them do."""


@dataclass(frozen=True)
class Grouped:
    """(N, D) features, and the group of each: its person if it is good, its condition if poor."""

    features: np.ndarray
    groups: np.ndarray

    @property
    def folds(self) -> np.ndarray:
        numbers = np.unique(self.groups, return_inverse=True)[1]
        return np.random.default_rng(0).permutation(numbers.max() + 1)[numbers] % _FOLDS

    @property
    def pairs(self) -> Pairs:
        """All those within a group. No group is in two folds."""
        members = [np.flatnonzero(self.groups == group) for group in np.unique(self.groups)]
        first, second = np.hstack([x[np.array(np.triu_indices(len(x), 1))] for x in members])
        return Pairs(first, second, np.ones(len(first), bool), self.folds[first])


def fit_guard(
    good: Grouped,
    poor: Grouped,
    widths: Sequence[int],
    views: int,
    score: Callable[[np.ndarray, Pairs], np.ndarray],
    threshold: float,
    rate: float,
) -> Guard:
    """A guard that leaves a share `rate` of poor impostor pairs at or above `threshold`.

    Each pair is judged without its own person or condition, as a new one would be.
    """
    directions = _directions(good.features, widths, views)
    good_rows, poor_rows = directions(good.features)[0], directions(poor.features)[0]

    def unweighted(faces: np.ndarray, conditions: np.ndarray) -> Guard:
        kept = np.unique(poor.groups[conditions])
        centres = unit(np.array([poor_rows[poor.groups == x].mean(axis=0) for x in kept]))
        filters = _filters(good_rows[faces], centres)
        return Guard(directions, centres, filters, np.zeros(3), np.zeros(()))

    folds, each = (good.folds, poor.folds), np.arange(len(good.groups))
    sets = (good, good.pairs), (poor, poor.pairs), (good, Pairs(each, each, each >= 0, folds[0]))
    signs = [np.empty((len(pairs.first), 3)) for _, pairs in sets]
    for fold in range(_FOLDS):
        guard = unweighted(folds[0] != fold, folds[1] != fold)
        for (faces, pairs), found in zip(sets, signs, strict=True):
            chosen, points = pairs[pairs.fold == fold], guard.points(faces.features)
            found[pairs.fold == fold] = guard.signs(points[chosen.first], points[chosen.second])

    scores = [score(faces.features, pairs) for faces, pairs in sets]
    rivals = _passing(scores[1], threshold)

    def offset_for(weights: np.ndarray) -> float:
        excess = scores[1] - signs[1] @ weights
        return threshold_at(excess[rivals], min(rate / rivals.mean(), 0.5))

    def self_matches(weights: np.ndarray) -> float:
        return min(np.mean(scores[2] >= signs[2] @ weights + offset_for(weights)), _SELF_MATCHES)

    steepest = _weights(scores[:2], signs[:2], threshold)
    weights = max((share * steepest for share in _SLOPES), key=self_matches)
    offset = offset_for(weights)
    people = len(np.unique(good.groups))
    margin = _CAUTION * max(1 / people - 1 / FEW_PEOPLE, 0) * scores[1].std()
    genuine = (scores[0] - signs[0] @ weights)[_passing(scores[0], threshold)]
    offset = float(np.clip(np.quantile(genuine, _MOST_FOR_CAUTION), offset, offset + margin))
    whole = unweighted(folds[0] >= 0, folds[1] >= 0)
    return replace(whole, weights=weights, offset=np.array(offset))


def _directions(features: np.ndarray, widths: Sequence[int], views: int) -> Directions:
    blank = Directions(np.array(widths), np.array(views), np.zeros(0), np.zeros(0))
    rows, lengths = blank.raw(features)
    spread = np.maximum(lengths.std(axis=0), _LEAST_SPREAD)
    return replace(blank, mean=rows.mean(axis=0), lengths=np.array([lengths.mean(axis=0), spread]))


def _filters(good: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Σ⁻¹ c / √(cᵀ Σ⁻¹ c) for each centre c, where Σ is the shrunken covariance of `good`."""
    count, size = good.shape
    shrinkage = max(size / (size + count), _LEAST_SHRINKAGE)
    rows, ridge = good * np.sqrt((1 - shrinkage) / count), shrinkage / size
    if size <= count:
        solved = np.linalg.solve(rows.T @ rows + ridge * np.eye(size), centres.T).T
    else:  # by Woodbury's identity
        inner = np.linalg.solve(rows @ rows.T + ridge * np.eye(count), rows @ centres.T)
        solved = (centres - inner.T @ rows) / ridge
    spread = np.sqrt(np.maximum((solved * centres).sum(axis=1, keepdims=True), 1e-12))
    return (solved / spread).astype(np.float32)


def _passing(scores: np.ndarray, threshold: float) -> np.ndarray:
    """However few pairs reach the threshold, others will come, so the best few always count."""
    return scores >= min(threshold, np.sort(scores)[-_LEAST_PAIRS:][0])


def _weights(scores: list[np.ndarray], signs: list[np.ndarray], threshold: float) -> np.ndarray:
    """What each sign is worth in score, in telling good genuine pairs from poor impostor pairs."""
    rows = []
    for values, found in zip(scores, signs, strict=True):
        rows.append(np.column_stack([values, -found])[_passing(values, threshold)])
    is_genuine = np.arange(len(rows[0]) + len(rows[1])) < len(rows[0])
    weights = fit_logistic(np.vstack(rows), is_genuine)[0]
    return weights[1:] / weights[0]
