"""Both error rates at one threshold, for everybody and for each group, with 95% intervals."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from patchface.eval.metrics import jackknife_error
from patchface.eval.population import Population
from patchface.eval.score_matrix import ScoreMatrix

_TAIL = 0.025
_ROUNDING = 1e-30
_HARD = 10
"""A person who is hard to recognise is rejected so many times as often as the rest."""


@dataclass(frozen=True)
class ErrorRate:
    errors: int
    pairs: int
    rate: float
    low: float
    high: float


@dataclass(frozen=True)
class ErrorRates:
    """Of the pairs whose photos are both in one group. A rate is None if it has no such pairs."""

    people: int
    photos: int
    unusable: int
    false_accepts: ErrorRate | None
    false_rejects: ErrorRate | None


def error_rate(errors: np.ndarray, pairs: np.ndarray, people_a_pair: int) -> ErrorRate | None:
    """From the errors and pairs that each person is in. A pair counts for each of its people.

    A jackknife over the people gives the variance, and so the number of independent pairs that
    these are worth. The limits are those of a binomial with that many (Korn and Graubard).
    """
    errors, pairs = errors[pairs > 0], pairs[pairs > 0]
    wrong, total = (round(x.sum() / people_a_pair) for x in (errors, pairs))
    if not total:
        return None
    rate, people = wrong / total, len(pairs)
    if (pairs == total).any():  # no pair is left without this person
        return ErrorRate(wrong, total, rate, 0.0, 1.0)
    variance = jackknife_error((wrong - errors) / (total - pairs)) ** 2
    variance *= (stdtrit(people - 1, _TAIL) / ndtri(_TAIL)) ** 2
    worth = min(rate * (1 - rate) / variance, total) if variance > _ROUNDING else people
    low = betaincinv(rate * worth, (1 - rate) * worth + 1, _TAIL) if wrong else 0.0
    share = np.average(pairs, weights=pairs) / pairs.sum()  # of the mean pair's person
    look_alikes, hard_person = 2 * share**2, max(share * min(_HARD * rate, 1), 1 / people)
    cluster = max(look_alikes if people_a_pair == 2 else hard_person, errors.max() / total)
    return ErrorRate(wrong, total, rate, float(low), _upper_limit(rate, worth, cluster))


def _upper_limit(rate: float, worth: float, cluster: float) -> float:
    """Errors come in clusters, and a sample that lacks the largest shows too small a variance.

    So this allows for one more, of that share of the pairs, as Fay and Feuer's limit does.
    """
    if rate == 1:
        return 1.0
    mean = (rate + cluster) / (1 + cluster)
    variance = (rate * (1 - rate) / worth + (cluster * (1 - rate)) ** 2) / (1 + cluster) ** 2
    size = max(mean * (1 - mean) / variance - 1, 1)
    return float(betaincinv(mean * size, (1 - mean) * size, 1 - _TAIL))


@dataclass(frozen=True)
class Accepts:
    """How many accepted pairs each photo is in."""

    population: Population
    group: np.ndarray
    """(N,): each photo's group, as a number."""
    counts: np.ndarray
    """(2, 2, N): among all photos, and within its group; as impostor, and as genuine pairs."""
    unsure: int

    @classmethod
    def of(
        cls, matrix: ScoreMatrix, population: Population, group: np.ndarray, threshold: float | None
    ) -> Accepts:
        """At a threshold or, if it is None, by the stages' own thresholds and guards."""
        least = matrix.stages[-1].thresholds.accept if threshold is None else threshold
        floor = float(np.nextafter(np.float32(least), np.float32(-np.inf)))
        counts, unsure = np.zeros((2, 2, len(group)), int), 0
        for first, second, _ in matrix.hits(np.flatnonzero(population.usable), floor):
            if threshold is None:
                verdicts = matrix.verdicts(first, second)
                first, second = first[verdicts.same], second[verdicts.same]
                unsure += int(verdicts.unsure.sum())
            same = (population.person[first] == population.person[second]).astype(int)
            within = group[first] == group[second]
            for face in (first, second):
                np.add.at(counts[0], (same, face), 1)
                np.add.at(counts[1], (same[within], face[within]), 1)
        return cls(population, group, counts, unsure)

    def rates(self, group: int | None = None) -> ErrorRates:
        """Of one group, or of everybody."""
        is_all = group is None
        faces = np.flatnonzero(is_all | (self.group == group))
        names, person = np.unique(self.population.person[faces], return_inverse=True)
        by_photo = *self.counts[0 if is_all else 1][:, faces], *self.population.partners(faces)
        false, true, genuine, impostors = (np.bincount(person, x) for x in by_photo)
        return ErrorRates(
            len(names),
            len(faces),
            int((~self.population.usable[faces]).sum()),
            error_rate(false, impostors, 2),
            error_rate((genuine - true) / 2, genuine / 2, 1),
        )
