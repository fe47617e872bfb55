"""The scores of all pairs of faces, a tile at a time, so that memory stays flat."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from patchface.eval.pairs import Pairs
from patchface.eval.scoring.cascade import CalibratedScorer, Decisions, decide
from patchface.eval.scoring.guard import Guard

TILE = 1024

type Hits = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Some pairs: their first faces, their second faces, and their scores."""


class ScoreMatrix:
    """By the last of the stages, unless an earlier one settles a pair.

    No threshold of the last stage's changes such a pair, so its score is plus or minus infinity.
    """

    def __init__(
        self,
        stages: Sequence[CalibratedScorer],
        features: np.ndarray,
        on_progress: Callable[[float], None] = lambda _: None,
    ) -> None:
        """`on_progress` is told the share of the pairs that `hits` has gone through."""
        self.stages, self._features, self._on_progress = stages, features, on_progress
        self._points = [x.scorer.points(features[:, : x.width]) for x in stages]
        self._sides = [
            stage.scorer.sides(points.astype(np.float32, copy=False))
            for stage, points in zip(stages, self._points, strict=True)
        ]

    def tile(self, rows: np.ndarray, columns: np.ndarray, *, accepts: bool = True) -> np.ndarray:
        """Without `accepts`, a pair that an early stage accepts has the last stage's score."""
        last = scores = self._stage(-1, rows, columns)
        for number in reversed(range(len(self.stages) - 1)):
            early, bounds = self._stage(number, rows, columns), self.stages[number].thresholds
            scores = np.where(early < bounds.reject, -np.inf, scores)
            np.copyto(scores, np.inf if accepts else last, where=early >= bounds.accept)
        return scores

    def score(self, first: int, second: int) -> float:
        return float(self._stage(-1, np.array([first]), np.array([second]))[0, 0])

    def hits(self, faces: np.ndarray, floor: float) -> Iterator[Hits]:
        """Each pair of these faces that scores above `floor`, once."""
        corners = list(combinations_with_replacement(range(0, len(faces), TILE), 2))
        for done, (top, left) in enumerate(corners, 1):
            rows, columns = faces[top : top + TILE], faces[left : left + TILE]
            scores = self.tile(rows, columns)
            is_hit = scores > floor
            found = np.flatnonzero(np.triu(is_hit, 1) if top == left else is_hit)
            row, column = np.divmod(found, len(columns))
            yield rows[row], columns[column], scores.ravel()[found]
            self._on_progress(done / len(corners))

    def verdicts(self, first: np.ndarray, second: np.ndarray) -> Decisions:
        """Of some pairs, by the stages' thresholds and guards."""
        unknown = np.zeros(len(first), bool)
        pairs, scores, bars = Pairs(first, second, unknown, unknown), [], []
        for stage, points, seen in zip(self.stages, self._points, self._guarded, strict=True):
            scores.append(pairs.apply(stage.compare, points))
            unguarded = np.full(len(first), -np.inf)
            bars.append(pairs.apply(stage.guard.compare, seen) if stage.guard else unguarded)
        return decide(scores, [stage.thresholds for stage in self.stages], bars)

    @cached_property
    def _guarded(self) -> list[np.ndarray]:
        return [_guard_points(stage.guard, self._features) for stage in self.stages]

    def _stage(self, number: int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        (left, right), stage = self._sides[number], self.stages[number]
        scores = stage.scorer.from_products(left[rows] @ right[columns].T)
        if (stage.slope, stage.offset) != (1, 0):
            scores *= stage.slope
            scores += stage.offset
        return scores


def _guard_points(guard: Guard | None, features: np.ndarray) -> np.ndarray:
    """They take some 4 kB a face. Made again for each tile, they would take most of the time."""
    if guard is None:
        return np.empty((len(features), 0))
    points = np.empty((len(features), guard.points(features[:1]).shape[1]), np.float32)
    for start in range(0, len(features), TILE):
        points[start : start + TILE] = guard.points(features[start : start + TILE])
    return points
