import json
import shutil

import numpy as np
import pytest

import patchface
from patchface import InputError, Runtime, embedding

from support import cli, relative_error


@pytest.fixture
def benchmark(photos, tmp_path, monkeypatch):
    """A small set in LFW's layout: three folds of two people."""
    shutil.copytree(photos[0].parent, tmp_path / "lfw")
    lines = ["3\t4"]
    for a, b in (("person0", "person1"), ("person2", "person3"), ("person4", "person5")):
        lines += [f"{name}\t{n}\t{n + 1}" for name in (a, b) for n in (1, 3)]
        lines += [f"{a}\t{n}\t{b}\t{n}" for n in range(1, 5)]
    (tmp_path / "lfw/pairs.txt").write_text("\n".join(lines))
    monkeypatch.setenv("PATCHFACE_CACHE", str(tmp_path / "cache"))
    return {"images": tmp_path / "lfw", "landmarks": tmp_path / "lfw/landmarks.txt"}


def test_the_report_is_whole_and_its_scores_give_its_figure(model, benchmark, tmp_path):
    folder = shutil.copytree(model.folder, tmp_path / "<script>")
    report = patchface.evaluate_lfw(folder, out=tmp_path / "out", scorer="cosine", **benchmark)
    figures = json.loads((tmp_path / "out/report.json").read_text())
    assert (figures["pairs"], len(figures["folds"]), figures["accuracy"]) == (
        24,
        3,
        report.accuracy,
    )
    assert figures["true_accepts"]["0.01"] is None
    page = (tmp_path / "out/report.html").read_text()
    assert "not measurable" in page and "data:image/png;base64," in page
    assert "<script>" not in page and "http" not in page.split("base64")[0]
    again = patchface.evaluate_scores(tmp_path / "out/scores.csv")
    assert (again.accuracy, again.standard_error) == (report.accuracy, report.standard_error)
    with pytest.raises(InputError, match="would replace"):
        patchface.evaluate_scores(tmp_path / "out/scores.csv", out=tmp_path / "out")


def test_the_cache_serves_only_what_has_not_changed(model, benchmark, tmp_path, monkeypatch):
    counts, embed_photos = [], embedding.embed_photos

    def counting(model, photos, *arguments, **options):
        counts.append(len(photos))
        return embed_photos(model, photos, *arguments, **options)

    def scores(folder=model.folder, **options):
        return patchface.evaluate_lfw(folder, **benchmark, **options).outcome.scores

    monkeypatch.setattr(embedding, "embed_photos", counting)
    assert (scores() == scores()).all()
    person = tmp_path / "lfw/photos/person0"
    shutil.copy(person / "person0_0002.png", person / "person0_0001.png")
    scores()
    lines = benchmark["landmarks"].read_text().splitlines()
    benchmark["landmarks"].write_text("\n".join([*lines[:-1], lines[-1] + "7"]))
    scores()
    scores(mirror=False)
    scores(runtime=Runtime("torch"))
    other = shutil.copytree(model.folder, tmp_path / "other")
    scores(other)
    (other / "model.json").write_text((other / "model.json").read_text().replace("bgr", "rgb"))
    scores(other)
    with (other / "weights.caffemodel").open("r+b") as file:
        file.seek(-3, 2)
        file.write(b"!")
    scores(other)
    assert counts == [24, 0, 1, 1, 24, 24, 0, 24, 24]


def test_no_pair_is_dropped(model, benchmark):
    lines = benchmark["landmarks"].read_text().splitlines()
    benchmark["landmarks"].write_text("\n".join(lines[2:]))
    report = patchface.evaluate_lfw(model.folder, **benchmark)
    assert (len(report.outcome.scores), report.method["default_crops"]) == (24, 2)
    (benchmark["images"] / "photos/person3/person3_0002.png").unlink()
    with pytest.raises(InputError, match="lacks 1 of the 24 photos"):
        patchface.evaluate_lfw(model.folder, **benchmark)


@pytest.mark.parametrize(
    "text",
    [
        "fold,score,same\n1,0.9,1\n1,0.1,0\n2,0.8,1\n2,0.7,0\n",
        "My scores\r\nSame;Name;Score;Fold\r\nTRUE;a;0,9;1\r\nFALSE;b;0,1;1\r\n"
        "TRUE;c;0,8;2\r\nFALSE;d;0,7;2",
    ],
)
def test_scores_from_anywhere(text, tmp_path):
    (tmp_path / "in.csv").write_text(text)
    assert "75.00% ± 25.00%" in cli("eval", "scores", tmp_path / "in.csv", "--out", tmp_path).stdout


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,0,9,1", "line 2: it has 4 cells"),
        ("1,0.9,2", "same must be 0 or 1"),
        ("1,,\n1,0.9,1", "line 2: expected a fold"),
        ("1,nan,1", "not a number"),
    ],
)
def test_unclear_scores_are_refused(rows, message, tmp_path):
    (tmp_path / "in.csv").write_text(f"fold,score,same\n{rows}\n")
    with pytest.raises(InputError, match=message):
        patchface.evaluate_scores(tmp_path / "in.csv")


@pytest.fixture(scope="module")
def mobilefacenet(shared, tmp_path_factory):
    return patchface.import_model(
        tmp_path_factory.mktemp("mobilefacenet"),
        net=shared / "models/mobilefacenet/deploy.prototxt",
        weights=shared / "models/mobilefacenet/weights.caffemodel",
        template="arcface-112",
        channels="rgb",
        mean=127.5,
        scale=1 / 128,
    ).folder


def test_mobilefacenet_agrees_with_caffe(caffe, shared, mobilefacenet):
    photos, detector = sorted(shared.glob("lfw/images/Ab*")), shared / "models/yunet.onnx"
    ours, theirs = (
        patchface.embed(mobilefacenet, photos, detector=detector, runtime=Runtime(engine, "fp32"))
        for engine in ("openvino", "caffe")
    )
    assert relative_error(ours.features, theirs.features) < 1e-4
    assert np.ptp(theirs.features, axis=0).min() > 0


@pytest.mark.parametrize(
    ("scorer", "least"), [(None, 0.994), ("joint-bayesian", 0.993), ("large-margin", 0.993)]
)
def test_mobilefacenet_reaches_its_published_accuracy_on_lfw(scorer, least, shared, mobilefacenet):
    report = patchface.evaluate_lfw(
        mobilefacenet, images=shared / "lfw", detector=shared / "models/yunet.onnx", scorer=scorer
    )
    assert (len(report.outcome.scores), report.method["default_crops"]) == (6000, 0)
    assert report.accuracy >= least
