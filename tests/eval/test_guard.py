"""The guard, on embeddings whose poor regions are known."""

import numpy as np
import pytest
from embeddings import REGIONS, SIZE, good, poor

from patchface.eval.pairs import Pairs
from patchface.eval.scoring.cascade import Thresholds, decide
from patchface.eval.scoring.fitting import plain_scorer
from patchface.eval.scoring.guard import Guard, OnFeatures
from patchface.eval.scoring.guard_fitting import Grouped, _filters, fit_guard
from patchface.eval.scoring.scorers import unit

THRESHOLD = 0.45
SCORE = plain_scorer("cosine", [SIZE]).score


def accepted(faces, guard=None, change=lambda x: x):
    features, pairs = change(faces.features), faces.pairs
    bars = pairs.scores(OnFeatures(guard), features) if guard else -np.inf
    return np.mean(SCORE(features, pairs) >= np.maximum(THRESHOLD, bars))


@pytest.mark.parametrize("change", [lambda x: x, unit], ids=["as given", "normalised"])
def test_new_poor_strangers_pass_at_about_the_rate_and_good_pairs_still_do(change):
    fitting = (Grouped(change(x.features), x.groups) for x in (good(1), poor(2)))
    guard = Guard.from_arrays(fit_guard(*fitting, [SIZE], 1, SCORE, THRESHOLD, 0.003).arrays())
    assert accepted(poor(3)) > 0.4
    assert accepted(poor(3), guard, change) < 0.01
    assert accepted(good(4), guard, change) > 0.98


def test_a_bar_is_the_same_either_way_round_and_for_sets():
    guard = fit_guard(good(1, 20), poor(2, 30), [SIZE], 1, SCORE, THRESHOLD, 0.003)
    rows, (a, b) = poor(3, 1).features, np.indices((10, 10)).reshape(2, -1)
    bars = Pairs(a, b, a, a).apply(guard.compare, guard.points(rows)).reshape(10, 10)
    assert (bars == bars.T).all() and (bars == OnFeatures(guard).compare_all(rows, rows)).all()


@pytest.mark.parametrize("count", [20, 200])
def test_filters_whiten_with_few_faces_or_many(count):
    faces, centres = unit(good(1).features[:count]), unit(REGIONS)
    shrinkage = max(SIZE / (SIZE + count), 0.2)
    covariance = (1 - shrinkage) * faces.T @ faces / count + shrinkage * np.eye(SIZE) / SIZE
    filters = _filters(faces, centres)
    assert np.diag(filters @ covariance @ filters.T) == pytest.approx(1, abs=1e-5)
    assert unit(filters @ covariance) == pytest.approx(centres, abs=1e-5)


def test_an_unsure_pair_goes_on_to_the_next_stage():
    scores = [np.array([5.0, 5, 5, 5, -5]), np.array([9.0, 1, -1, 1, 9])]
    bars = [np.array([0.0, 6, 6, 6, 6]), np.array([0.0, 0, 2, 2, 0])]
    found = decide(scores, [Thresholds(0, -2, 2), Thresholds(0, 0, 0)], bars)
    assert found.stage.tolist() == [0, 1, 1, 1, 0]
    assert found.same.tolist() == [True, True, False, False, False]
    assert found.unsure.tolist() == [False, False, False, True, False]
