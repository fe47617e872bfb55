"""What the cascade paper shows of a cascade: each stage's share, Table I, and Figure 7's curves."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from patchface.eval.pairs import Pairs
from patchface.eval.protocol import Outcome
from patchface.eval.scoring.cascade import Decisions, Thresholds, decide


@dataclass(frozen=True)
class TableRow:
    method: str
    scorer: str
    accuracy: float
    standard_error: float
    milliseconds: float


@dataclass(frozen=True)
class Sweep:
    """One stage's thresholds moved in and out together, the other stages' staying as they are."""

    margins: list[float]
    """Half of the distance from `reject` to `accept`: the paper's thr."""
    accuracies: list[float]
    shares: list[float]
    """Of the pairs that reach the stage, those that it settles."""
    chosen: float


@dataclass(frozen=True)
class CascadeStudy:
    pairs: Pairs
    scores: Sequence[np.ndarray]
    thresholds: Sequence[Thresholds]
    milliseconds: Sequence[float]
    """For a face through the nets that each stage adds."""
    table: Sequence[TableRow]
    settled_by: np.ndarray
    """The stage that gives each pair's verdict, once the guards have passed unsure pairs on."""

    @cached_property
    def decisions(self) -> Decisions:
        return decide(self.scores, self.thresholds)

    def outcome(self, decisions: Decisions) -> Outcome:
        return Outcome(self.pairs.fold, self.pairs.same, decisions.scores, decisions.thresholds)

    def alone(self, stage: int) -> Outcome:
        """If this stage decided every pair, at its own threshold."""
        threshold = self.thresholds[stage].threshold
        return self.outcome(
            decide([self.scores[stage]], [Thresholds(threshold, threshold, threshold)])
        )

    @property
    def mean_milliseconds(self) -> float:
        """For a face of the mean pair, which pays for each stage that it reaches."""
        return float(np.cumsum(self.milliseconds)[self.settled_by].mean())

    def sweep(self, stage: int) -> Sweep:
        learned, scores = self.thresholds[stage], self.scores[stage]
        bounds = Thresholds(
            learned.threshold,
            *np.clip([learned.reject, learned.accept], scores.min(), scores.max()),
        )
        chosen = (bounds.accept - bounds.reject) / 2
        bounds = (
            bounds
            if chosen
            else Thresholds(bounds.threshold, bounds.threshold - 1, bounds.threshold + 1)
        )
        sweep = Sweep([], [], [], chosen)
        for factor in np.linspace(0, 2, 41):
            moved = bounds.widened(factor)
            decisions = decide(
                self.scores, [*self.thresholds[:stage], moved, *self.thresholds[stage + 1 :]]
            )
            sweep.margins.append((moved.accept - moved.reject) / 2)
            sweep.accuracies.append(self.outcome(decisions).accuracy)
            sweep.shares.append(
                (decisions.stage == stage).sum() / max((decisions.stage >= stage).sum(), 1)
            )
        return sweep

    def figures(self) -> dict[str, Any]:
        stages = [
            {
                "stage": index + 1,
                "share": float((self.settled_by == index).mean()),
                "accuracy": self.alone(index).accuracy,
                "standard_error": self.alone(index).standard_error,
                "milliseconds": self.milliseconds[index],
                **{name: x if np.isfinite(x) else None for name, x in asdict(bounds).items()},
            }
            for index, bounds in enumerate(self.thresholds)
        ]
        table = list(map(asdict, self.table))
        return {"stages": stages, "mean_milliseconds": self.mean_milliseconds, "table": table}
