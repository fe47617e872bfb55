"""LFW's protocol: each fold is judged with what was learned from the other folds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from patchface.eval.metrics import Roc, best_threshold
from patchface.files.errors import InputError

type Scoring = Callable[[np.ndarray], np.ndarray]
"""From a mask of the pairs that may be learned from, to the scores of all pairs."""


@dataclass(frozen=True)
class Outcome:
    """Arrays with one entry for each pair."""

    fold: np.ndarray
    same: np.ndarray
    scores: np.ndarray
    thresholds: np.ndarray

    @cached_property
    def right(self) -> np.ndarray:
        return (self.scores >= self.thresholds) == self.same

    @cached_property
    def fold_accuracies(self) -> dict[int, float]:
        return {int(k): float(self.right[self.fold == k].mean()) for k in np.unique(self.fold)}

    @property
    def accuracy(self) -> float:
        return float(np.mean(list(self.fold_accuracies.values())))

    @property
    def standard_error(self) -> float:
        """Of the mean over folds, which is not the folds' standard deviation."""
        accuracies = list(self.fold_accuracies.values())
        return float(np.std(accuracies, ddof=1) / np.sqrt(len(accuracies)))

    @cached_property
    def roc(self) -> Roc:
        return Roc.of(self.scores[self.same], self.scores[~self.same])

    def on(self, subset: np.ndarray) -> tuple[float, float] | None:
        """The share of a mask's pairs that are right, and its binomial standard error."""
        if not subset.any():
            return None
        accuracy = float(self.right[subset].mean())
        return accuracy, float(np.sqrt(accuracy * (1 - accuracy) / subset.sum()))


def cross_validate(scoring: Scoring, same: np.ndarray, fold: np.ndarray) -> Outcome:
    folds = np.unique(fold)
    if not 2 <= len(folds) <= 1000:
        raise InputError(f"The protocol needs from 2 to 1,000 folds, not {len(folds)}.")
    scores, thresholds = np.empty((2, len(same)))
    for number in folds:
        test = fold == number
        if same[~test].all() or not same[~test].any():
            raise InputError(
                f"The folds other than {number} need both same and different pairs to give it a "
                "threshold."
            )
        scored = scoring(~test)
        scores[test] = scored[test]
        thresholds[test] = best_threshold(scored[~test & same], scored[~test & ~same])
    return Outcome(fold, same, scores, thresholds)
