import numpy as np
import pytest
from sklearn.metrics import roc_auc_score, roc_curve

from patchface.eval.metrics import Roc, best_threshold


@pytest.mark.parametrize("seed", range(20))
def test_the_threshold_and_curve_are_right_with_tied_scores(seed):
    random = np.random.default_rng(seed)
    genuine, impostor = random.normal(seed % 3 - 1, 2, 30).round(), random.normal(0, 2, 20).round()

    def right(threshold):
        return (genuine >= threshold).sum() + (impostor < threshold).sum()

    assert right(best_threshold(genuine, impostor)) == max(map(right, np.arange(-20, 20)))
    truth, scores, roc = np.arange(50) < 30, np.r_[genuine, impostor], Roc.of(genuine, impostor)
    false, true, _ = roc_curve(truth, scores, drop_intermediate=False)
    np.testing.assert_allclose([roc.false_accepts, roc.true_accepts], [false, true])
    assert roc.area == pytest.approx(roc_auc_score(truth, scores))


def test_a_case_worked_by_hand():
    genuine, impostor = np.array([9.0, 8, 7, 3]), np.array([5.0, 2, 1, 0])
    roc = Roc.of(genuine, impostor)
    assert best_threshold(genuine[:3], impostor) == 6
    assert roc.equal_error_rate == 0.25
    assert [roc.true_accepts_at(rate) for rate in (0.2, 0.25)] == [None, 1]


def test_equal_scores_say_nothing():
    roc = Roc.of(np.ones(10), np.ones(10))
    assert (roc.area, roc.equal_error_rate, roc.true_accepts_at(0.5)) == (0.5, 0.5, 0)
