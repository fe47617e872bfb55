from dataclasses import replace

import numpy as np
import pytest
from sklearn.decomposition import PCA

from patchface import InputError
from patchface.eval.pairs import sample_pairs
from patchface.eval.protocol import cross_validate
from patchface.eval.scoring.fitting import SCORERS, ScorerSettings, scoring
from patchface.eval.scoring.pca import fit_pca

PEOPLE = np.repeat(np.arange(40), 5)
PAIRS = sample_pairs(PEOPLE)
RANDOM = np.random.default_rng(0)
FEATURES = np.float32(RANDOM.normal(size=(40, 16))[PEOPLE] + RANDOM.normal(3, 0.7, (200, 16)))


def outcome(scorer, features=FEATURES, same=PAIRS.same):
    return cross_validate(
        scoring(ScorerSettings(scorer, 0.9), features, [16], replace(PAIRS, same=same)),
        same,
        PAIRS.fold,
    )


def test_sampled_folds_are_balanced_and_share_nobody():
    assert (PAIRS.same == (PEOPLE[PAIRS.first] == PEOPLE[PAIRS.second])).all()
    assert len({frozenset(x) for x in zip(PAIRS.first, PAIRS.second, strict=True)}) == 800
    assert (PAIRS.first != PAIRS.second).all()
    folds = [PAIRS.fold == number for number in range(1, 11)]
    assert [PAIRS.same[fold].mean() for fold in folds] == [0.5] * 10
    assert sum(len(set(PEOPLE[PAIRS.faces(fold)])) for fold in folds) == 40


@pytest.mark.parametrize("shape", [(200, 16), (12, 50)])
@pytest.mark.parametrize("keep", [0.9, 5])
def test_pca_is_scikit_learns(shape, keep):
    features = np.float32(np.random.default_rng(1).normal(7, np.linspace(0.1, 3, shape[1]), shape))
    ours, theirs = (
        fit_pca(features, keep)(features),
        PCA(keep, svd_solver="full").fit_transform(features),
    )
    np.testing.assert_allclose(np.abs(ours), np.abs(theirs), atol=2e-3)


@pytest.mark.parametrize("scorer", SCORERS)
def test_a_fold_cannot_move_its_own_pca_or_threshold(scorer):
    test, features = PAIRS.fold == 3, FEATURES.copy()
    features[PAIRS.faces(test)] *= np.linspace(-5, 5, 16, dtype="f")
    before, after = outcome(scorer), outcome(scorer, features, PAIRS.same ^ test)
    assert before.accuracy > 0.8
    assert (after.thresholds[test] == before.thresholds[test]).all()
    assert (after.scores[test] != before.scores[test]).all()


def test_the_standard_error_is_of_the_mean():
    scores = np.array([1.0, 0, 1, 0, 1, 0, 0, 0])
    result = cross_validate(lambda _: scores, np.arange(8) % 2 == 0, np.arange(8) // 2)
    assert list(result.fold_accuracies.values()) == [1, 1, 1, 0.5]
    assert (result.accuracy, result.standard_error) == (0.875, 0.125)


@pytest.mark.parametrize("scorer", SCORERS)
def test_identical_features_score_chance(scorer):
    assert outcome(scorer, np.ones((200, 16), "f")).accuracy == 0.5


@pytest.mark.parametrize(
    ("fold", "message"), [([1, 1, 1, 1], "folds"), ([1, 2, 1, 2], "both same")]
)
def test_folds_that_give_no_threshold_are_refused(fold, message):
    with pytest.raises(InputError, match=message):
        cross_validate(lambda _: np.arange(4.0), np.arange(4) % 2 == 0, np.array(fold))
