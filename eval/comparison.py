"""Whether one model is more accurate than another on the same pairs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr, stdtr

from patchface.eval.metrics import jackknife_error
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
    def p(self) -> float:
        """Both two-sided tests must agree."""
        return max(self.p_pairs, self.p_folds)

    @property
    def is_shown(self) -> bool:
        return self.p < LEVEL

    @property
    def tests(self) -> str:
        return f"McNemar's p = {self.p_pairs:.2g}; over folds, p = {self.p_folds:.2g}"

    def sentence(self, first: str, second: str) -> str:
        return finding(first, second, self, self.is_shown, self.tests)


@dataclass(frozen=True)
class RateComparison:
    """Of two rates that were measured on all pairs of the same people."""

    difference: float
    standard_error: float
    p: float
    """The t-test, on a jackknife over parts of the people."""

    @property
    def tests(self) -> str:
        return f"over people, p = {self.p:.2g}"


def finding(
    first: str, second: str, found: Comparison | RateComparison, is_shown: bool, tests: str
) -> str:
    points = f"{abs(100 * found.difference):.2f} ± {100 * found.standard_error:.2f} points"
    ahead, behind = (first, second) if found.difference >= 0 else (second, first)
    if is_shown:
        return f"{ahead} beats {behind} by {points} ({tests})."
    lead = f"{ahead} is ahead by {points}" if found.difference else "they are level"
    return f"{first} and {second} do not differ significantly: {lead} ({tests})."


def compare(first: Outcome, second: Outcome) -> Comparison:
    wins, losses = (int((a.right & ~b.right).sum()) for a, b in ((first, second), (second, first)))
    p_pairs = min(1.0, 2 * float(bdtr(min(wins, losses), wins + losses, 0.5)))
    gaps = np.array([x - second.fold_accuracies[k] for k, x in first.fold_accuracies.items()])
    mean, error = float(gaps.mean()), float(gaps.std(ddof=1) / np.sqrt(len(gaps)))
    return Comparison(mean, error, p_pairs, _t_test(mean, error, len(gaps)))


def compare_rates(difference: float, replicates: np.ndarray) -> RateComparison:
    """`replicates` are the difference with each part of the people left out."""
    error = jackknife_error(replicates)
    return RateComparison(difference, error, _t_test(difference, error, len(replicates)))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false finding among them stays within the level."""
    order = np.argsort(p_values)
    rising = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return rising.clip(max=1)[np.argsort(order)].tolist()


def _t_test(mean: float, error: float, units: int) -> float:
    return 2 * float(stdtr(units - 1, -abs(mean) / error)) if error else float(not mean)
