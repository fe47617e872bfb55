"""The cascade's decisions (equation 1), and the thresholds that are learned for them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from patchface.eval.metrics import cautious_threshold, threshold_at
from patchface.eval.pairs import Pairs
from patchface.eval.scoring.guard import Guard, OnFeatures
from patchface.eval.scoring.scorers import Scorer
from patchface.eval.scoring.tail import Tail

NEGLIGIBLE_LOSS = 0.0002
"""What "no loss" is taken to mean: about one pair in a benchmark of LFW's size."""

DEFAULT_FALSE_ACCEPTS, _AFFORDABLE = 0.0025, 0.025
"""A wrong "same" is the worse mistake. So the most accurate threshold is raised to this rate, if
that costs at most this share of the genuine pairs."""

_CAUTION = 6
"""Other faces will reach further than these did, so bounds from n genuine pairs are widened by
this over √n: a tenth for 3,600 pairs."""
_LEAST_EVIDENCE = 2.0
"""No stage settles a pair nearer its threshold than this, however few pairs it learned on."""
EARLY_FALSE_ACCEPTS = 0.2
"""The share of a false-accept budget that the early stages may spend."""


@dataclass(frozen=True)
class Thresholds:
    """A stage's thresholds. It passes on the scores from `reject` up to, but not at, `accept`."""

    threshold: float
    """Where it would decide alone."""
    reject: float
    accept: float

    def widened(self, factor: float) -> Thresholds:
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
    guard: Guard | None = None
    """Version 0.2.0 fitted none."""
    tail: Tail | None = None
    """The last stage has one, for searches."""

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

    def from_products(self, products: np.ndarray) -> np.ndarray:
        """The scores that products of its scorer's `sides` stand for."""
        return self.slope * self.scorer.from_products(products.astype(float)) + self.offset

    def to_product(self, score: float) -> float:
        raw = (score - self.offset) / self.slope
        return raw * abs(raw) if self.scorer.name == "euclidean" else raw

    def bars(self, features: np.ndarray, pairs: Pairs) -> np.ndarray:
        """What the guard asks of each pair's score."""
        if self.guard is None:
            return np.full(len(pairs.first), -np.inf)
        return pairs.scores(OnFeatures(self.guard), features)


@dataclass(frozen=True)
class Decisions:
    """For each pair: the stage that settled it, from 0; and that stage's score and threshold."""

    stage: np.ndarray
    scores: np.ndarray
    thresholds: np.ndarray
    unsure: np.ndarray
    """Its score reaches the threshold, but not the guard's bar."""

    @classmethod
    def open(cls, pairs: int) -> Decisions:
        """Nothing is settled yet, which the stage −1 stands for."""
        return cls(np.full(pairs, -1), np.zeros(pairs), np.zeros(pairs), np.zeros(pairs, bool))

    @property
    def same(self) -> np.ndarray:
        return (self.scores >= self.thresholds) & ~self.unsure

    def settle(
        self,
        waiting: np.ndarray,
        scores: np.ndarray,
        stage: int,
        bounds: Thresholds,
        bars: np.ndarray | float,
    ) -> np.ndarray:
        """Equation 1, for the pairs with these indices and scores. Return those that still wait.

        An unsure pair waits too, since a later stage may do better.
        """
        rejected, accepted = scores < bounds.reject, scores >= bounds.accept
        is_settled, is_unsure = rejected | accepted, accepted & (scores < bars)
        settled = waiting[is_settled]
        self.stage[settled], self.scores[settled] = stage, scores[is_settled]
        self.thresholds[settled] = np.where(rejected[is_settled], bounds.reject, bounds.accept)
        self.unsure[waiting] = is_unsure
        return waiting[~is_settled | is_unsure]


def decide(
    scores: Sequence[np.ndarray],
    thresholds: Sequence[Thresholds],
    bars: Sequence[np.ndarray] | None = None,
) -> Decisions:
    """From every stage's scores of every pair and, unless it is to be unguarded, their bars."""
    decisions, waiting = Decisions.open(len(scores[0])), np.arange(len(scores[0]))
    for stage, (values, bounds) in enumerate(zip(scores, thresholds, strict=True)):
        least = bars[stage][waiting] if bars else -np.inf
        waiting = decisions.settle(waiting, values[waiting], stage, bounds, least)
    return decisions


def decide_pairs(
    stages: Sequence[CalibratedScorer], features: np.ndarray, pairs: Pairs
) -> Decisions:
    """A model's verdicts, from all of its networks' features."""
    scores = [stage.score(features, pairs) for stage in stages]
    bars = [stage.bars(features, pairs) for stage in stages]
    return decide(scores, [stage.thresholds for stage in stages], bars)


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

    last = threshold(scores[-1], far and far * (1 - EARLY_FALSE_ACCEPTS * bool(early)))
    if far is None:
        strict, genuine = threshold(scores[-1], DEFAULT_FALSE_ACCEPTS), scores[-1][same]
        if np.mean((last <= genuine) & (genuine < strict)) <= _AFFORDABLE:
            last = max(last, strict)
    right = (scores[-1] >= last) == same
    learned = []
    for stage in scores[:-1]:
        # Each kind of pair is half of a balanced set, so each may be spoilt at the full rate.
        reject_rate = accept_rate = max(loss, NEGLIGIBLE_LOSS) / early
        if far:
            accept_rate = min(accept_rate, far * EARLY_FALSE_ACCEPTS / early)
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
