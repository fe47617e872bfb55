"""The impostors' tail, on scores whose true tail is known."""

import numpy as np
import pytest

from patchface.eval.scoring.tail import fit_tail

FIRST, SECOND = (x // 4 for x in np.triu_indices(1200, 1))
SAME = FIRST == SECOND


def scores(genuine=20.0):
    """Impostors exceed t at the rate e⁻ᵗ."""
    random = np.random.default_rng(0)
    return np.where(SAME, random.normal(genuine, 2, len(SAME)), random.exponential(size=len(SAME)))


@pytest.mark.parametrize("rate", [1e-2, 1e-4, 1e-7])
def test_wrong_labels_do_not_move_a_threshold_even_past_the_last_pair(rate):
    values, twice = scores(), (SECOND == FIRST + 1) & (FIRST % 30 == 0)
    values[twice] = np.random.default_rng(1).normal(20, 2, twice.sum())
    assert np.quantile(values[~SAME], 1 - 1e-4) > 17
    tail = fit_tail(values, FIRST, SECOND)
    assert tail.threshold(rate) == pytest.approx(-np.log(rate), rel=0.06)
    assert 1e-5 < tail.measured < 1e-4


def test_a_weak_models_impostors_are_not_taken_for_wrong_labels():
    tail = fit_tail(scores(genuine=4), FIRST, SECOND)
    assert tail.threshold(1e-4) == pytest.approx(-np.log(1e-4), rel=0.04)


def test_only_impostors_who_are_more_alike_shift_it():
    tail, others = fit_tail(scores(), FIRST, SECOND), scores()[~SAME][:20_000]
    assert tail.shift(others + 2) == pytest.approx(2, abs=0.4)
    assert tail.shift(others - 2) == tail.shift(others[:100] + 2) == 0
