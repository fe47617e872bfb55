"""Logistic regression from scores to a log-likelihood ratio."""

import numpy as np
import scipy

_RIDGE = 1e-5


def fit_logistic(scores: np.ndarray, same: np.ndarray) -> tuple[np.ndarray, float, float]:
    """For (N, K) scores: K weights, none negative; an offset; and the loss that they leave.

    Both kinds of pair weigh the same in all, so the log-odds is a log-likelihood ratio.
    """
    genuine, impostors = same.sum(), (~same).sum()
    share = np.where(same, 0.5 / genuine, 0.5 / impostors)
    # Platt's targets: few pairs, all on their right side, do not prove certainty.
    doubt = 1 / (min(genuine, impostors) + 2)
    target = np.where(same, 1 - doubt, doubt)
    mean = share @ scores
    spread = np.sqrt(share @ (scores - mean) ** 2)
    spread[spread == 0] = 1
    design = np.column_stack([(scores - mean) / spread, np.ones(len(scores))])

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds = design @ weights
        value = share @ (np.logaddexp(0, odds) - target * odds) + _RIDGE * weights @ weights / 2
        return value, design.T @ (share * (scipy.special.expit(odds) - target)) + _RIDGE * weights

    bounds = [(1e-3, None)] * scores.shape[1] + [(None, None)]
    fit = scipy.optimize.minimize(
        loss, np.ones(len(bounds)), jac=True, bounds=bounds, method="L-BFGS-B"
    )
    weights = fit.x[:-1] / spread
    return weights, float(fit.x[-1] - weights @ mean), float(fit.fun)


def logistic_loss(scores: np.ndarray, same: np.ndarray) -> float:
    """How well (N,) scores separate the pairs. Accuracy would move in steps, and tie often."""
    return fit_logistic(scores[:, None], same)[2]
