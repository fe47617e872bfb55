"""The guard against poor photos: the score that a pair must reach, given how poor its faces are.

A net maps the faces that it cannot read to a few regions, one for each way of being poor, so two
strangers who are blurred alike outscore two good photos of one person. The guard knows a centre for
each of many such conditions. The nearer that a pair lies to them, the higher is its *bar*.
"""

from dataclasses import dataclass, fields

import numpy as np

from patchface.eval.scoring.scorers import dot, unit

NEAREST = 3
_SUSPECTS = 1000


@dataclass(frozen=True)
class Directions:
    """From the features of one or more nets to what the guard looks at."""

    widths: np.ndarray
    """(B,): how many of the D features each net gives."""
    views: np.ndarray
    """2 if each net's features are followed by the mirror image's, else 1."""
    mean: np.ndarray
    """(E,): of good faces' directions. E is D over `views`."""
    lengths: np.ndarray
    """(2, B): the mean and standard deviation of the logarithm of good faces' lengths."""

    def __call__(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(N, E) unit vectors, and (N,) weaknesses: how unusually short the embeddings are."""
        directions, lengths = self.raw(features)
        shortfall = ((self.lengths[0] - lengths) / self.lengths[1]).mean(axis=1)
        return unit(directions - self.mean), np.maximum(shortfall - 1, 0)

    def are_normalised(self, rows: np.ndarray) -> bool:
        """Whether any embedding has length 1, where this model's are far longer."""
        suspects = rows[np.abs(np.sqrt(dot(rows, rows)) - 1) < 1e-5][:_SUSPECTS]
        return bool(len(suspects) and self(suspects)[1].max() > 3)

    def raw(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each net's embedding at unit length, side by side, and (N, B) logarithms of lengths."""
        ends = np.cumsum(self.widths).tolist()
        parts = [
            features[:, end - width : end].reshape(len(features), self.views, -1).sum(axis=1)
            for width, end in zip(self.widths.tolist(), ends, strict=True)
        ]
        lengths = np.column_stack([np.sqrt(dot(part, part)) for part in parts])
        return np.hstack(list(map(unit, parts))), np.log(np.maximum(lengths, 1e-30))


@dataclass(frozen=True)
class Guard:
    """It compares faces as a scorer does, and gives the bar in that scorer's units."""

    directions: Directions
    centres: np.ndarray
    """(K, E): the mean direction of many people's faces under each condition, at unit length."""
    filters: np.ndarray
    """(K, E): the same, whitened by the covariance of good faces, on which each has variance 1."""
    weights: np.ndarray
    """(3,): of the three `signs`."""
    offset: np.ndarray

    def points(self, features: np.ndarray) -> np.ndarray:
        """(N, 2K + 1 + E): a face's products with the filters and centres, its weakness, and its
        direction."""
        directions, weakness = self.directions(features)
        products = directions @ self.filters.T, directions @ self.centres.T
        return np.column_stack([*products, weakness, directions]).astype(np.float32)

    def signs(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """(N, 3) signs that pairs of points are poor.

        The first two are how near the pair's midpoint is to the nearest filters and centres. The
        midpoint shows what two faces share: a person, or only a blur. The last is the lower
        weakness.
        """
        count, both = len(self.centres), a + b
        middle = both[:, 2 * count + 1 :]
        products = both[:, : 2 * count].reshape(len(both), 2, count)
        nearest = np.sort(products)[..., -NEAREST:].mean(axis=2, dtype=float)
        nearest /= np.sqrt(np.maximum(dot(middle, middle), 1e-12))[:, None]
        return np.column_stack([nearest, np.minimum(a[:, 2 * count], b[:, 2 * count])])

    def compare(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """(N,) bars of points, row by row."""
        return (self.signs(a, b) * self.weights).sum(axis=1) + self.offset

    def arrays(self) -> dict[str, np.ndarray]:
        """Everything, flat, for an .npz file."""
        flat = vars(self.directions) | vars(self)
        return {name: array for name, array in flat.items() if name != "directions"}

    @classmethod
    def from_arrays(cls, flat: dict[str, np.ndarray]) -> Guard:
        directions = Directions(*(flat[field.name] for field in fields(Directions)))
        return cls(directions, *(flat[field.name] for field in fields(cls)[1:]))


@dataclass(frozen=True)
class OnFeatures:
    """A guard that compares features, since the points of many videos would take gigabytes."""

    guard: Guard

    def compare(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return self.guard.compare(self.guard.points(a), self.guard.points(b))

    def compare_all(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        others = self.guard.points(b)
        return np.array([self.guard.compare(row[None], others) for row in self.guard.points(a)])
