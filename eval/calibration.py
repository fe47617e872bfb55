"""From the features of held-out people to each stage's scorer and thresholds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from patchface.eval.cascade import Gate, Judge, learn_gates
from patchface.eval.examples import Examples
from patchface.eval.fitting import LEARNED, PLAIN, Method, fit_scorer, plain_scorer
from patchface.eval.logistic import fit_logistic
from patchface.eval.scorers import Scorer
from patchface.files.errors import InputError

MIN_PEOPLE = 4
"""With two photos or more, for thresholds. A scorer that is fitted needs more."""

_MAX_FACES, _MAX_EACH = 4000, 10
"""Thresholds come from all pairs of at most this many faces, and this many of one person."""
_LOGISTIC_PAIRS = 200_000
_LEAST_FALSE_ACCEPTS = 10


def calibrate_stages(
    method: Method,
    features: np.ndarray,
    widths: Sequence[Sequence[int]],
    people: np.ndarray,
    loss: float = 0.0,
    far: float | None = None,
) -> tuple[tuple[Judge, ...], tuple[Scorer, ...]]:
    """Calibrate on the (N, D) features of all nets. `widths` has each stage's nets' shares of D.

    Returns a judge for each stage and, for each later one, a scorer without the first's features.
    Half of the people fit the scorers and the other half the thresholds, which would be too
    hopeful on faces that a scorer has seen.
    """
    check_people(people, method)
    fitting, judging = _divide(people, method)
    first, second = np.triu_indices(len(judging), 1)
    same = people[judging][first] == people[judging][second]
    if far and far * (~same).sum() < _LEAST_FALSE_ACCEPTS:
        raise InputError(
            f"These faces give {(~same).sum():,} pairs of different people, too few to set a "
            f"false-accept rate under {_LEAST_FALSE_ACCEPTS / (~same).sum():.2g}. Give more people."
        )

    def fit(nets: list[int], start: int) -> Scorer:
        if method.name in PLAIN:
            return plain_scorer(method.name, nets)
        columns = features[fitting, start : start + sum(nets)]
        return fit_scorer(method, columns, nets, Examples.of_people(people[fitting]))

    judges, scores, without_first = [], [], []
    for count in range(1, len(widths) + 1):
        nets = [width for stage in widths[:count] for width in stage]
        judge = Judge(fit(nets, 0), Gate(0, 0, 0))
        points = judge.scorer.points(features[judging, : sum(nets)])
        raw = judge.scorer.compare_all(points, points)[first, second]
        if len(widths) > 1:
            sample = same | (np.arange(len(same)) % (len(same) // _LOGISTIC_PAIRS + 1) == 0)
            (slope,), offset, _ = fit_logistic(raw[sample, None], same[sample])
            judge = replace(judge, slope=float(slope), offset=offset)
        if count > 1:
            without_first.append(fit(nets[len(widths[0]) :], sum(widths[0])))
        judges.append(judge)
        scores.append(judge.slope * raw + judge.offset)
    gates = learn_gates(scores, same, loss, far)
    judges = [replace(judge, gate=gate) for judge, gate in zip(judges, gates, strict=True)]
    return tuple(judges), tuple(without_first)


def people_needed(method: Method) -> int:
    return MIN_PEOPLE if method.name in PLAIN else (3 if method.name in LEARNED else 2) * MIN_PEOPLE


def check_people(people: np.ndarray, method: Method) -> None:
    count = np.count_nonzero(np.unique(people, return_counts=True)[1] > 1)
    if count < people_needed(method):
        raise InputError(
            f"Calibrating {method.name} takes {people_needed(method)} people with two photos or "
            f"more, and there are {count}. Hundreds make the thresholds sound."
        )


def _divide(people: np.ndarray, method: Method) -> tuple[np.ndarray, np.ndarray]:
    """The faces that fit the scorers, and those of other people that set the thresholds."""
    random = np.random.default_rng(0)
    _, person, counts = np.unique(people, return_inverse=True, return_counts=True)
    order = random.permutation(np.flatnonzero(counts > 1))
    room = np.searchsorted(np.cumsum(counts[order].clip(max=_MAX_EACH)), _MAX_FACES, side="right")
    judged = order[: min(room, len(order) if method.name in PLAIN else len(order) // 2)]
    picks = [random.permutation(np.flatnonzero(person == x))[:_MAX_EACH] for x in judged]
    return np.flatnonzero(np.isin(person, order[len(judged) :])), np.concatenate(picks)
