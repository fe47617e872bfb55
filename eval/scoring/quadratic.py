"""A score that is quadratic in a pair, as both of the cascade paper's metrics are."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Quadratic:
    """score(x, y) = xᵀ own x + yᵀ own y + Σ cross × x × y + offset, after `x @ basis`.

    In this basis the cross term is diagonal, so swapping a pair cannot change even its last bit.
    """

    basis: np.ndarray
    """(D, K)"""
    own: np.ndarray
    """(K, K)"""
    cross: np.ndarray
    """(K,)"""
    offset: float

    @classmethod
    def of(cls, basis: np.ndarray, own: np.ndarray, cross: np.ndarray, offset: float) -> Quadratic:
        """From a cross term that is a symmetric (K, K) matrix."""
        values, rotation = np.linalg.eigh(cross)
        return cls(basis @ rotation, rotation.T @ own @ rotation, values, offset)

    def points(self, features: np.ndarray) -> np.ndarray:
        """(N, K + 1): each feature in the basis, then the part of a score that is its alone."""
        z = features @ self.basis
        return np.column_stack([z, np.einsum("ij,ij->i", z @ self.own, z) + self.offset / 2])

    def compare(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """(N,) scores of points, row by row."""
        return (a[:, :-1] * b[:, :-1] * self.cross).sum(axis=1) + (a[:, -1] + b[:, -1])

    def sides(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Left and right factors, whose inner products are the scores."""
        z, own, ones = points[:, :-1], points[:, -1], np.ones(len(points), points.dtype)
        left = np.column_stack([z * self.cross.astype(points.dtype), own, ones])
        return left, np.column_stack([z, ones, own])
