"""The cascade's decisions (equation 1), and the thresholds that are learned for them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from patchface.eval.metrics import cautious_threshold, threshold_at
from patchface.eval.pairs import Pairs
from patchface.eval.scoring.scorers import Scorer

NEGLIGIBLE_LOSS = 0.0002
"""What "no loss" is taken to mean: about one pair in a benchmark of LFW's size."""

_CAUTION = 6
"""Other faces will reach further than these did, so bounds from n genuine pairs are widened by
this over √n: a tenth for 3,600 pairs."""
_LEAST_EVIDENCE = 2.0
"""No stage settles a pair nearer its threshold than this, however few pairs it learned on."""
_EARLY_FALSE_ACCEPTS = 0.2
"""The share of a false-accept budget that the early stages may spend."""


@dataclass(frozen=True)
class Thresholds:
    """A stage's thresholds. It passes on the scores from `reject` up to, but not at, `accept`."""

    threshold: float
    """Where it would decide alone."""
    reject: float
    accept: float

    def widened(self, factor: float) -> "Thresholds":
        below, above = self.threshold - self.reject, self.accept - self.threshold
        return Thresholds(
            self.threshold, self.threshold - factor * below, self.threshold + factor * above
        )


@dataclass(frozen=True)
class CalibratedScorer:
    """That of one stage. In a cascade, slope and offset make its scores log-likelihood ratios."""

    scorer: Scorer
    thresholds: Thresholds
    slope: float = 1.0
    offset: float = 0.0

    @property
    def width(self) -> int:
        """It scores this many of an embedding's first features."""
        return len(self.scorer.centre)

    def point(self, embedding: np.ndarray) -> np.ndarray:
        """One face at a time, since a product's rounding can depend on the row that it is in."""
        return self.scorer.points(embedding[None, : self.width])

    def compare(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """(N,) scores of the scorer's points, row by row."""
        return self.slope * self.scorer.compare(a, b).astype(float) + self.offset

    def score(self, features: np.ndarray, pairs: Pairs) -> np.ndarray:
        return self.slope * self.scorer.score(features[:, : self.width], pairs) + self.offset


@dataclass(frozen=True)
class Decisions:
    """For each pair: the stage that settled it, from 0; that stage's score; and its threshold."""

    stage: np.ndarray
    scores: np.ndarray
    thresholds: np.ndarray

    @classmethod
    def open(cls, pairs: int) -> "Decisions":
        """Nothing is settled yet, which the stage −1 stands for."""
        return cls(np.full(pairs, -1), np.zeros(pairs), np.zeros(pairs))

    @property
    def same(self) -> np.ndarray:
        return self.scores >= self.thresholds

    def settle(
        self, waiting: np.ndarray, scores: np.ndarray, stage: int, bounds: Thresholds
    ) -> np.ndarray:
        """Equation 1, for the pairs with these indices and scores. Return those that still wait."""
        rejected = scores < bounds.reject
        is_settled = rejected | (scores >= bounds.accept)
        settled = waiting[is_settled]
        self.stage[settled], self.scores[settled] = stage, scores[is_settled]
        self.thresholds[settled] = np.where(rejected[is_settled], bounds.reject, bounds.accept)
        return waiting[~is_settled]


def decide(scores: Sequence[np.ndarray], thresholds: Sequence[Thresholds]) -> Decisions:
    """From every stage's scores of every pair. The last stage must settle everything."""
    decisions, waiting = Decisions.open(len(scores[0])), np.arange(len(scores[0]))
    for stage, (values, bounds) in enumerate(zip(scores, thresholds, strict=True)):
        waiting = decisions.settle(waiting, values[waiting], stage, bounds)
    return decisions


def learn_thresholds(
    scores: Sequence[np.ndarray], same: np.ndarray, loss: float = 0.0, far: float | None = None
) -> list[Thresholds]:
    """Thresholds for each stage's (N,) log-likelihood ratios on pairs of unseen people.

    The early stages together may spoil a share `loss` of balanced pairs that the last stage would
    get right. The verdict is the most accurate one, or keeps false accepts to the rate `far`.
    """
    early = len(scores) - 1

    def threshold(stage: np.ndarray, rate: float | None) -> float:
        if rate is None:
            return cautious_threshold(stage[same], stage[~same])
        return threshold_at(stage[~same], rate)

    last = threshold(scores[-1], far and far * (1 - _EARLY_FALSE_ACCEPTS * bool(early)))
    right = (scores[-1] >= last) == same
    learned = []
    for stage in scores[:-1]:
        # Each kind of pair is half of a balanced set, so each may be spoilt at the full rate.
        reject_rate = accept_rate = max(loss, NEGLIGIBLE_LOSS) / early
        if far:
            accept_rate = min(accept_rate, far * _EARLY_FALSE_ACCEPTS / early)
        alone = threshold(stage, far)
        reject = -threshold_at(np.where(right, -stage, -np.inf)[same], reject_rate)
        accept = threshold_at(np.where(right, stage, -np.inf)[~same], accept_rate)
        bounds = Thresholds(alone, min(reject, alone), max(accept, alone))
        if not loss:
            bounds = bounds.widened(1 + _CAUTION / float(np.sqrt(same.sum())))
            bounds = Thresholds(
                alone,
                min(bounds.reject, alone - _LEAST_EVIDENCE),
                max(bounds.accept, alone + _LEAST_EVIDENCE),
            )
        learned.append(bounds)
    return [*learned, Thresholds(last, last, last)]
