import numpy as np
import pytest
from scipy import stats

from patchface.eval.comparison import compare
from patchface.eval.protocol import Outcome

FOLD = np.repeat(range(10), 100)


def outcome(right):
    return Outcome(FOLD, np.ones(1000, bool), right.astype(float), np.full(1000, 0.5))


@pytest.mark.parametrize(("second", "words"), [(0.8, "A beats B"), (0.9, "do not differ")])
def test_both_tests_are_scipys(second, words):
    a, b = np.random.default_rng(0).random((2, 1000)) < [[0.9], [second]]
    result = compare(outcome(a), outcome(b))
    folds = stats.ttest_rel(*(x.reshape(10, -1).mean(axis=1) for x in (a, b)))
    pairs = stats.binomtest(int((a & ~b).sum()), int((a != b).sum()))
    assert (result.p_pairs, result.p_folds) == pytest.approx((pairs.pvalue, folds.pvalue))
    assert result.difference == pytest.approx(a.mean() - b.mean())
    assert words in result.sentence("A", "B")
    assert words in compare(outcome(b), outcome(a)).sentence("B", "A")


def test_a_gain_in_one_fold_alone_is_not_shown():
    result = compare(outcome(FOLD >= 0), outcome(FOLD > 0))
    assert result.p_pairs < 1e-9 and not result.is_shown


def test_a_model_does_not_beat_itself():
    result = compare(outcome(FOLD > 3), outcome(FOLD > 3))
    assert (result.difference, result.p_pairs, result.p_folds) == (0, 1, 1)
