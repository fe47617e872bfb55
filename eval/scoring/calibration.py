"""From the features of held-out people to each stage's scorer and thresholds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from patchface.eval.metrics import Roc
from patchface.eval.scoring.cascade import CalibratedScorer, Thresholds, decide, learn_thresholds
from patchface.eval.scoring.diagnosis import check_features, check_scores
from patchface.eval.scoring.examples import Examples
from patchface.eval.scoring.fitting import LEARNED, PLAIN, ScorerSettings, fit_scorer, plain_scorer
from patchface.eval.scoring.logistic import fit_logistic
from patchface.eval.scoring.scorers import Scorer
from patchface.eval.scoring.tail import fit_tail
from patchface.files.errors import InputError

MIN_PEOPLE = 4
"""With two photos or more, for thresholds. A scorer that is fitted needs more."""

_MAX_FACES, _MAX_EACH = 4000, 10
"""Thresholds come from all pairs of at most this many faces, and this many of one person."""
_SAMPLED_PAIRS = 200_000
"""Enough for the middle of the curve, besides the genuine pairs."""
_BLOCKS = 16
_LEAST_FALSE_ACCEPTS = 10


@dataclass(frozen=True)
class Calibration:
    stages: tuple[CalibratedScorer, ...]
    without_first: tuple[Scorer, ...]
    """For each later stage, a scorer without the first's features."""
    false_accepts: float
    true_accepts: float
    """On all pairs of the faces that set the thresholds."""
    impostor_pairs: int
    genuine_pairs: int


def calibrate_stages(
    settings: ScorerSettings,
    features: np.ndarray,
    widths: Sequence[Sequence[int]],
    people: np.ndarray,
    loss: float = 0.0,
    far: float | None = None,
    *,
    is_own: bool = False,
) -> Calibration:
    """Calibrate on the (N, D) features of all nets. `widths` has each stage's nets' shares of D.

    Half of the people fit the scorers and the other half the thresholds, which would be too
    hopeful on faces that a scorer has seen. `is_own` says that patchface trained the nets.
    """
    check_people(people, settings)
    check_features(features)
    fitting, thresholding = divide(people, settings)
    # All pairs, in the least memory: there are millions.
    is_pair = ~np.tri(len(thresholding), dtype=bool)
    person = np.unique(people[thresholding], return_inverse=True)[1].astype(np.int16)
    first, second = (x[is_pair] for x in np.broadcast_arrays(person[:, None], person))
    same = first == second
    sample = same.copy()
    sample[:: len(same) // _SAMPLED_PAIRS + 1] = True
    if far and far * (~same).sum() < _LEAST_FALSE_ACCEPTS:
        raise InputError(
            f"These faces give {(~same).sum():,} pairs of different people, too few to set a "
            f"false-accept rate under {_LEAST_FALSE_ACCEPTS / (~same).sum():.2g}. Give more people."
        )

    def fit(nets: list[int], start: int) -> Scorer:
        if settings.name in PLAIN:
            return plain_scorer(settings.name, nets)
        columns = features[fitting, start : start + sum(nets)]
        return fit_scorer(settings, columns, nets, Examples.of_people(people[fitting]))

    stages, scores, without_first = [], [], []
    for count in range(1, len(widths) + 1):
        nets = [width for added in widths[:count] for width in added]
        stage = CalibratedScorer(fit(nets, 0), Thresholds(0, 0, 0))
        points = stage.scorer.points(features[thresholding, : sum(nets)])
        blocks = zip(*(np.array_split(x, _BLOCKS) for x in (points, is_pair)), strict=True)
        raw = np.concatenate([stage.scorer.compare_all(x, points)[kept] for x, kept in blocks])
        if len(widths) > 1:
            (slope,), offset, _ = fit_logistic(raw[sample, None], same[sample])
            stage = replace(stage, slope=float(slope), offset=offset)
        if count > 1:
            without_first.append(fit(nets[len(widths[0]) :], sum(widths[0])))
        stages.append(stage)
        roc = Roc.of(raw[same], raw[sample & ~same])
        raw *= stage.slope
        raw += stage.offset
        scores.append(raw)
    check_scores(roc, features[thresholding], is_own=is_own)
    learned = learn_thresholds(scores, same, loss, far)
    stages = [
        replace(stage, thresholds=bounds) for stage, bounds in zip(stages, learned, strict=True)
    ]
    stages[-1] = replace(stages[-1], tail=fit_tail(scores[-1], first, second))
    parts = zip(*(np.array_split(x, _BLOCKS) for x in scores), strict=True)
    accepted = np.concatenate([decide(part, learned).same for part in parts])
    rates = float(accepted[~same].mean()), float(accepted[same].mean())
    counts = int((~same).sum()), int(same.sum())
    return Calibration(tuple(stages), tuple(without_first), *rates, *counts)


def finest_rate(people: np.ndarray, settings: ScorerSettings) -> float:
    """A little above the lowest false-accept rate that these people's faces can set."""
    counts = np.unique(people[divide(people, settings)[1]], return_counts=True)[1]
    return 2 * (_LEAST_FALSE_ACCEPTS + 1) / max(int(counts.sum() ** 2 - counts @ counts), 1)


def people_needed(settings: ScorerSettings) -> int:
    return (
        MIN_PEOPLE
        if settings.name in PLAIN
        else (3 if settings.name in LEARNED else 2) * MIN_PEOPLE
    )


def check_people(people: np.ndarray, settings: ScorerSettings) -> None:
    count = np.count_nonzero(np.unique(people, return_counts=True)[1] > 1)
    if count < people_needed(settings):
        raise InputError(
            f"Calibrating {settings.name} takes {people_needed(settings)} people with two photos "
            f"or more, and there are {count}. Hundreds make the thresholds sound."
        )


def divide(people: np.ndarray, settings: ScorerSettings) -> tuple[np.ndarray, np.ndarray]:
    """The faces that fit the scorers, and those of other people that set the thresholds.

    People with one photo are among the second, as impostors.
    """
    random = np.random.default_rng(0)
    _, person, counts = np.unique(people, return_inverse=True, return_counts=True)
    order = random.permutation(np.flatnonzero(counts > 1))
    singles = random.permutation(np.flatnonzero(counts[person] == 1))
    limit = _MAX_FACES - min(len(singles), _MAX_FACES // 4)
    room = np.searchsorted(np.cumsum(counts[order].clip(max=_MAX_EACH)), limit, side="right")
    chosen = order[: min(room, len(order) if settings.name in PLAIN else len(order) // 2)]
    picks = [random.permutation(np.flatnonzero(person == x))[:_MAX_EACH] for x in chosen]
    fitting = order[:0] if settings.name in PLAIN else order[len(chosen) :]
    return np.flatnonzero(np.isin(person, fitting)), np.concatenate([*picks, singles])[:_MAX_FACES]
