"""Which of several ways to embed the same labelled faces tells their people apart best.

Accuracy cannot choose: on 20 people a good net is as accurate with its colours swapped. The gap
between genuine and impostor cosines can, since most of its noise is the same for every way.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from patchface.eval.agreement import drift
from patchface.eval.metrics import Roc, jackknife_error
from patchface.eval.scoring.diagnosis import IndistinctError, check_features, check_scores
from patchface.eval.scoring.scorers import unit

_LEVEL = 0.05
"""Of each one-sided test. A winner must pass all of them, so they need no correction."""
_ALIKE = 0.12
"""Embeddings that differ by this share of their spread give the same verdicts, as int8's do."""


@dataclass(frozen=True, eq=False)
class Separation:
    features: np.ndarray
    """(N, D), of length 1."""
    gap: float
    """The mean cosine of genuine pairs, less that of impostor pairs."""
    gaps_without: np.ndarray
    """(people,): the gap with each person left out."""
    deviations: float
    """The gap, in standard deviations of the impostors' cosines."""
    equal_error_rate: float
    is_usable: bool
    """Whether it tells people apart well enough to be given a threshold."""

    @classmethod
    def of(cls, features: np.ndarray, people: np.ndarray) -> Separation:
        """Of (N, D) embeddings, of three or more people who have two or more each."""
        if not np.isfinite(features).all():  # the wrong scale can overflow a net
            features = np.ones_like(features)
        features = unit(features.astype(float))
        first, second = np.triu_indices(len(people), 1)
        cosines, same = (features @ features.T)[first, second], people[first] == people[second]
        genuine, impostor = cosines[same], cosines[~same]
        kept = ((people[first] != x) & (people[second] != x) for x in np.unique(people))
        without = [cosines[x & same].mean() - cosines[x & ~same].mean() for x in kept]
        gap, roc = float(genuine.mean() - impostor.mean()), Roc.of(genuine, impostor)
        try:
            check_features(features)
            check_scores(roc, features, is_own=False)
            is_usable = True
        except IndistinctError:
            is_usable = False
        deviations = gap / max(float(impostor.std()), 1e-9)
        return cls(features, gap, np.array(without), deviations, roc.equal_error_rate, is_usable)

    def lead_over(self, other: Separation) -> tuple[float, float]:
        """How much wider its gap is, and the standard error of that.

        Pairs that share a person hang together, so the error is a jackknife over the people.
        """
        leads = self.gaps_without - other.gaps_without
        return self.gap - other.gap, jackknife_error(leads)

    def beats(self, other: Separation) -> bool:
        """Input that only spreads all embeddings apart widens the gap too, but is no better."""
        lead, error = self.lead_over(other)
        is_shown = lead > error * stdtrit(len(self.gaps_without) - 1, 1 - _LEVEL)
        return bool(is_shown) and self.deviations > other.deviations

    def dwarfs(self, other: Separation) -> bool:
        """Whether it is so far ahead that a few faces are enough to show it."""
        return self.gap > 2 * abs(other.gap) and self.deviations > 1.25 * other.deviations

    def is_like(self, other: Separation) -> bool:
        shapes_match = self.features.shape == other.features.shape
        return shapes_match and drift(self.features, other.features) <= _ALIKE


def contenders(ways: Sequence[Separation]) -> list[int]:
    """The index of the best usable way, then those of the ways that it does not clearly beat.

    Ways that give the same embeddings count as one, and the first of them stands for it.
    """
    usable = sorted((n for n, x in enumerate(ways) if x.is_usable), key=lambda n: -ways[n].gap)
    if not usable:
        return []
    best = ways[usable[0]]
    alike = [n for n in usable if best.is_like(ways[n])]
    return [min(alike), *(n for n in usable if n not in alike and not best.beats(ways[n]))]
