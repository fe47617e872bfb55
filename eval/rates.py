"""True accepts at given false-accept rates, over trials, with errors that allow for shared people.

The threshold for a rate is BLUFR's: the k-th highest of n impostor scores, where k is rate × n,
rounded. If ties would let more than k through, it is the next score above them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from patchface.eval.metrics import accepted_at, jackknife_error

ENOUGH_FALSE_ACCEPTS = 10
"""A threshold that rests on fewer is too unsteady for a standard error."""

_GRID = (*(float(f"{digit}e{power}") for power in range(-6, 0) for digit in range(1, 10)), 1.0)
"""The false-accept rates at which a curve is read."""


@dataclass(frozen=True)
class Tally:
    """How many genuine and impostor scores reach each threshold."""

    thresholds: np.ndarray
    """(L,), falling. A score of infinity is accepted whatever the threshold."""
    true: np.ndarray
    false: np.ndarray
    genuine: int
    impostors: int
    """The two totals also count what lies below the last threshold."""

    @classmethod
    def of(cls, genuine: np.ndarray, impostor: np.ndarray) -> Tally:
        """A score of minus infinity is never accepted."""
        values = np.unique(np.r_[genuine, impostor])
        thresholds = values[values > -np.inf][::-1]
        true, false = (accepted_at(x, thresholds) for x in (genuine, impostor))
        return cls(thresholds, true, false, len(genuine), len(impostor))

    def at(self, rates: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
        """The true-accept rate and the threshold for each; NaN where no threshold gives it."""
        allowed = np.maximum(np.floor(np.multiply(rates, self.impostors) + 0.5), 1)
        reaching, within = (np.searchsorted(self.false, allowed, x) for x in ("left", "right"))
        count = np.where(np.equal(rates, 1), within, np.minimum(reaching + 1, within))
        top = self.thresholds[0] if len(self.thresholds) else 0.0
        thresholds = np.r_[np.nextafter(top, np.inf), self.thresholds][count]
        shares = np.r_[np.nan if top == np.inf else 0, self.true][count] / (self.genuine or np.nan)
        return shares, thresholds


@dataclass(frozen=True)
class Rates:
    """A curve. Each array has a column for each of `false_accepts`, with NaN if not measurable."""

    false_accepts: tuple[float, ...]
    trials: np.ndarray
    """(T, R): the true-accept rates."""
    thresholds: np.ndarray
    """(T, R)"""
    replicates: np.ndarray
    """(P, R): the trials' mean with each part of the people left out, and thresholds set anew."""
    genuine: float
    impostors: float
    """In the mean trial."""

    @classmethod
    def of(cls, tallies: Iterable[Tally], most: float = 1.0) -> Rates:
        """One trial: the tally of everybody, and then one without each part of the people."""
        rates, others = tuple(rate for rate in _GRID if rate <= most), iter(tallies)
        whole = next(others)
        read = np.array([whole.at(rates), *(x.at(rates) for x in others)])
        read[..., np.multiply(rates, whole.impostors) < 1] = np.nan
        return cls(rates, read[:1, 0], read[:1, 1], read[1:, 0], whole.genuine, whole.impostors)

    @classmethod
    def joined(cls, trials: Sequence[Rates]) -> Rates:
        return cls(
            trials[0].false_accepts,
            np.vstack([x.trials for x in trials]),
            np.vstack([x.thresholds for x in trials]),
            np.mean([x.replicates for x in trials], axis=0),
            *np.mean([(x.genuine, x.impostors) for x in trials], axis=0).tolist(),
        )

    @property
    def mean(self) -> np.ndarray:
        return self.trials.mean(axis=0)

    @property
    def deviation(self) -> np.ndarray:
        """Of the trials, with ddof = 1 as in BLUFR's toolkit; 0 for a single trial."""
        return self.trials.std(axis=0, ddof=int(len(self.trials) > 1))

    def figures(self, rate: float) -> dict[str, Any]:
        """At one of `false_accepts`, with None for what is not measurable."""
        column = self.false_accepts.index(rate)
        replicates = self.replicates[:, column]
        has_error = rate * self.impostors >= ENOUGH_FALSE_ACCEPTS and np.isfinite(replicates).all()
        return {
            "mean": finite(self.mean[column]),
            "deviation": finite(self.deviation[column]),
            "standard_error": jackknife_error(replicates) if has_error else None,
            "threshold": finite(self.thresholds[:, column].mean()),
            "trials": list(map(finite, self.trials[:, column])),
            "replicates": replicates.tolist() if has_error else None,
        }


def finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
