"""Choosing the patches whose features work best together."""

from collections.abc import Sequence

import numpy as np

from patchface.eval.logistic import fit_logistic


def misfit(scores: np.ndarray, same: np.ndarray) -> float:
    """Accuracy moves in steps and ties often, so patches are judged by the logistic loss."""
    return fit_logistic(scores[:, None], same)[2]


def select_patches(scores: Sequence[np.ndarray], same: np.ndarray, count: int) -> list[int]:
    """Start from patch 0, and keep adding the patch that most improves the sum of the scores."""
    chosen = [0]
    while len(chosen) < count:
        total = np.sum([scores[index] for index in chosen], axis=0)
        others = (index for index in range(len(scores)) if index not in chosen)
        losses = {n: misfit(total + scores[n], same) for n in others}
        chosen.append(min(losses, key=losses.__getitem__))
    return chosen
