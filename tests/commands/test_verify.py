"""Calibrating, and giving verdicts with one model or a cascade."""

import json
import shutil
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import cv2
import numpy as np
import pytest

import patchface
from patchface import InputError
from patchface.faces.labelled import LabelledPhotos

from support import cli


@pytest.fixture(scope="module")
def cascade(nets, crowd, tmp_path_factory):
    out = tmp_path_factory.mktemp("cascade")
    return patchface.calibrate(nets, crowd[0], out, landmarks=crowd[1]).folder


@pytest.fixture(scope="module")
def pairs(crowd):
    return list(combinations(sorted(crowd[0].glob("person1?/*")), 2))


def with_bounds(cascade, folder, reject, accept):
    shutil.copytree(cascade, folder)
    manifest = json.loads((folder / "model.json").read_text())
    manifest["stages"][0] |= {"reject": reject, "accept": accept}
    (folder / "model.json").write_text(json.dumps(manifest))
    return folder


def test_a_model_without_a_threshold_says_how_to_get_one(nets, pairs):
    assert "patchface calibrate" in cli("verify", nets[0], *pairs[0], status=2).stderr


def test_a_calibrated_model_gives_verdicts_on_the_command_line(nets, crowd, pairs, tmp_path):
    model = shutil.copytree(nets[1], tmp_path / "model")
    (model / "scorers-previous.npz").touch()
    for scorer in ("joint-bayesian", "cosine"):
        cli(
            "calibrate",
            model,
            "--data",
            crowd[0],
            "--landmarks",
            crowd[1],
            "--scorer",
            scorer,
            "--out",
            model,
        )
    assert (len(list(model.glob("*.npz"))), (model / "scorers-previous.npz").exists()) == (2, True)
    verdict = json.loads(cli("verify", model, *pairs[0], "--landmarks", crowd[1], "--json").stdout)
    assert verdict.keys() == {"same", "outcome", "score", "threshold", "stage", "reason"}
    assert (verdict["same"], verdict["stage"]) == (True, 1)
    assert cli("verify", model, *pairs[5], "--landmarks", crowd[1]).stdout.startswith("different")


def test_a_cascade_of_two_templates_is_right_either_way_round(cascade, crowd, pairs):
    with patchface.load(cascade, landmarks=crowd[1]) as model:
        verdicts = model.verify_pairs(pairs)
        assert model.verify_pairs((b, a) for a, b in pairs) == verdicts
        assert model.embed(pairs[0]).shape == (2, 12 + 192)
    assert (
        np.mean(
            [x.same == (a.parent == b.parent) for x, (a, b) in zip(verdicts, pairs, strict=True)]
        )
        > 0.95
    )
    assert all(x.same == (x.score >= x.threshold) for x in verdicts)


@pytest.mark.parametrize(
    ("bounds", "stages"), [((0, 0), {1}), ((-1e9, 1e9), {2}), ((-1e9, 0), {1, 2})]
)
def test_a_net_runs_only_when_needed_and_never_twice(
    bounds, stages, cascade, crowd, pairs, tmp_path, embedded
):
    chosen = [*pairs[:4], pairs[-1]]
    verdicts = patchface.load(
        with_bounds(cascade, tmp_path / "m", *bounds), landmarks=crowd[1]
    ).verify_pairs(chosen)
    assert {verdict.stage for verdict in verdicts} == stages
    needed = {
        (name, photo)
        for pair, verdict in zip(chosen, verdicts, strict=True)
        for name in ["arcface-112", "seeta-256"][: verdict.stage]
        for photo in pair
    }
    assert Counter(embedded) == Counter(needed)


def test_threads_and_arrays_get_the_verdicts_of_paths(nets, crowd, tmp_path):
    faces = patchface.prepare(crowd[0], tmp_path / "set", landmarks=crowd[1], hold_out=0)
    model = patchface.calibrate([nets[1], nets[1]], faces.root, tmp_path / "model").folder
    pairs = list(combinations(sorted(faces.root.glob("images/person[23]/*")), 2)) * 4
    expected = patchface.load(model).verify_pairs(pairs)
    arrays = [[cv2.imread(str(path))[..., ::-1] for path in pair] for pair in pairs]
    with (
        patchface.load(model, aligned=True, channels="rgb") as loaded,
        ThreadPoolExecutor(6) as threads,
    ):
        assert list(threads.map(lambda pair: loaded.verify(*pair), arrays)) == expected
        with pytest.raises(InputError, match="Image 2: it is float64"):
            loaded.verify(arrays[0][0], arrays[0][1] / 255)


def test_the_report_is_of_the_cascades_own_decisions(cascade, crowd, tmp_path):
    model, names = (
        with_bounds(cascade, tmp_path / "model", -1e9, 0),
        [f"person{n}" for n in range(8)],
    )
    lines = [
        x
        for a, b in zip(names[::2], names[1::2], strict=True)
        for x in (f"{a} 1 2", f"{a} 1 {b} 3")
    ]
    (tmp_path / "pairs.txt").write_text("\n".join(["2 2", *lines]))
    options = {"images": crowd[0], "pairs": tmp_path / "pairs.txt", "landmarks": crowd[1]}
    report = patchface.evaluate_lfw(model, out=tmp_path / "out", **options)
    verdicts = patchface.load(model, landmarks=crowd[1]).verify_pairs(
        (crowd[0] / a, crowd[0] / b) for a, b in report.names
    )
    assert report.decisions.scores == pytest.approx([x.score for x in verdicts], abs=1e-3)
    assert report.decisions.thresholds.tolist() == [x.threshold for x in verdicts]
    assert report.decisions.same.tolist() == [x.same for x in verdicts]
    figures = json.loads((tmp_path / "out/report.json").read_text())
    first, second = figures["stages"]
    assert 0 < first["share"] == np.mean([x.stage == 1 for x in verdicts]) == 1 - second["share"]
    expected = first["milliseconds"] + second["share"] * second["milliseconds"]
    assert figures["mean_milliseconds"] == pytest.approx(expected)
    assert len(figures["table"]) == 5
    assert (tmp_path / "out/report.html").read_text().count("data:image/png") == 4

    wide = patchface.evaluate_lfw(with_bounds(cascade, tmp_path / "wide", -1e9, 1e9), **options)
    assert (wide.outcome.scores == wide.outcomes["last stage alone"].scores).all()
    assert wide.accuracy == wide.cascade["stages"][1]["accuracy"]


def test_every_command_takes_a_cascade(cascade, crowd, tmp_path):
    embedded = patchface.embed(cascade, crowd[0] / "person0", landmarks=crowd[1])
    assert embedded.features.shape == (3, 12 + 192)
    assert [path.name for path in patchface.export(cascade, tmp_path / "m.onnx")] == [
        "m-1.onnx",
        "m-2.onnx",
    ]
    again = patchface.calibrate(cascade, crowd[0], tmp_path / "again", landmarks=crowd[1], far=0.05)
    assert (len(again.stages), again.calibration["false_accept_rate"]) == (2, 0.05)


def test_a_threshold_is_not_used_with_other_weights(cascade, crowd, pairs, tmp_path):
    weights = patchface.load(shutil.copytree(cascade, tmp_path / "model")).networks[0].files[-1]
    weights.write_bytes(weights.read_bytes()[:-1] + b"@")
    with pytest.raises(InputError, match="changed since calibration"):
        patchface.load(tmp_path / "model", landmarks=crowd[1]).verify(*pairs[0])


def test_what_cannot_be_calibrated_writes_nothing(nets, crowd, photos, faces, tmp_path):
    for data, options, message in [
        (photos[0], {"landmarks": photos[1]}, "takes 12 people"),
        (crowd[0], {"landmarks": crowd[1], "far": 1e-4}, "too few to set a false-accept rate"),
        (faces.root, {"scorer": "cosine"}, "aligned to seeta-256, and the model needs arcface-112"),
    ]:
        with pytest.raises(InputError, match=message):
            patchface.calibrate(nets, data, tmp_path / "out", **options)
    assert not any(tmp_path.iterdir())


def test_an_aligned_sets_training_people_are_not_calibrated_on(nets, crowd, tmp_path):
    faces = patchface.prepare(crowd[0], tmp_path / "set", landmarks=crowd[1], hold_out=5)
    assert patchface.calibrate(nets[1], faces.root, tmp_path / "a").calibration["people"] == 5
    assert (
        patchface.calibrate(nets[1], faces.root, tmp_path / "b", all_people=True).calibration[
            "people"
        ]
        == 16
    )


def test_a_large_set_loses_photos_before_people():
    people = ["many"] * 50 + ["few"] * 3
    assert Counter(LabelledPhotos([None] * 53, np.array(people)).limited(10).people) == {
        "many": 7,
        "few": 3,
    }


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("nets/*/model.json", '"scale": 0.01', '"scale": 1'),
        ("model.json", '"mirror": false', '"mirror": true'),
    ],
)
def test_an_edit_that_voids_the_threshold_is_noticed(
    file, old, new, cascade, crowd, pairs, tmp_path
):
    for path in shutil.copytree(cascade, tmp_path / "model").glob(file):
        path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match="calibrat"):
        patchface.load(tmp_path / "model", landmarks=crowd[1]).verify(*pairs[0])


def test_copies_of_a_photo_are_not_a_genuine_pair(nets, faces, tmp_path):
    for face in faces.faces()[::4]:
        (tmp_path / "data" / face.person).mkdir(parents=True)
        for name in ("a.png", "a (1).png"):
            shutil.copy(faces.root / face.file, tmp_path / "data" / face.person / name)
    with pytest.raises(InputError, match="there are 0"):
        patchface.calibrate(nets[1], tmp_path / "data", tmp_path / "out", aligned=True)


def test_a_refused_photo_leaves_no_thread_behind(cascade, pairs):
    model, threads = patchface.load(cascade, aligned=True), threading.active_count()
    with pytest.raises(InputError, match="not aligned") as kept:
        model.verify(*pairs[0])
    assert kept.value and threading.active_count() == threads
    with pytest.raises(InputError, match="Image 1 is NoneType"):
        model.verify(None, pairs[0][0])
