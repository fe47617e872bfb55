"""Ways to score a pair of embeddings. A larger score always means the same person."""

from dataclasses import dataclass, fields

import numpy as np

from patchface.eval.pairs import Pairs
from patchface.eval.scoring.pca import Pca
from patchface.eval.scoring.quadratic import Quadratic

_ROWS = 8192


@dataclass(frozen=True)
class Scorer:
    """A fitted scorer of the features of one or more nets, side by side."""

    name: str
    widths: np.ndarray
    """(B,): how many of the D features each net gives."""
    centre: np.ndarray
    """(D,): subtracted first."""
    lengths: np.ndarray | None = None
    """(B,): each net's features are then scaled to this length."""
    pca: Pca | None = None
    metric: Quadratic | None = None

    def reduced(self, features: np.ndarray) -> np.ndarray:
        """(N, D) features up to the metric, a block of rows at a time to spare memory."""
        size = len(self.centre) if self.pca is None else self.pca.components.shape[1]
        result = np.empty((len(features), size), np.float32)
        for start in range(0, len(features), _ROWS):
            rows = features[start : start + _ROWS] - self.centre
            if self.lengths is not None:
                parts = zip(self.by_net(rows), self.lengths.tolist(), strict=True)
                rows = np.hstack([unit(part) * length for part, length in parts])
            result[start : start + _ROWS] = rows if self.pca is None else self.pca(rows)
        return result

    def by_net(self, features: np.ndarray) -> list[np.ndarray]:
        return np.split(features, np.cumsum(self.widths)[:-1], axis=1)

    def points(self, features: np.ndarray) -> np.ndarray:
        """The form in which faces are compared. Each face needs it once."""
        reduced = self.reduced(features)
        if self.metric:
            return self.metric.points(reduced)
        for start in range(0, len(reduced), _ROWS) if self.name != "euclidean" else ():
            reduced[start : start + _ROWS] = unit(reduced[start : start + _ROWS])
        return reduced

    def compare(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """(N,) scores of points, row by row."""
        if self.metric:
            return self.metric.compare(a, b)
        return -np.linalg.norm(a - b, axis=1) if self.name == "euclidean" else dot(a, b)

    def compare_all(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """(N, M) scores of all pairs of two sets of points, in one matrix product."""
        return self.from_products(self.sides(a.astype(float))[0] @ self.sides(b.astype(float))[1].T)

    def sides(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Left and right factors, whose inner products order pairs as their scores do.

        So one search by inner product serves every scorer.
        """
        if self.metric:
            return self.metric.sides(points)
        if self.name == "euclidean":
            ones, own = np.ones(len(points), points.dtype), -np.square(points).sum(axis=1)
            return np.column_stack([2 * points, own, ones]), np.column_stack([points, ones, own])
        return points, points

    def from_products(self, products: np.ndarray) -> np.ndarray:
        """The scores that products of `sides` stand for."""
        return -np.sqrt(np.maximum(-products, 0)) if self.name == "euclidean" else products

    def score(self, features: np.ndarray, pairs: Pairs) -> np.ndarray:
        return pairs.scores(self, self.points(features))

    def arrays(self) -> dict[str, np.ndarray]:
        """Everything, flat, for an .npz file."""
        flat: dict[str, np.ndarray] = {}
        for name, value in vars(self).items():
            if isinstance(value, Pca | Quadratic):
                flat |= {f"{name}.{part}": np.asarray(x) for part, x in vars(value).items()}
            elif value is not None:
                flat[name] = np.asarray(value)
        return flat

    @classmethod
    def from_arrays(cls, flat: dict[str, np.ndarray]) -> Scorer:
        pca, metric = (
            [flat[key] for field in fields(kind) if (key := f"{name}.{field.name}") in flat]
            for name, kind in (("pca", Pca), ("metric", Quadratic))
        )
        return cls(
            str(flat["name"]),
            flat["widths"],
            flat["centre"],
            flat.get("lengths"),
            Pca(*pca) if pca else None,
            Quadratic(metric[0], metric[1], metric[2], float(metric[3])) if metric else None,
        )


def unit(features: np.ndarray) -> np.ndarray:
    """A zero embedding has no direction: it stays zero, and its cosine with everything is 0."""
    lengths = np.sqrt(np.vecdot(features, features))[:, None]
    return features / np.where(lengths > 0, lengths, 1)


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", a, b, dtype=np.float64)


def centred_cosines(features: np.ndarray, pairs: Pairs, mean: np.ndarray) -> np.ndarray:
    return pairs.apply(dot, unit(features - mean))
