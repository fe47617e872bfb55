"""The cascade paper's large-margin metric (equations 4 and 5).

The paper's b − d(x, y) is used as the score, so that larger means the same person:

    score = b − (x − y)ᵀ A (x − y) + 2 xᵀ B y
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from patchface.eval.metrics import best_threshold
from patchface.eval.pairs import Pairs
from patchface.eval.scoring.quadratic import Quadratic

RATES = (0.3, 3.0, 30.0)
_MAX_EPOCHS, _PATIENCE = 20, 2
_HALF_BATCH = 128
_GAP = 6
"""The distance, in margins, between the mean genuine and the mean impostor score at the start."""


@dataclass(frozen=True)
class LargeMargin:
    a: np.ndarray
    b: np.ndarray
    bias: float = 0.0

    @classmethod
    def random(cls, size: int, seed: int = 0) -> LargeMargin:
        """The paper's start: A = W Wᵀ and B = V Vᵀ, with standard normal W and V."""
        w, v = np.random.default_rng(seed).standard_normal((2, size, size), np.float32)
        return cls(w @ w.T, v @ v.T)

    @classmethod
    def like(cls, metric: Quadratic) -> LargeMargin:
        """The A, B and b that give this metric's scores."""
        own = metric.basis @ metric.own @ metric.basis.T
        cross = (metric.basis * metric.cross) @ metric.basis.T
        return cls(-own.astype("f4"), (cross / 2 + own).astype("f4"), metric.offset)

    def metric(self) -> Quadratic:
        a, b = self.a.astype(float), self.b.astype(float)
        return Quadratic.of(np.eye(len(a)), -a, 2 * (a + b), self.bias)

    def scores(self, features: np.ndarray, pairs: Pairs) -> np.ndarray:
        return pairs.apply(self._compare, features)

    def _compare(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.bias + (2 * (x @ self.b) * y - ((x - y) @ self.a) * (x - y)).sum(axis=1)

    def normalised(self, features: np.ndarray, pairs: Pairs) -> LargeMargin:
        """The same ranking, shifted and scaled so that a margin of 1 reaches the hard pairs."""
        scores = self.scores(features, pairs)
        genuine, impostor = scores[pairs.same], scores[~pairs.same]
        factor = float(_GAP / max(abs(genuine.mean() - impostor.mean()), 1e-12))
        bias = self.bias - best_threshold(genuine, impostor)
        return LargeMargin(self.a * factor, self.b * factor, bias * factor)

    def hinge(self, features: np.ndarray, pairs: Pairs) -> float:
        """Equation 4, for the mean pair."""
        return float(
            np.maximum(1 - np.where(pairs.same, 1, -1) * self.scores(features, pairs), 0).mean()
        )

    def step(self, x: np.ndarray, y: np.ndarray, sign: np.ndarray, rate: float) -> LargeMargin:
        """Equation 5, averaged over a batch. B takes the symmetric half of the paper's update."""
        active = sign * self._compare(x, y) <= 1
        weight = (rate / len(sign) * sign[active]).astype("f4")[:, None]
        x, y = x[active], y[active]
        product = (weight * x).T @ y
        return replace(
            self,
            a=self.a - (weight * (x - y)).T @ (x - y),
            b=self.b + product + product.T,
            bias=self.bias + float(weight.sum()) / 100,
        )


def epochs(
    start: LargeMargin, features: np.ndarray, pairs: Pairs, rate: float
) -> Iterator[LargeMargin]:
    """The start, then the metric after each pass. Each batch is half genuine and half impostor."""
    random, model = np.random.default_rng(0), start
    kinds = [np.flatnonzero(pairs.same), np.flatnonzero(~pairs.same)]
    count = max(map(len, kinds))
    while True:
        yield model
        order = np.column_stack([np.resize(random.permutation(kind), count) for kind in kinds])
        for at in range(0, count, _HALF_BATCH):
            batch = order[at : at + _HALF_BATCH].ravel()
            x, y = features[pairs.first[batch]], features[pairs.second[batch]]
            model = model.step(x, y, np.where(pairs.same[batch], 1, -1), rate)


def choose_schedule(
    start: LargeMargin, features: np.ndarray, training: Pairs, validation: Pairs
) -> tuple[float, int]:
    """The rate and the number of passes that do best on people that `start` has not seen."""
    trials = []
    for rate in RATES:
        losses = []
        for model in islice(epochs(start, features, training, rate), _MAX_EPOCHS + 1):
            losses.append(model.hinge(features, validation))
            if len(losses) - 1 - np.argmin(losses) >= _PATIENCE:
                break
        trials.append((min(losses), int(np.argmin(losses)), rate))
    _, passes, rate = min(trials)
    return rate, passes
