"""Whether a model tells people apart well enough to be given a threshold, and if not, why."""

from typing import Literal

import numpy as np

from patchface.eval.metrics import Roc
from patchface.eval.scoring.scorers import unit
from patchface.files.errors import InputError

_MAX_ERROR = 0.3
"""An equal error rate. On LFW, raw pixels and nets with the wrong scale reach about 0.35."""
_MAX_ERROR_IF_OWN = 0.4
"""A net that was trained here may be merely weak."""
_COLLAPSED, _MAX_ERROR_IF_COLLAPSED = 0.9, 0.2
_SPREAD_OUT, _CHANCE = 0.4, 0.55

_ADVICE = {
    "preprocessing": (
        "All faces get similar embeddings, so the likely cause is the preprocessing. Check the "
        "scale, mean, channels and template that it was imported with, and its feature."
    ),
    "labels": (
        "Its embeddings look sound, so the likely cause is the labels. Check that each person's "
        "photos show that person."
    ),
    "training": "The likely cause is too little training, or wrong labels.",
}


class IndistinctError(InputError):
    def __init__(self, finding: str, cause: Literal["preprocessing", "labels", "training"]) -> None:
        super().__init__(
            f"The model cannot tell these people apart, so it gets no threshold: {finding}. "
            f"{_ADVICE[cause]}"
        )


def check_features(features: np.ndarray) -> None:
    if np.ptp(features, axis=0).max() <= 1e-6 * np.abs(features).max():
        raise IndistinctError("it gives every face one embedding", "preprocessing")


def check_scores(roc: Roc, features: np.ndarray, *, is_own: bool) -> None:
    """`is_own` says that patchface trained the net, so that its preprocessing is right."""
    error = roc.equal_error_rate
    likeness = float(np.square(unit(features).mean(axis=0)).sum())  # the mean cosine of all pairs
    finding = f"its equal error rate is {error:.0%}, and a coin's is 50%"
    if is_own and error > _MAX_ERROR_IF_OWN:
        raise IndistinctError(finding, "training")
    is_collapsed = likeness > _COLLAPSED
    if not is_own and error > (_MAX_ERROR_IF_COLLAPSED if is_collapsed else _MAX_ERROR):
        looks_sound = likeness < _SPREAD_OUT or (roc.area < _CHANCE and not is_collapsed)
        raise IndistinctError(finding, "labels" if looks_sound else "preprocessing")
