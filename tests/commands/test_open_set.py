"""`eval people`, `eval blufr` and `eval compare`."""

import json
import shutil
from dataclasses import replace
from itertools import combinations

import cv2
import numpy as np
import pytest
from scipy.io import savemat

import patchface
from patchface import InputError
from patchface.eval.comparison import compare
from patchface.eval.datasets.blufr import read_blufr
from patchface.eval.protocol import cross_validate
from patchface.eval.report import plots
from patchface.eval.report.plots import intervals_plot, rates_plot
from patchface.eval.report.report import Report
from patchface.eval.scoring.cascade import Thresholds
from patchface.evaluation import job, open_set

from support import cli

pytestmark = pytest.mark.usefixtures("plain_reports")


@pytest.fixture(autouse=True)
def blank_plots(monkeypatch):
    for name in ("rates_plot", "intervals_plot"):
        monkeypatch.setattr(plots, name, lambda *_: b"")


@pytest.fixture(scope="module")
def calibrated(nets, crowd, tmp_path_factory):
    out = tmp_path_factory.mktemp("calibrated")
    return patchface.calibrate(nets[0], crowd[0], out, landmarks=crowd[1]).folder


@pytest.fixture(scope="module")
def paths(crowd):
    return sorted(crowd[0].glob("*/*.png"))


def fields(folder):
    return json.loads((folder / "report.json").read_text())


def write_list(file, paths, groups=("<i>$a^$", "B", "", "B")):
    rows = (f"{x},{x.parent.name},{groups[n // 3 % len(groups)]}" for n, x in enumerate(paths))
    file.write_text("\n".join(["photo,person,Group", *rows]))
    return file


def test_people_by_group_get_the_models_own_verdicts(
    calibrated, crowd, paths, tmp_path, monkeypatch
):
    monkeypatch.setattr(plots, "rates_plot", rates_plot)
    monkeypatch.setattr(plots, "intervals_plot", intervals_plot)
    listed, out = write_list(tmp_path / "list.csv", paths), tmp_path / "out"
    result = cli("eval", "people", calibrated, listed, "--landmarks", crowd[1], "--out", out)
    assert result.stdout.startswith("These are the people who calibrated the model")
    found, page = fields(out), (out / "report.html").read_text()
    assert (found["genuine_pairs"], found["impostor_pairs"]) == (48, 1080)
    assert found["true_accepts"]["0.001"] and found["true_accepts"]["0.0001"] is None
    assert {name: x["people"] for name, x in found["groups"].items()} == {"B": 8, "<i>$a^$": 4}
    assert "<i>" not in page and "not measurable" in page and "patchface audit" in page
    assert {x.stem for x in out.glob("*.png")} == {"roc", "identification", "groups"}

    model = patchface.load(calibrated, landmarks=crowd[1])
    pairs = list(combinations(zip(paths, model.embed(paths), strict=True), 2))
    verdicts = [(model.compare(x, y), a.parent == b.parent) for (a, x), (b, y) in pairs]
    own = found["verdicts"]["everybody"]
    assert own["false_accepts"]["errors"] == sum(x.same and not same for x, same in verdicts)
    assert own["false_rejects"]["errors"] == sum(same and not x.same for x, same in verdicts)
    assert found["verdicts"]["unsure"] == sum(x.outcome == "unsure" for x, _ in verdicts) > 0
    highest = max(x.score for x, same in verdicts if not same)
    assert found["highest_impostors"][0]["score"] == pytest.approx(highest, abs=1e-4)


def test_copies_are_left_out_and_faceless_photos_fail(nets, crowd, paths, tmp_path):
    home = shutil.copytree(crowd[0].parent, tmp_path / "set")
    first = home / "photos" / paths[0].relative_to(crowd[0])
    shutil.copy(first, first.with_name("copy.png"))
    half = cv2.resize(cv2.imread(first), (100, 110), interpolation=cv2.INTER_AREA)
    cv2.imwrite(first.with_name("half.jpg"), half)
    first.with_name("empty.jpg").touch()
    report = patchface.evaluate_people(nets[1], home / "photos", landmarks=home / "landmarks.txt")
    assert (report.method["copies"], report.method["photos"]) == (2, 49)
    assert report.result.verification.genuine == 51 and report.true_accepts[0.01] <= 48 / 51
    assert any("count as rejected" in note for note in report.notes)


def test_groups_share_one_threshold(nets, crowd, paths, tmp_path):
    listed = write_list(tmp_path / "list.csv", paths, "abAb" + "ab" * 6)
    report = patchface.evaluate_people(nets[1], listed, landmarks=crowd[1])
    everybody = report.common.everybody
    assert everybody.false_accepts.errors == 11 and list(report.groups) == ["a", "b"]
    assert 1 - everybody.false_rejects.rate == pytest.approx(report.true_accepts[0.01])
    write_list(listed, paths, range(16))
    assert not patchface.evaluate_people(nets[1], listed, landmarks=crowd[1]).groups


def test_an_aligned_set_is_scored_on_those_it_holds_out(nets, crowd, tmp_path):
    faces = patchface.prepare(
        crowd[0], tmp_path, template="arcface-112", landmarks=crowd[1], hold_out=4
    )
    for options, people in (({}, 4), ({"all_people": True}, 16)):
        assert patchface.evaluate_people(nets[0], faces.root, **options).method["people"] == people


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scorer": "pca-cosine"}, "never on the people whom it is tested on"),
        ({"group_by": "age"}, "Its columns are photo, person, group"),
        ({"gallery_size": 16}, "from 1 to 15"),
        ({"far": 5}, "is one of"),
        ({"aligned": True}, "fewer than two people"),
    ],
)
def test_what_cannot_be_measured_is_refused(options, message, nets, paths, tmp_path):
    with pytest.raises(InputError, match=message):
        patchface.evaluate_people(nets[0], write_list(tmp_path / "list.csv", paths), **options)


def test_a_listed_photo_must_exist(nets, paths, tmp_path):
    listed = write_list(tmp_path / "list.csv", [*paths, tmp_path / "gone.png"])
    with pytest.raises(InputError, match=r"not found, such as .*gone\.png"):
        patchface.evaluate_people(nets[0], listed)


def write_config(file, paths, **changes):
    """Three trials. Each trains on six people, and has five of the others in its gallery."""
    faces = [np.roll(np.arange(1, 49), 15 * trial) for trial in range(3)]
    sets = {
        "trainIndex": [x[:18] for x in faces],
        "testIndex": [x[18:] for x in faces],
        "galIndex": [x[18:33:3] for x in faces],
        "probIndex": [np.setdiff1d(x[18:], x[18:33:3]) for x in faces],
    }
    cells = {name: np.empty((3, 1), object) for name in sets}
    for name, trials in (sets | changes).items():
        for number, indices in enumerate(trials):
            cells[name][number, 0] = np.array(indices)[:, None]
    names = np.array([[f"{x.stem}.jpg"] for x in paths], object)
    savemat(file, {"imageList": names, "labels": np.arange(48)[:, None] // 3 + 1, **cells})
    return file


def test_blufr_fits_on_the_training_people_and_takes_a_deviation_off(
    nets, crowd, paths, tmp_path, monkeypatch
):
    config, learned = write_config(tmp_path / "config.mat", paths), []
    fit = open_set.fit_scorer
    monkeypatch.setattr(open_set, "fit_scorer", lambda *x: learned.append(x[1]) or fit(*x))
    options = "--images", crowd[0], "--config", config, "--landmarks", crowd[1], "--no-mirror"
    cli("eval", "blufr", nets[0], *options, "--out", tmp_path / "out")
    features = patchface.load(nets[0], landmarks=crowd[1]).embed(paths)
    first, second = np.triu_indices(30, 1)
    same, rates = first // 3 == second // 3, []
    for trial, rows in enumerate(learned):
        training, test = np.split(np.roll(features, 15 * trial, axis=0), [18])
        assert rows == pytest.approx(training, abs=0.01)
        test = test / np.linalg.norm(test, axis=1, keepdims=True)
        scores = (test @ test.T)[first, second]
        rates.append(np.mean(scores[same] >= np.sort(scores[~same])[-4]))
    found = fields(tmp_path / "out")
    assert (found["scorer"], found["verification_rate"]) == ("pca-cosine", None)
    expected = np.mean(rates) - np.std(rates, ddof=1)
    assert found["beside"]["cosine"]["true_accepts"]["0.01"] == pytest.approx(expected)
    assert len(rates) == 3 and expected < np.mean(rates)


def test_a_cascade_is_scored_as_it_ships_and_by_its_last_stage(
    calibrated, crowd, paths, tmp_path, monkeypatch
):
    model = patchface.load(calibrated, landmarks=crowd[1])
    rejects_all = replace(model.scorers[0], thresholds=Thresholds(1e8, 1e8, 1e9))
    model = replace(model, stages=model.stages * 2, scorers=(rejects_all, *model.scorers))
    monkeypatch.setattr(job, "load", lambda *_, **__: model)
    options = {"config": write_config(tmp_path / "config.mat", paths)}
    report = patchface.evaluate_blufr(
        model, images=crowd[0], out=tmp_path, mistakes=True, **options
    )
    assert report.true_accepts[0.01] == 0 and (tmp_path / "mistakes.png").is_file()
    assert fields(tmp_path)["beside"]["last stage alone"]["true_accepts"]["0.01"] > 0.5


def test_a_configuration_is_checked(paths, tmp_path):
    file = tmp_path / "config.mat"
    for changes, message in (
        ({"trainIndex": [[19]] * 3}, "trial 1 tests people whom it trains on"),
        ({"galIndex": [[49]] * 3}, "unknown photo"),
    ):
        with pytest.raises(InputError, match=message):
            read_blufr(write_config(file, paths, **changes))
    file.write_bytes(file.read_bytes()[:900])
    with pytest.raises(InputError, match="is not a BLUFR configuration"):
        read_blufr(file)


def test_the_published_configuration_is_recognised(shared):
    protocol = read_blufr(shared / "lfw/blufr_lfw_config.mat")
    assert protocol.is_published and protocol.names[0] == "Aaron_Eckhart/Aaron_Eckhart_0001"
    assert [len(x.split.gallery) for x in protocol.trials] == [1000] * 10


def test_reports_on_all_pairs_are_compared_over_people(nets, crowd, paths, tmp_path):
    def report(name, net, photos=paths, **options):
        listed = write_list(tmp_path / "list.csv", photos, [""])
        patchface.evaluate_people(net, listed, out=tmp_path / name, landmarks=crowd[1], **options)
        return tmp_path / name

    a, b = report("a", nets[1]), report("b", nets[0], paths[::-1], seed=1)
    found = patchface.compare_reports([a, b / "report.json"])
    (difference,), (x, y) = found.differences, (fields(x)["verification"]["0.01"] for x in (a, b))
    error = np.std(np.subtract(x["replicates"], y["replicates"])) * 15**0.5
    assert difference.test.difference == x["mean"] - y["mean"] != 0
    assert difference.test.standard_error == pytest.approx(error)
    assert "seeds or sizes differ" in str(found)
    with pytest.raises(InputError, match="has no standard error"):
        patchface.compare_reports([a, b], far=1e-4)
    with pytest.raises(InputError, match="not on the same pairs"):
        patchface.compare_reports([a, report("b", nets[0], paths[1:])])


def write_pairs(folder, seed, gap, photo="x/{}.jpg"):
    same, fold = np.arange(400) % 2 == 0, np.arange(400) // 40
    scores = gap * same + np.random.default_rng(seed).normal(size=400)
    outcome = cross_validate(lambda _: scores, same, fold)
    names = [(photo.format(n), photo.format(n + 1)) for n in range(400)] if photo else None
    Report("<b>", {"cosine": outcome}, names=names).write(folder)
    return outcome


def test_several_reports_are_compared_with_holms_adjustment(tmp_path):
    a, b = write_pairs(tmp_path / "a", 0, 4), write_pairs(tmp_path / "b", 1, 1, "lfw/x/{}.png")
    write_pairs(tmp_path / "c", 2, 1, photo=None)
    text = cli("eval", "compare", "a", "b", "c", "--out", "out", cwd=tmp_path).stdout
    assert "a beats b" in text and "b and c do not differ significantly" in text
    assert "c names no photos" in text
    found, expected = fields(tmp_path / "out")["differences"], compare(a, b)
    assert (found[0]["p_pairs"], found[0]["p_folds"]) == (expected.p_pairs, expected.p_folds)
    assert min(x["adjusted_p"] for x in found) == pytest.approx(3 * min(x["p"] for x in found))
    assert "&lt;b&gt;" in (tmp_path / "out/report.html").read_text()


def test_reports_that_cannot_be_paired_are_refused(tmp_path):
    a, b, c = (tmp_path / name for name in "abc")
    for folder, photo in ((a, "x/{}.jpg"), (b, "x/{}.jpg"), (c, "y/{}.jpg")):
        write_pairs(folder, 0, 2, photo)

    def refused(message, *reports, **options):
        with pytest.raises(InputError, match=message):
            patchface.compare_reports(reports, **options)

    refused("pair 1 differs", a, c)
    refused("each once", a, a / "report.json")
    refused("would replace", a, b, out=b)
    patchface.compare_reports([a, b], out=c)
    assert {x.name for x in c.iterdir()} == {"report.html", "report.json"}
    refused("not the report.json of one model", a, c)
    lines = (b / "scores.csv").read_text().splitlines()
    (b / "scores.csv").write_text("\n".join(lines[:-9]))
    refused("has changed", a, b)
