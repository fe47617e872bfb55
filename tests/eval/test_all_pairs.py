"""All pairs, galleries and groups, against the same measures taken from a whole matrix."""

import numpy as np
import pytest

from patchface.eval import all_pairs, identification, score_matrix
from patchface.eval.all_pairs import AllPairs
from patchface.eval.comparison import holm
from patchface.eval.error_rates import Accepts, error_rate
from patchface.eval.identification import random_splits, search_tallies
from patchface.eval.pairs import Pairs
from patchface.eval.population import Population
from patchface.eval.rates import Rates, Tally
from patchface.eval.score_matrix import ScoreMatrix
from patchface.eval.scoring.cascade import CalibratedScorer, Thresholds, decide_pairs
from patchface.eval.scoring.examples import Examples
from patchface.eval.scoring.fitting import ScorerSettings, fit_scorer, plain_scorer

RANDOM = np.random.default_rng(0)
PERSON = RANDOM.permutation(np.repeat(range(45), np.tile([1, 3, 8], 15)))
FEATURES = np.float32(RANDOM.normal(size=(45, 12))[PERSON] + 0.7 * RANDOM.normal(size=(180, 12)))
ALL = np.arange(180)
EVERYBODY, SOME_FACELESS = Population(PERSON, ALL >= 0), Population(PERSON, ALL % 17 > 0)
FIRST, SECOND = np.triu_indices(180, 1)
PAIRS = Pairs(FIRST, SECOND, PERSON[FIRST] == PERSON[SECOND], 0 * FIRST)
COSINE = CalibratedScorer(plain_scorer("cosine", [12]), Thresholds(0.6, 0.6, 0.6))


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    for module in (score_matrix, all_pairs, identification):
        monkeypatch.setattr(module, "TILE", 50)


def true_accepts(genuine, impostor, rate):
    return np.mean(genuine >= np.sort(impostor)[-int(rate * len(impostor) + 0.5)])


def verified(stages, population=EVERYBODY, features=FEATURES):
    return Rates.of(AllPairs.of(ScoreMatrix(stages, features), population, ALL).tallies(), 0.01)


@pytest.mark.parametrize("name", ["cosine", "euclidean", "joint-bayesian"])
def test_tiles_give_the_curve_of_the_whole_matrix(name):
    scorer = fit_scorer(ScorerSettings(name), FEATURES, [12], Examples.of_people(PERSON))
    stage = CalibratedScorer(scorer, Thresholds(0, 0, 0), slope=2, offset=-1)
    usable, part = SOME_FACELESS.usable, SOME_FACELESS.part
    found = verified([stage], SOME_FACELESS, np.where(usable[:, None], FEATURES, np.nan))
    has_faces = usable[FIRST] & usable[SECOND]
    scores = np.where(has_faces, stage.score(FEATURES, PAIRS), -np.inf)
    for rate in (1e-2, 1e-3):
        expected = [
            true_accepts(scores[kept & PAIRS.same], scores[kept & ~PAIRS.same & has_faces], rate)
            for kept in ((part[FIRST] != x) & (part[SECOND] != x) for x in range(-1, 20))
        ]
        figures = found.figures(rate)
        assert [figures["mean"], *figures["replicates"]] == pytest.approx(expected)
        assert figures["standard_error"] == pytest.approx(np.std(expected[1:]) * 19**0.5)
    assert found.figures(1e-4)["mean"] and found.figures(1e-4)["standard_error"] is None
    assert found.figures(1e-5)["mean"] is None


def test_a_misleading_sample_costs_another_pass_and_no_accuracy(monkeypatch):
    expected = verified([COSINE]).mean
    monkeypatch.setattr(all_pairs, "_KEPT_SHARES", (0.0005, 1.0))
    assert verified([COSINE]).mean == pytest.approx(expected, nan_ok=True)


def test_the_curve_without_two_look_alikes_is_whole(monkeypatch):
    features = np.where((PERSON % 9 == 2)[:, None], FEATURES / 9 + 1, FEATURES)
    few = Population(np.where(PERSON % 9 == 2, PERSON % 2, 2 + PERSON % 4), ALL >= 0)
    found = verified([COSINE], few, features).figures(0.01)["replicates"]
    monkeypatch.setattr(all_pairs, "_KEPT_SHARES", (1.0,))
    assert found == pytest.approx(verified([COSINE], few, features).figures(0.01)["replicates"])


def test_ties_never_let_more_impostors_through():
    tally = Tally.of(np.array([9, 8, 7, 6, -np.inf]), np.array([8.5, 7, 7, *[1] * 7]))
    shares, thresholds = tally.at([0.1, 0.2, 0.3, 1])
    assert (shares.tolist(), thresholds.tolist()) == ([0.2, 0.4, 0.6, 0.8], [8.5, 8, 7, 1])
    constant = np.eye(12, dtype="f4")[0 * ALL]
    assert verified([COSINE], features=constant).figures(0.01)["mean"] == 0
    split, matrix = random_splits(PERSON, 20, 0)[0], ScoreMatrix([COSINE], constant)
    assert Rates.of(search_tallies(matrix, EVERYBODY, split)).figures(1)["mean"] == 0


def test_a_cascade_keeps_what_its_early_stage_settles():
    early = CalibratedScorer(plain_scorer("cosine", [6]), Thresholds(0.6, 0.5, 0.94))
    found, scores = verified([early, COSINE]), early.score(FEATURES, PAIRS)
    ships = np.select([scores < 0.5, scores >= 0.94], [-9, 9], COSINE.score(FEATURES, PAIRS))
    expected = true_accepts(ships[PAIRS.same], ships[~PAIRS.same], 0.01)
    assert found.figures(0.01)["mean"] == expected != verified([COSINE]).figures(0.01)["mean"]
    assert (ships[~PAIRS.same] == 9).mean() > 2e-4 and found.figures(1e-4)["mean"] is None
    own = Accepts.of(ScoreMatrix([early, COSINE], FEATURES), EVERYBODY, 0 * ALL, None).rates()
    wrong = decide_pairs([early, COSINE], FEATURES, PAIRS).same != PAIRS.same
    assert own.false_accepts.errors == wrong[~PAIRS.same].sum()
    assert own.false_rejects.errors == wrong[PAIRS.same].sum()


def test_the_highest_impostors_are_of_different_pairs_of_people():
    found = AllPairs.of(ScoreMatrix([COSINE], FEATURES), EVERYBODY, ALL).highest_impostors(9)
    top = np.where(PAIRS.same, -1, COSINE.score(FEATURES, PAIRS)).argmax()
    assert found[0] == (FIRST[top], SECOND[top])
    people = {frozenset(PERSON[list(pair)]) for pair in found}
    assert len(people) == 9 and set(map(len, people)) == {2}


def test_a_member_must_rank_first_and_reach_the_threshold():
    splits, usable = random_splits(PERSON, 20, seed=3), SOME_FACELESS.usable
    assert len({tuple(x.gallery) for x in splits + random_splits(PERSON, 20, seed=3)}) == 10
    split, matrix = splits[0], ScoreMatrix([COSINE], FEATURES)
    assert len(set(PERSON[split.gallery])) == 20 and not usable[split.gallery].all()
    assert sorted([*split.gallery, *split.probes]) == list(ALL)
    found = Rates.of(search_tallies(matrix, SOME_FACELESS, split))
    column = found.false_accepts.index(0.1)
    for part, share in enumerate([found.mean[column], *found.replicates[:, column]], -1):
        gallery, probes = (x[SOME_FACELESS.part[x] != part] for x in vars(split).values())
        scores = np.where(usable[gallery], matrix.tile(probes, gallery), -np.inf)
        is_right = usable[probes] & (PERSON[gallery[scores.argmax(1)]] == PERSON[probes])
        is_member, best = np.isin(PERSON[probes], PERSON[gallery]), scores.max(1)
        members = np.where(is_right, best, -np.inf)[is_member]
        assert share == true_accepts(members, best[~is_member & usable[probes]], 0.1)


def test_a_group_has_the_pairs_with_both_photos_in_it():
    group, usable = ALL % 2, SOME_FACELESS.usable
    accepts = Accepts.of(ScoreMatrix([COSINE], FEATURES), SOME_FACELESS, group, 0.5)
    has_faces, inside = usable[FIRST] & usable[SECOND], group[FIRST] + group[SECOND] == 2
    accepted, found = has_faces & (COSINE.score(FEATURES, PAIRS) >= 0.5), accepts.rates(1)
    assert found.false_accepts.rate == accepted[inside & has_faces & ~PAIRS.same].mean()
    assert found.false_rejects.rate == (~accepted[inside & PAIRS.same]).mean()
    assert (found.photos, found.unusable) == (90, 5)


def test_intervals_hold_the_rate_though_errors_go_by_people():
    random, held = np.random.default_rng(1), []
    for _ in range(300):
        rejects = random.binomial(45, random.beta(0.2, 1.8, 40))
        own = random.exponential(0.1, 40)
        accepts = np.triu(random.binomial(100, np.outer(own, own).clip(max=1)), 1)
        rejected = error_rate(rejects, np.full(40, 45), 1)
        accepted = error_rate((accepts + accepts.T).sum(1), np.full(40, 3900), 2)
        found = ((rejected, 0.1), (accepted, 0.01))
        held.append([(x.low <= rate <= x.high, (x.high - x.low) / rate) for x, rate in found])
    coverage, width = np.mean(held, axis=0).T
    assert coverage.min() >= 0.95 and width.max() < 2


def test_an_interval_from_no_errors_or_one_person_claims_little():
    assert error_rate(np.zeros(30), np.full(30, 1000), 1).high == pytest.approx(0.12, abs=0.01)
    alone = error_rate(np.array([3, 0]), np.array([45, 0]), 1)
    assert (alone.low, alone.high) == (0, 1)
    assert error_rate(np.zeros(2), np.zeros(2), 2) is None


def test_holms_adjustment():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
