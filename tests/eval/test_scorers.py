import tracemalloc

import numpy as np
import pytest

from patchface.eval.metrics import Roc
from patchface.eval.pairs import Pairs, sample_pairs
from patchface.eval.scoring.examples import Examples
from patchface.eval.scoring.fitting import LEARNED, SCORERS, ScorerSettings, fit_scorer
from patchface.eval.scoring.large_margin import LargeMargin, choose_schedule
from patchface.eval.scoring.scorers import Scorer
from patchface.eval.scoring.selection import select_patches


def faces(people, each, size=12, seed=0):
    """Features whose first third varies far more within a person than between people."""
    random, person = np.random.default_rng(seed), np.repeat(np.arange(people), each)
    spread = np.where(np.arange(size) < size // 3, 3, 0.5)
    features = random.normal(size=(people, size))[person] + random.normal(
        0, spread, (len(person), size)
    )
    return np.float32(features), person


TRAINING, PEOPLE = faces(300, 4)
UNSEEN, OTHERS = faces(100, 4, seed=1)
PAIRS = sample_pairs(OTHERS)


def fitted(name, features=TRAINING, people=PEOPLE, **options):
    return fit_scorer(
        ScorerSettings(name, **options), features, [features.shape[1]], Examples.of_people(people)
    )


def area(scores, pairs=PAIRS):
    return Roc.of(scores[pairs.same], scores[~pairs.same]).area


@pytest.mark.parametrize("name", SCORERS)
def test_a_score_is_the_same_swapped_in_bulk_and_reloaded(name):
    scorer = fitted(name)
    scores, points = scorer.score(UNSEEN, PAIRS), scorer.points(UNSEEN)
    swapped = Pairs(PAIRS.second, PAIRS.first, PAIRS.same, PAIRS.fold)
    assert (scorer.score(UNSEEN, swapped) == scores).all()
    assert (Scorer.from_arrays(scorer.arrays()).score(UNSEEN, PAIRS) == scores).all()
    np.testing.assert_allclose(
        scorer.compare_all(points, points)[PAIRS.first, PAIRS.second], scores, atol=1e-5
    )


@pytest.mark.parametrize(
    ("name", "start"),
    [("joint-bayesian", "em"), ("large-margin", "em"), ("large-margin", "random")],
)
def test_a_learned_scorer_beats_cosine_on_unseen_people(name, start):
    assert area(fitted("cosine").score(UNSEEN, PAIRS)) < 0.75
    assert area(fitted(name, start=start).score(UNSEEN, PAIRS)) > 0.9


def test_joint_bayesian_ignores_a_shift():
    shifted = fitted("joint-bayesian", TRAINING + 50).score(UNSEEN + 50, PAIRS)
    np.testing.assert_allclose(shifted, fitted("joint-bayesian").score(UNSEEN, PAIRS), atol=0.01)


@pytest.mark.parametrize("name", LEARNED)
def test_more_dimensions_than_images(name):
    features, people = faces(100, 3, size=150)
    features[:, :50] = 0
    pairs = sample_pairs(people[30:])
    assert area(fitted(name, features[:30], people[:30]).score(features[30:], pairs), pairs) > 0.98


def test_a_useless_net_beside_a_good_one_does_little_harm():
    def widened(features):
        noise = np.random.default_rng(len(features)).normal(0, 100, (len(features), 40))
        return np.float32(np.hstack([noise, features[:, 4:]]))

    scorer = fit_scorer(
        ScorerSettings("large-margin"), widened(TRAINING), [40, 8], Examples.of_people(PEOPLE)
    )
    alone = fitted("large-margin", TRAINING[:, 4:]).score(UNSEEN[:, 4:], PAIRS)
    assert area(scorer.score(widened(UNSEEN), PAIRS)) > area(alone) - 0.005


def test_a_step_is_equation_5_with_b_kept_symmetric():
    x, y = np.float32([[1, 2]]), np.float32([[3, -1]])
    start = LargeMargin(np.eye(2, dtype="f"), np.eye(2, dtype="f"), 0.5)
    points = start.metric().points(np.vstack([x, y]))
    assert start.metric().compare(points[:1], points[1:]) == pytest.approx(0.5 - 13 + 2)
    moved = start.step(x, y, np.array([1]), 0.1)
    np.testing.assert_allclose(moved.a, np.eye(2) - 0.1 * (x - y).T @ (x - y), atol=1e-6)
    np.testing.assert_allclose(moved.b, np.eye(2) + 0.1 * (x.T @ y + y.T @ x), atol=1e-6)
    assert moved.bias > start.bias
    assert (start.step(x, y, np.array([-1]), 0.1).a == start.a).all()


def test_training_stops_at_once_if_it_only_harms_unseen_people():
    features = UNSEEN / np.linalg.norm(UNSEEN, axis=1, keepdims=True)
    start = LargeMargin(np.zeros((12, 12), "f"), np.diag(np.float32([0] * 4 + [1] * 8))).normalised(
        features, PAIRS
    )
    misleading = Pairs(PAIRS.first, PAIRS.second, ~PAIRS.same, PAIRS.fold)
    assert choose_schedule(start, features, misleading, PAIRS)[1] == 0
    assert choose_schedule(start, features, PAIRS, PAIRS)[1] > 0


def test_scoring_takes_no_more_memory_a_pair_than_its_score():
    scorer, count = fitted("large-margin"), 1_000_000
    pairs = Pairs(*np.random.default_rng(0).integers(len(UNSEEN), size=(4, count)))
    tracemalloc.start()
    scorer.score(UNSEEN, pairs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * count


def test_selection_prefers_a_patch_that_adds_something_to_a_better_copy():
    random, same = np.random.default_rng(0), np.arange(4000) % 2 == 0
    whole, useless, weaker = (gap * same + random.normal(size=4000) for gap in (2, 0, 1.5))
    assert select_patches([whole, whole, useless, weaker], same, 2) == [0, 3]
