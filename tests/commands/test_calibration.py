"""What `calibrate` achieves, refuses and guards against, and how reports then show the model."""

import json
import shutil
from itertools import combinations

import cv2
import numpy as np
import pytest

import patchface
from patchface import InputError
from patchface.eval.scoring.calibration import calibrate_stages
from patchface.eval.scoring.fitting import ScorerSettings
from patchface.eval.scoring.scorers import unit

from support import cli, contents, draw_photos, thumbnail_net


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """Aligned faces: of 30 people who calibrate, and of 10 others."""
    folder = tmp_path_factory.mktemp("world")
    photos, landmarks = draw_photos(folder, people=40, each=3)
    faces = patchface.prepare(photos, folder / "set", template="arcface-112", landmarks=landmarks)
    shutil.copytree(faces.root / "images", folder / "seen")
    (folder / "new").mkdir()
    for person in range(30, 40):
        (folder / f"seen/person{person}").rename(folder / f"new/person{person}")
    patchface.import_model(folder / "net", **thumbnail_net(folder, "arcface-112", 32, 8))
    patchface.calibrate(folder / "net", folder / "seen", folder / "model", aligned=True)
    return folder


def darkened(path):
    return cv2.imread(path) // 12


def test_strangers_in_the_dark_are_unsure_by_every_way_in(world, tmp_path):
    model = patchface.load(world / "model", aligned=True)
    dark = [darkened(x) for x in sorted(world.glob("new/*/*1.png"))]
    verdicts = model.verify_pairs(combinations(dark, 2))
    assert all(x.score >= x.threshold and x.outcome == "unsure" and not x for x in verdicts)
    assert [model.compare(*pair) for pair in combinations(model.embed(dark), 2)] == verdicts
    for name, image in zip("ab", dark, strict=False):
        cv2.imwrite(tmp_path / f"{name}.png", image)
    arguments = "verify", model.folder, tmp_path / "a.png", tmp_path / "b.png", "--aligned"
    assert cli(*arguments).stdout.startswith("unsure: the score")
    said = json.loads(cli(*arguments, "--json").stdout)
    assert (said["outcome"], said["same"], "poor" in said["reason"]) == ("unsure", False, True)
    good = model.verify_pairs(sorted(x.iterdir())[:2] for x in world.glob("new/*"))
    assert np.mean([x.same for x in good]) > 0.5


def test_the_stored_rates_are_those_at_the_threshold_and_singles_are_impostors(world, tmp_path):
    people = shutil.copytree(world / "seen", tmp_path / "people")
    for photo in people.glob("person2?/*[23].png"):
        photo.unlink()
    options = "--data", people, "--aligned", "--far", 0.02, "--out", tmp_path / "m"
    said = cli("calibrate", world / "net", *options).stderr
    model, photos = patchface.load(tmp_path / "m", aligned=True), sorted(people.glob("*/*"))
    rows, (a, b) = unit(model.embed(photos)), np.triu_indices(70, 1)
    passes = (rows @ rows.T)[a, b] >= model.scorers[0].thresholds.threshold
    same = np.array([photos[x].parent == photos[y].parent for x, y in zip(a, b, strict=True)])
    facts = model.calibration
    assert (facts["people"], facts["faces"], facts["genuine_pairs"]) == (30, 70, 60)
    assert facts["false_accepts"] == pytest.approx(passes[~same].mean(), abs=5e-4)
    assert facts["true_accepts"] == passes[same].mean()
    assert f"false accepts {facts['false_accepts']:.3%} of 2,355 impostor pairs" in said


def test_counts_leave_out_the_faces_that_were_not_used(world, tmp_path):
    people = shutil.copytree(world / "seen", tmp_path / "people")
    for shade in range(1, 13):
        image = cv2.imread(people / "person0/person0_0001.png")
        cv2.imwrite(people / f"person0/{shade}.png", cv2.add(image, shade))
    model = patchface.calibrate(world / "net", people, tmp_path / "m", aligned=True)
    assert model.calibration["faces"] == 29 * 3 + 10


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda x, random: x * 0 + 1, "one embedding.* preprocessing"),
        (lambda x, random: 50 + 0.2 * x + random.normal(size=x.shape), "preprocessing"),
        (lambda x, random: random.permutation(x), "labels"),
        (lambda x, random: random.permutation(x) + 1.2, "labels"),
    ],
)
def test_a_model_that_tells_nobody_apart_gets_no_threshold(fault, cause):
    random, people = np.random.default_rng(0), np.repeat(range(60), 4)
    sound = random.normal(size=(60, 32))[people] + 0.4 * random.normal(size=(240, 32))
    assert calibrate_stages(ScorerSettings("cosine"), sound, [[32]], people).true_accepts > 0.95
    with pytest.raises(InputError, match=f"no threshold.*{cause}"):
        calibrate_stages(ScorerSettings("cosine"), fault(sound, random), [[32]], people)


def test_wrong_labels_leave_a_calibrated_model_as_it_was(world, tmp_path):
    model, photos = shutil.copytree(world / "model", tmp_path / "m"), sorted(world.glob("seen/*/*"))
    (tmp_path / "list").write_text("".join(f"{x},{n % 29}\n" for n, x in enumerate(photos)))
    options = "--data", tmp_path / "list", "--aligned", "--out", model
    assert "the labels" in cli("calibrate", model, *options, status=2).stderr
    assert contents(model) == contents(world / "model")


def test_a_folder_holds_nobodys_name_or_embedding(world):
    model = patchface.load(world / "model", aligned=True)
    guard, rows = model.scorers[0].guard, model.embed(sorted(world.glob("seen/*/*")))
    assert (guard.directions(rows)[0] @ guard.centres.T).max() < 0.9
    assert not any(b"person1" in content for content in contents(model.folder).values())


def pair_list(folder, people, change=cv2.imread):
    lines = []
    for person, other in zip(people, [*people[1:], people[0]], strict=True):
        (folder / person.name).mkdir(parents=True)
        a, b = (f"{person.name}/{x.name}" for x in sorted(person.iterdir())[:2])
        for name in (a, b):
            cv2.imwrite(folder / name, change(person.parent / name))
        lines += [f"{a},{b},1", f"{b},{other.name}/{min(other.iterdir()).name},0"]
    (folder / "pairs.csv").write_text("\n".join(lines))
    return folder / "pairs.csv"


def test_a_report_counts_unsure_pairs_apart_from_its_accuracy(world, tmp_path):
    pairs, out = pair_list(tmp_path, sorted(world.glob("new/*")), darkened), tmp_path / "out"
    said = cli("eval", "pairs", world / "model", pairs, "--aligned", "--mistakes", "--out", out)
    figures = json.loads((out / "report.json").read_text())
    assert (figures["unsure"], figures["notes"]) == (20, []) and "20 pairs unsure" in said.stdout
    assert figures["operating_point"] == {"false_accepts": 0, "false_rejects": 1, "accuracy": 0.5}
    protocol = patchface.evaluate_scores(out / "scores.csv")
    assert figures["accuracy"] == protocol.accuracy > 0.5
    assert {x.stem for x in out.glob("*.png")} == {"roc", "distributions", "mistakes"}
    patchface.evaluate_pairs(world / "model", pairs, aligned=True, out=out)
    assert {x.stem for x in out.glob("*.png")} == {"roc", "distributions"}


@pytest.mark.parametrize(
    ("count", "change", "finding"),
    [
        (30, cv2.imread, "These are the people who calibrated"),
        (10, cv2.imread, "20 of these 20 photos calibrated"),
        (10, lambda x: cv2.imread(x) // 2 * 2, "10 of these 10 people are named as"),
    ],
)
def test_scoring_on_the_calibrations_people_is_said_first(count, change, finding, world, tmp_path):
    pairs = pair_list(tmp_path, sorted(world.glob("seen/*"))[:count], change)
    said = cli("eval", "pairs", world / "model", pairs, "--aligned", "--out", tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text()
    assert said.stdout.startswith(finding) and page.index(finding) < page.index('class="result"')
