"""Whether one model is more accurate than another on the same pairs."""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr, stdtr

from patchface.eval.protocol import Outcome

LEVEL = 0.05


@dataclass(frozen=True)
class Comparison:
    difference: float
    """The first model's accuracy less the second's."""
    standard_error: float
    """Of that difference, over the folds."""
    p_pairs: float
    """McNemar's exact test, on the pairs that only one of them gets right."""
    p_folds: float
    """The paired t-test on the folds. It holds though pairs that share people hang together."""

    @property
    def is_shown(self) -> bool:
        """Both two-sided tests must agree."""
        return max(self.p_pairs, self.p_folds) < LEVEL

    def sentence(self, first: str, second: str) -> str:
        points = f"{abs(100 * self.difference):.2f} ± {100 * self.standard_error:.2f} points"
        ahead, behind = (first, second) if self.difference >= 0 else (second, first)
        tests = f"McNemar's p = {self.p_pairs:.2g}; over folds, p = {self.p_folds:.2g}"
        if self.is_shown:
            return f"{ahead} beats {behind} by {points} ({tests})."
        return f"{first} and {second} are not told apart: {ahead} is ahead by {points} ({tests})."


def compare(first: Outcome, second: Outcome) -> Comparison:
    wins, losses = (int((a.right & ~b.right).sum()) for a, b in ((first, second), (second, first)))
    p_pairs = min(1.0, 2 * float(bdtr(min(wins, losses), wins + losses, 0.5)))
    gaps = np.array([x - second.fold_accuracies[k] for k, x in first.fold_accuracies.items()])
    mean, error = float(gaps.mean()), float(gaps.std(ddof=1) / np.sqrt(len(gaps)))
    p_folds = 2 * float(stdtr(len(gaps) - 1, -abs(mean) / error)) if error else float(not mean)
    return Comparison(mean, error, p_pairs, p_folds)
