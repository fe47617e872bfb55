"""Principal components."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

KEPT_VARIANCE = 0.995


@dataclass(frozen=True)
class Pca:
    mean: np.ndarray
    """(D,)"""
    components: np.ndarray
    """(D, K), orthonormal, the largest variance first."""

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return (features - self.mean) @ self.components


def fit_pca(features: np.ndarray, keep: float = KEPT_VARIANCE) -> Pca:
    """Fit to (N, D) features. `keep` is a share of the variance if below 1, else a dimension.

    Directions with under a millionth of the largest variance are rounding, and are never kept.
    """
    mean = features.mean(axis=0, dtype=np.float64).astype(features.dtype)
    centred = features - mean
    # Both products have the same non-zero spectrum, so the smaller one is factorised.
    wide = centred.shape[1] > centred.shape[0]
    product = centred @ centred.T if wide else centred.T @ centred
    variances, vectors = eigh(product, driver="evd", overwrite_a=True)
    variances, vectors = variances[::-1].clip(0), vectors[:, ::-1]
    explained = np.cumsum(variances, dtype=np.float64)
    wanted = int(keep) if keep >= 1 else np.searchsorted(explained, keep * explained[-1]) + 1
    count = min(wanted, np.count_nonzero(variances > variances[0] * 1e-6))
    vectors = np.ascontiguousarray(vectors[:, :count])
    return Pca(mean, centred.T @ vectors / np.sqrt(variances[:count]) if wide else vectors)
