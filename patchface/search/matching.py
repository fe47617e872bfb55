"""What searching, grouping and auditing ask of a model: factors, thresholds, and its guard."""

import math

import numpy as np

from patchface.eval.scoring.cascade import CalibratedScorer
from patchface.files.errors import InputError
from patchface.files.naming import command
from patchface.model.model import Model

_ROWS = 2048
_SAMPLED_PEOPLE = 2000

POOR = "it is too poor for this model: blurred, dark, tiny or covered"


def sides(
    stage: CalibratedScorer, features: np.ndarray, chosen: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The stage's factors of (N, D) embeddings, or of some, in float32 and without a copy of them.

    For a cosine, the two are one array.
    """
    count, points = len(features if chosen is None else chosen), np.empty(0)
    for start in range(0, count or 1, _ROWS):
        rows = slice(start, start + _ROWS)
        block = stage.scorer.points(
            features[rows if chosen is None else chosen[rows], : stage.width]
        )
        if not start:
            points = np.empty((count, block.shape[1]), np.float32)
        points[rows] = block
    return stage.scorer.sides(points)


class Matcher:
    """A model's last stage, which has seen the features of every net."""

    def __init__(self, model: Model) -> None:
        model.prepare_verdicts()
        self.stage = stage = model.scorers[-1]
        if not (stage.tail and stage.guard):
            raise InputError(
                f"{model.folder} is not calibrated for searches. Run {command('calibrate')} again."
            )
        self.tail, self._guard = stage.tail, stage.guard

    def threshold(self, share: float, faces: int, shift: float = 0.0) -> float:
        """What a share of strangers reach with the best of so many faces, and at least what one
        pair must."""
        wanted = self.tail.threshold(false_accept_rate(share, faces)) + shift
        return max(wanted, self.stage.thresholds.threshold)

    def shift(self, features: np.ndarray, people: np.ndarray) -> float:
        """How much more alike these people are than the calibration's, by one face of each."""
        firsts = np.unique(people, return_index=True)[1]
        left, right = sides(self.stage, features[evenly(firsts, _SAMPLED_PEOPLE)])
        products = (left @ right.T)[np.tri(len(left), k=-1, dtype=bool)]
        return self.tail.shift(self.stage.from_products(products))

    def scores(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Of (N, D) embeddings, row by row."""
        return self.stage.compare(self.stage.scorer.points(a), self.stage.scorer.points(b))

    def accepts(
        self, a: np.ndarray, b: np.ndarray, scores: np.ndarray, threshold: np.ndarray | float
    ) -> np.ndarray:
        """Which pairs of embeddings reach a search's threshold, and the guard's bar.

        The bar was set for one pair too, so it is raised as far as the threshold is.
        """
        accepted = scores >= threshold
        lowered = scores - np.maximum(threshold - self.stage.thresholds.threshold, 0)
        accepted[accepted] = lowered[accepted] >= self._bars(a[accepted], b[accepted])
        return accepted

    def are_poor(self, features: np.ndarray) -> np.ndarray:
        """Too poor to stand for a person: a quarter of genuine pairs would miss the face's bar."""
        return self._bars(features, features) > self.tail.genuine[25]

    def are_unusable(self, features: np.ndarray) -> np.ndarray:
        """Half would. Faces that are merely hard are worth training on."""
        return self._bars(features, features) > self.tail.genuine[50]

    def _bars(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """What the guard asks of (N, D) embeddings, row by row."""
        bars, guard = np.empty(len(a)), self._guard
        for start in range(0, len(a), _ROWS):
            rows = slice(start, start + _ROWS)
            first = guard.points(a[rows])
            bars[rows] = guard.compare(first, first if b is a else guard.points(b[rows]))
        return bars


def false_accept_rate(share: float, faces: int) -> float:
    """The rate for one pair at which a share of strangers match any of so many faces."""
    return -math.expm1(math.log1p(-share) / max(faces, 1))


def evenly(items: np.ndarray, most: int) -> np.ndarray:
    return items[:: math.ceil(len(items) / most) or 1]
