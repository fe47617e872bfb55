"""Whether a cheaper way to run a net gives the verdicts that the exact way gives."""

from dataclasses import dataclass

import numpy as np

from patchface.eval.metrics import cautious_threshold
from patchface.eval.scoring.scorers import unit

_MAX_DRIFT, _MAX_CHANGED, _MAX_LOSS = 0.12, 0.01, 0.001


@dataclass(frozen=True)
class Agreement:
    drift: float
    changed: float
    """The share of balanced pairs whose verdict changes, at the exact features' threshold."""
    loss: float
    """The balanced accuracy that those changes cost."""
    standard_error: float
    """Of `loss`. Pairs at the threshold fall either way, so a small sample shows some by chance."""

    @property
    def holds(self) -> bool:
        is_near = self.drift <= _MAX_DRIFT and self.changed <= _MAX_CHANGED
        return is_near and self.loss <= _MAX_LOSS + 2 * min(self.standard_error, _MAX_LOSS)

    def __str__(self) -> str:
        return (
            f"embeddings move by {self.drift:.1%} of their spread, {self.changed:.2%} of the "
            f"verdicts change, and accuracy by {-100 * self.loss:+.2f} points"
        )


def drift(exact: np.ndarray, approximate: np.ndarray) -> float:
    """The error of embeddings beside their spread, which is what tells faces apart."""
    spread = np.linalg.norm(exact - exact.mean(axis=0))
    return float(np.linalg.norm(approximate - exact) / spread) if spread else np.inf


def agreement(exact: np.ndarray, approximate: np.ndarray, people: np.ndarray) -> Agreement:
    """Over all pairs of the (N, D) embeddings, scored by their centred cosine."""
    pairs = np.triu_indices(len(people), 1)
    same = people[pairs[0]] == people[pairs[1]]
    before, after = (
        (x @ x.T)[pairs] for x in (unit(y - exact.mean(axis=0)) for y in (exact, approximate))
    )
    threshold = cautious_threshold(before[same], before[~same])
    spoilt = ((before >= threshold) == same).astype(float) - ((after >= threshold) == same)
    weighted = spoilt * np.where(same, 0.5 / same.sum(), 0.5 / (~same).sum())
    changed, error = float(np.abs(weighted).sum()), float(np.linalg.norm(weighted))
    return Agreement(drift(exact, approximate), changed, float(weighted.sum()), error)
