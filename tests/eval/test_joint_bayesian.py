from itertools import islice

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from patchface.eval.scoring.joint_bayesian import expectation_maximisation, fit_joint_bayesian

BETWEEN = np.array([[2.0, 0.8, 0], [0.8, 1, -0.2], [0, -0.2, 0.3]])
WITHIN = np.array([[1.0, -0.4, 0.1], [-0.4, 1.5, 0], [0.1, 0, 0.6]])


def drawn(counts, seed=0):
    random = np.random.default_rng(seed)
    people = random.permutation(np.repeat(np.arange(len(counts)), counts))
    centres = random.multivariate_normal([5, -3, 0], BETWEEN, len(counts))
    return centres[people] + random.multivariate_normal([0, 0, 0], WITHIN, len(people)), people


def log_density(model, faces):
    """Of one person's faces, from the joint Gaussian written out."""
    count = len(faces)
    covariance = np.kron(np.ones((count, count)), model.between) + np.kron(
        np.eye(count), model.within
    )
    return multivariate_normal.logpdf((faces - model.mean).ravel(), cov=covariance)


def test_em_recovers_both_covariances_from_two_images_a_person():
    model = fit_joint_bayesian(*drawn([2] * 30_000), steps=50)
    np.testing.assert_allclose(model.between, BETWEEN, atol=0.05)
    np.testing.assert_allclose(model.within, WITHIN, atol=0.05)


def test_the_likelihood_is_the_gaussians_and_never_falls():
    features, people = drawn([1, 1, 2, 3, 7] * 8)
    steps = list(islice(expectation_maximisation(features, people), 30))
    likelihoods = [likelihood for _, likelihood in steps]
    assert np.diff(likelihoods).min() > -1e-9
    assert likelihoods[-1] > likelihoods[0] + 1
    for model, likelihood in steps[::10]:
        direct = sum(log_density(model, features[people == person]) for person in range(40))
        assert likelihood == pytest.approx(direct, rel=1e-7)


def test_the_score_is_the_log_likelihood_ratio():
    features, people = drawn([3] * 50)
    model = fit_joint_bayesian(features, people)
    points = model.metric().points(features[:4] - model.mean)
    direct = [
        [
            log_density(model, np.array([x, y]))
            - log_density(model, x[None])
            - log_density(model, y[None])
            for y in features[:4]
        ]
        for x in features[:4]
    ]
    left, right = model.metric().sides(points)
    np.testing.assert_allclose(left @ right.T, direct, atol=1e-9)


def test_people_with_one_image_count_towards_the_spread_of_people():
    random = np.random.default_rng(0)
    people = np.r_[np.repeat(range(300), 3), range(300, 5000)]
    features = 2 * random.normal(size=(5000, 2))[people] + random.normal(size=(len(people), 2))
    model = fit_joint_bayesian(features, people, 30)
    np.testing.assert_allclose(model.between, 4 * np.eye(2), atol=0.25)
    np.testing.assert_allclose(model.within, np.eye(2), atol=0.15)
