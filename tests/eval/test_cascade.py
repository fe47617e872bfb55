import numpy as np
import pytest

from patchface.eval.metrics import cautious_threshold
from patchface.eval.scoring.cascade import Thresholds, decide, learn_thresholds


def ratios(count, seed):
    """Log-likelihood ratios of three stages, each of which adds evidence to the last."""
    random, same = np.random.default_rng(seed), np.arange(count) % 2 == 0
    gains = [random.normal(np.where(same, 1, -1) * d**2 / 2, d) for d in (4.0, 2.5, 2.0)]
    return list(np.cumsum(gains, axis=0)), same


def test_equation_1():
    scores = [np.array([-3.0, -2, 1.9, 2, 0]), np.array([9.0, 9, 0.4, -9, 0.5])]
    decisions = decide(scores, [Thresholds(0, -2, 2), Thresholds(0.5, 0.5, 0.5)])
    assert decisions.stage.tolist() == [0, 1, 1, 0, 1]
    assert decisions.same.tolist() == [False, True, False, True, True]
    assert decisions.scores.tolist() == [-3, 9, 0.4, 2, 0.5]


def test_thresholds_that_settle_nothing_give_the_last_stages_decisions():
    scores, _ = ratios(1000, 0)
    wide = Thresholds(0, -np.inf, np.inf)
    decisions = decide(scores, [wide, wide, Thresholds(0.3, 0.3, 0.3)])
    assert (decisions.same == (scores[2] >= 0.3)).all()


@pytest.mark.parametrize(("loss", "most", "share"), [(0, 0.0004, 0.6), (0.005, 0.006, 0.9)])
def test_the_stated_loss_holds_on_new_pairs(loss, most, share):
    gates, (scores, same) = learn_thresholds(*ratios(20_000, 0), loss), ratios(200_000, 1)
    decisions = decide(scores, gates)
    lost = np.mean((scores[2] >= gates[2].threshold) == same) - np.mean(decisions.same == same)
    assert lost < most
    assert np.mean(decisions.stage == 0) > share


@pytest.mark.parametrize("stages", [1, 3])
def test_a_false_accept_rate_holds_through_every_stage(stages):
    (seen, truth), (scores, same) = ratios(200_000, 0), ratios(400_000, 1)
    gates = learn_thresholds(seen[:stages], truth, loss=0.01, far=0.002)
    assert decide(seen[:stages], gates).same[~truth].mean() <= 0.002
    assert 0.0012 < decide(scores[:stages], gates).same[~same].mean() < 0.0025


def test_wrong_labels_do_not_drag_the_threshold_down():
    random = np.random.default_rng(0)
    genuine, impostor = random.normal(6, 1, 2000), random.normal(0, 1, 100_000)
    genuine[:100] = impostor[:100]
    assert 3 < cautious_threshold(genuine, impostor) < 4
