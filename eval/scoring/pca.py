"""Principal components."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

KEPT_VARIANCE = 0.995

_LAPACK_BLOCK = 64


@dataclass(frozen=True)
class Pca:
    mean: np.ndarray
    """(D,)"""
    components: np.ndarray
    """(D, K), orthonormal, the largest variance first."""

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return (features - self.mean) @ self.components


def fit_pca(features: np.ndarray, keep: float = KEPT_VARIANCE, *, shrink: bool = False) -> Pca:
    """Fit to (N, D) features. `keep` is a share of the variance if below 1, else a dimension.

    Directions with under a millionth of the largest variance are rounding, and are never kept.
    With `shrink`, the covariance is moved towards a sphere as if by D more faces, so that a small
    sample keeps the directions in which it happens not to vary.
    """
    mean = features.mean(axis=0, dtype=np.float64).astype(features.dtype)
    centred = features - mean
    # Both products have the same non-zero spectrum, so the smaller one is factorised.
    count, size = centred.shape
    wide = size > count and not shrink
    product = centred @ centred.T if wide else centred.T @ centred
    variances, leading = _spectrum(product)
    if shrink:
        variances = variances + (variances.sum() or 1) / count
    explained = np.cumsum(variances, dtype=np.float64)
    wanted = int(keep) if keep >= 1 else np.searchsorted(explained, keep * explained[-1]) + 1
    kept = min(wanted, np.count_nonzero(variances > variances[0] * 1e-6))
    vectors = leading(int(kept))
    return Pca(mean, centred.T @ vectors / np.sqrt(variances[:kept]) if wide else vectors)


def _spectrum(symmetric: np.ndarray) -> tuple[np.ndarray, Callable[[int], np.ndarray]]:
    """All eigenvalues, the largest first, and a function that gives the first so many vectors.

    These are the steps of `eigh`, which would spend half of its time on vectors that are dropped.
    """
    size = len(symmetric)
    if size == 1:
        return symmetric[0], lambda count: np.ones_like(symmetric)[:, :count]
    reduce, restore = scipy.linalg.get_lapack_funcs(("sytrd", "ormqr"), (symmetric,))
    room = _LAPACK_BLOCK * (size + 2 * _LAPACK_BLOCK)
    reflectors, main, side, factors, _ = reduce(symmetric.T, lower=1, lwork=room, overwrite_a=1)
    values, vectors = scipy.linalg.eigh_tridiagonal(main, side)

    def leading(count: int) -> np.ndarray:
        kept = np.ascontiguousarray(vectors[:, ::-1][:, :count])
        if count:
            kept[1:] = restore("L", "N", reflectors[1:, :-1], factors, kept[1:], room)[0]
        return kept

    return values[::-1].clip(0), leading
