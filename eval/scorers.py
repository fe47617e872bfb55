"""Ways to score a pair of embeddings. A larger score always means the same person."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from patchface.eval.pairs import Pairs
from patchface.eval.pca import fit_pca
from patchface.files.errors import InputError

Scoring: TypeAlias = Callable[[np.ndarray], np.ndarray]
"""From a mask of the pairs that may be learned from, to the scores of all pairs."""

SCORERS = ("pca-cosine", "cosine", "euclidean")


def cosine(features: np.ndarray, pairs: Pairs) -> np.ndarray:
    """A zero embedding has no direction, and scores 0 with everything."""
    lengths = np.linalg.norm(features, axis=1, keepdims=True)
    unit = features / np.where(lengths > 0, lengths, 1)
    return np.einsum("ij,ij->i", unit[pairs.first], unit[pairs.second], dtype=np.float64)


def euclidean(features: np.ndarray, pairs: Pairs) -> np.ndarray:
    distances = np.linalg.norm(features[pairs.first] - features[pairs.second], axis=1)
    return -distances.astype(np.float64)


def pca_cosine(features: np.ndarray, pairs: Pairs, keep: float, training: np.ndarray) -> np.ndarray:
    """The patch paper's scorer. No face of a test pair helps to fit the PCA."""
    faces = np.setdiff1d(pairs.faces(training), pairs.faces(~training))
    if len(faces) < 2:
        raise InputError("The folds share their photos, so none is left for PCA. Use cosine.")
    return cosine(fit_pca(features[faces], keep)(features), pairs)


def check_scorer(name: str, keep: float) -> None:
    if name not in SCORERS:
        raise InputError(f"No scorer is named {name!r}. Choose: {', '.join(SCORERS)}.")
    if not (0 < keep < 1 or (keep > 1 and float(keep).is_integer())):
        raise InputError("--pca is a share of the variance below 1, or a dimension from 2 up.")


def scoring(name: str, features: np.ndarray, pairs: Pairs, keep: float) -> Scoring:
    check_scorer(name, keep)
    if name == "pca-cosine":
        return partial(pca_cosine, features, pairs, keep)
    scores = {"cosine": cosine, "euclidean": euclidean}[name](features, pairs)
    return lambda _: scores
