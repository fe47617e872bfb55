import json
import shutil
from unittest import mock

import cv2
import numpy as np
import pytest

import patchface
from patchface import InputError, Runtime
from patchface.faces import reader

from support import cli, lfw_layout


@pytest.fixture
def benchmark(tmp_path, monkeypatch):
    monkeypatch.setenv("PATCHFACE_CACHE", str(tmp_path / "cache"))
    return lfw_layout(tmp_path / "lfw")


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


def test_the_cache_serves_only_what_has_not_changed(model, benchmark, tmp_path, embedded):
    counts = []

    def scores(folder=model.folder, **options):
        embedded.clear()
        report = patchface.evaluate_lfw(folder, scorer="cosine", **benchmark, **options)
        counts.append(len(embedded))
        return report.outcome.scores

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


def test_cosine_stands_beside_joint_bayesian_whichever_is_better(model, benchmark):
    report = patchface.evaluate_lfw(model.folder, scorer="joint-bayesian", **benchmark)
    assert list(report.outcomes) == ["joint-bayesian", "cosine"]


def test_no_pair_is_dropped(model, benchmark):
    lines = benchmark["landmarks"].read_text().splitlines()
    benchmark["landmarks"].write_text("\n".join(lines[2:]))
    report = patchface.evaluate_lfw(model.folder, **benchmark)
    assert (len(report.outcome.scores), report.method["default_crops"]) == (24, 2)
    (benchmark["images"] / "photos/person3/person3_0002.png").unlink()
    with pytest.raises(InputError, match="lacks 1 of the 24 photos"):
        patchface.evaluate_lfw(model.folder, **benchmark)


def test_variations_are_measured_read_and_listed(model, benchmark, tmp_path):
    dark = benchmark["images"] / "photos/person0/person0_0001.png"
    cv2.imwrite(dark, cv2.imread(dark) // 8)
    lines = [line.split() for line in benchmark["landmarks"].read_text().splitlines()]
    lines[8][5] = str(float(lines[8][5]) + 20)  # the nose of person2's first photo
    benchmark["landmarks"].write_text("\n".join(map(" ".join, lines)))
    columns = "Male\tSunglasses\tEyeglasses\tSmiling\tMouth Wide Open\tWearing Hat"
    (tmp_path / "attributes.txt").write_text(
        f"# LFW Attribute descriptions\n#\tperson\timagenum\t{columns}\n"
        "person4\t1\t1\t0.5\t-1\t1\t-1\t-1\nperson4\t2\t1\t-1\t-1\t-2\t-1\t-1\n"
    )
    (tmp_path / "mine.txt").write_text("person1 3 4\nx\\person1_0002.png, x\\person0_0002.png\n")
    options = {"attributes": tmp_path / "attributes.txt", "subsets": [tmp_path / "mine.txt"]}
    report = patchface.evaluate_lfw(
        model.folder, variations=True, out=tmp_path, **options, **benchmark
    )
    found = {name: np.flatnonzero(mask).tolist() for name, mask in report.subsets.items()}
    assert {0, 4} <= set(found.pop("illumination")) < set(range(24))
    mine = str(tmp_path / "mine.txt")
    assert found == {"pose": [8, 12], "occlusion": [16, 20], "expression": [16], mine: [3, 5]}
    figures = json.loads((tmp_path / "report.json").read_text())["subsets"]
    assert figures[mine]["accuracy"] == report.outcome.right[[3, 5]].mean()
    (tmp_path / "mine.txt").write_text("person1 3 4\nperson1 1 4\n")
    with pytest.raises(InputError, match=r"line 2: .* not a pair of this benchmark"):
        patchface.evaluate_lfw(model.folder, **options, **benchmark)


def test_a_users_pairs_score_as_they_do_in_lfws_layout(model, benchmark, tmp_path):
    expected = patchface.evaluate_lfw(model.folder, **benchmark)
    rows = zip(expected.names, expected.outcome.same, expected.outcome.fold, strict=True)
    path = benchmark["images"] / "mine.csv"
    path.write_text("".join(f"photos/{a},photos/{b},{x},{fold}\n" for (a, b), x, fold in rows))
    found = patchface.evaluate_pairs(model.folder, path, landmarks=benchmark["landmarks"])
    assert (found.outcome.scores == expected.outcome.scores).all()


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


def test_a_face_is_searched_for_once_for_all_networks_and_not_again_from_the_cache(
    nets, crowd, shared, yunet, tmp_path, monkeypatch
):
    cascade = patchface.calibrate(nets, crowd[0], tmp_path / "both", landmarks=crowd[1])
    a, b = (sorted(shared.glob(f"lfw/images/{x}/*"))[:3] for x in ("Aaron_Peirsol", "Adam_Sandler"))
    rows = [(a[0], a[1], 1), (a[0], b[0], 0), (b[1], b[2], 1), (a[2], b[2], 0)]
    (tmp_path / "pairs.csv").write_text("".join(f"{x},{y},{same}\n" for x, y, same in rows))
    monkeypatch.setenv("PATCHFACE_CACHE", str(tmp_path / "cache"))
    with mock.patch.object(reader, "subject_of", wraps=reader.subject_of) as searches:
        for _ in range(2):
            patchface.evaluate_pairs(cascade, tmp_path / "pairs.csv", detector=yunet)
    assert searches.call_count == 6
