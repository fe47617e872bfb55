"""Joint Bayesian (Chen et al., 2012): a face is its person plus a variation, both Gaussian."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import scipy

from patchface.eval.scoring.quadratic import Quadratic
from patchface.files.errors import InputError

_ROWS = 8192
_FLOOR = 1e-8
"""Of the mean variance: keeps S_ε invertible where the faces do not vary at all."""


@dataclass(frozen=True)
class JointBayesian:
    mean: np.ndarray
    """(D,)"""
    between: np.ndarray
    """(D, D): S_μ, the covariance of people."""
    within: np.ndarray
    """(D, D): S_ε, the covariance of one person's faces."""

    def diagonalised(self) -> tuple[np.ndarray, np.ndarray]:
        """λ and V with Vᵀ S_ε V = I and Vᵀ S_μ V = diag(λ). In V, dimensions are independent."""
        # Not scipy's generalised solver: its BLAS has threads of its own, which fight numpy's.
        whiten = np.linalg.inv(np.linalg.cholesky(self.within))
        ratios, rotation = np.linalg.eigh(whiten @ self.between @ whiten.T)
        return ratios.clip(0), whiten.T @ rotation

    def shrunk(self, share: float) -> JointBayesian:
        """Both covariances moved towards spheres. At 1, unit vectors rank as by cosine."""
        between, within = (
            (1 - share) * x + share * np.trace(x) / len(x) * np.eye(len(x))
            for x in (self.between, self.within)
        )
        return JointBayesian(self.mean, between, within)

    def metric(self) -> Quadratic:
        """The log-likelihood ratio of one person against two (equation 2), of features − mean."""
        ratios, basis = self.diagonalised()
        cross = ratios / (1 + 2 * ratios)
        own = -cross * ratios / (1 + ratios) / 2
        offset = np.sum(np.log1p(ratios) - np.log1p(2 * ratios) / 2)
        return Quadratic(basis, np.diag(own), cross, float(offset))


@dataclass(frozen=True)
class _Group:
    """The people who have the same number of faces."""

    faces: int
    people: int
    rows: np.ndarray
    """At most D rows, whose scatter is that of these people's mean faces."""


def fit_joint_bayesian(features: np.ndarray, people: np.ndarray, steps: int = 10) -> JointBayesian:
    """Fit (N, D) features, given the person of each."""
    return next(islice(expectation_maximisation(features, people), steps, None))[0]


def expectation_maximisation(
    features: np.ndarray, people: np.ndarray
) -> Iterator[tuple[JointBayesian, float]]:
    """The starting model, then the model after each step, each with its log-likelihood.

    The features are read once. A step's cost depends on neither the images nor the people.
    """
    mean, scatter, groups = _statistics(features, people)
    images, persons, size = len(features), sum(x.people for x in groups), features.shape[1]
    between = sum(x.rows.T @ x.rows for x in groups) / persons
    scatter += _FLOOR * (np.trace(scatter + images * between) / size or 1) * np.eye(size)
    model = JointBayesian(mean, np.asarray(between), scatter / (images - persons))
    while True:
        ratios, basis = model.diagonalised()
        between, within = np.zeros((size, size)), basis.T @ scatter @ basis
        misfit = np.trace(within) + images * (
            size * np.log(2 * np.pi) - 2 * np.linalg.slogdet(basis)[1]
        )
        for group in groups:
            rows, spread = group.rows @ basis, 1 + group.faces * ratios
            moments = rows.T @ rows
            misfit += group.people * np.log(spread).sum() + group.faces * moments.diagonal() @ (
                1 / spread
            )
            # A person's posterior has the mean `gain` × their mean face. Its variance must count
            # too: without it, S_μ shrinks to nothing when people have few faces.
            gain, variance = group.faces * ratios / spread, np.diag(group.people * ratios / spread)
            between += np.outer(gain, gain) * moments + variance
            within += group.faces * (np.outer(1 - gain, 1 - gain) * moments + variance)
        yield model, float(-misfit / 2)
        back = basis.T @ model.within
        model = JointBayesian(
            mean, back.T @ between @ back / persons, back.T @ within @ back / images
        )


def _statistics(
    features: np.ndarray, people: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[_Group]]:
    """The mean person, the scatter of faces about their person's mean, and the groups."""
    _, person, counts = np.unique(people, return_inverse=True, return_counts=True)
    if len(counts) < 2 or counts.max() < 2:
        raise InputError("Joint Bayesian needs two people, and somebody with two photos.")
    size = features.shape[1]
    chunks = [slice(start, start + _ROWS) for start in range(0, len(features), _ROWS)]
    averaging = scipy.sparse.csc_array((1 / counts[person], (person, np.arange(len(person)))))
    means, scatter = np.zeros((len(counts), size)), np.zeros((size, size))
    for chunk in chunks:
        present = np.unique(person[chunk])
        means[present] += averaging[:, chunk][present] @ features[chunk]
    for chunk in chunks:
        offsets = features[chunk] - means[person[chunk]]
        scatter += offsets.T @ offsets
    mean, groups = means.mean(axis=0), []
    for faces in np.unique(counts):
        rows = means[counts == faces] - mean
        if (members := len(rows)) > size:
            values, vectors = np.linalg.eigh(rows.T @ rows)
            rows = (vectors * np.sqrt(values.clip(0))).T
        groups.append(_Group(int(faces), members, rows))
    return mean, scatter, groups
