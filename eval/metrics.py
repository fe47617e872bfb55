"""Metrics, as pure functions of genuine and impostor scores.

A larger score means the same person. The tie rule: a pair is accepted when its score is at or
above the threshold, so pairs with equal scores are always decided alike.
"""

from dataclasses import dataclass

import numpy as np


def best_threshold(genuine: np.ndarray, impostor: np.ndarray) -> float:
    """The most accurate threshold: midway between two scores, and the middle one of equals."""
    values = np.unique(np.concatenate([genuine, impostor]).astype(np.float64))
    candidates = np.r_[values, np.inf]
    correct = accepted_at(genuine, candidates) - accepted_at(impostor, candidates)
    best = np.flatnonzero(correct == correct.max())
    index = best[len(best) // 2]
    if index == len(values):
        return float(np.nextafter(values[-1], np.inf))
    below, above = values[max(index - 1, 0)], values[index]
    midpoint = below / 2 + above / 2
    return float(midpoint if midpoint > below else above)


def cautious_threshold(genuine: np.ndarray, impostor: np.ndarray) -> float:
    """The strictest threshold whose balanced accuracy is within two standard errors of the best.

    Wrong labels and hopeless photos among the genuine pairs drag the very best one down, and it
    then accepts strangers for no real gain. If the two kinds do not overlap, it is their midpoint.
    """
    if genuine.min() > impostor.max():
        return best_threshold(genuine, impostor)
    candidates = np.unique(genuine)
    rejected = 1 - accepted_at(genuine, candidates) / len(genuine)
    errors = rejected + accepted_at(impostor, candidates) / len(impostor)
    best = rejected[errors.argmin()]
    slack = 2 * np.sqrt(best * (1 - best) / len(genuine))
    return float(candidates[errors <= errors.min() + slack].max())


def threshold_at(scores: np.ndarray, rate: float) -> float:
    """The lowest threshold that accepts at most this share of the scores."""
    index = len(scores) - 1 - min(int(rate * len(scores)), len(scores) - 1)
    return float(np.nextafter(np.partition(scores, index)[index].astype(float), np.inf))


def accepted_at(scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """How many of the scores each threshold accepts."""
    return len(scores) - np.searchsorted(np.sort(scores), thresholds, side="left")


def jackknife_error(replicates: np.ndarray) -> float:
    """The standard error of a figure, from its values with each unit of the sample left out."""
    return float(replicates.std() * np.sqrt(len(replicates) - 1))


@dataclass(frozen=True)
class OperatingPoint:
    false_accepts: float
    false_rejects: float
    accuracy: float

    @classmethod
    def of(cls, accepted: np.ndarray, same: np.ndarray) -> OperatingPoint:
        shares = accepted[~same], ~accepted[same], accepted == same
        return cls(*(float(share.mean()) for share in shares))

    def __str__(self) -> str:
        return f"{self.false_accepts:.2%} false accepts, {self.false_rejects:.2%} false rejects"


@dataclass(frozen=True)
class Roc:
    """Rates at each distinct score, from accepting nothing to accepting everything."""

    false_accepts: np.ndarray
    true_accepts: np.ndarray
    impostors: int

    @classmethod
    def of(cls, genuine: np.ndarray, impostor: np.ndarray) -> Roc:
        thresholds = np.r_[np.inf, np.unique(np.concatenate([genuine, impostor]))[::-1]]
        false, true = (accepted_at(x, thresholds) / len(x) for x in (impostor, genuine))
        return cls(false, true, len(impostor))

    @property
    def area(self) -> float:
        return float(np.trapezoid(self.true_accepts, self.false_accepts))

    @property
    def equal_error_rate(self) -> float:
        """Where the curve, drawn with straight lines, has false accepts equal to false rejects."""
        gap = self.false_accepts - (1 - self.true_accepts)
        return float(np.interp(0, gap, self.false_accepts))

    def true_accepts_at(self, false_accepts: float) -> float | None:
        """The best rate within this budget; None if one impostor pair would already exceed it."""
        if false_accepts < 1 / self.impostors:
            return None
        return float(self.true_accepts[self.false_accepts <= false_accepts].max())
