"""One kind of model, from any kind of image to a verdict, and back from stored embeddings."""

import base64
import io
import json
import shutil
from itertools import combinations

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

import patchface
from patchface import InputError
from patchface.eval.scoring.fitting import SCORERS

from support import cli


@pytest.fixture(scope="module", params=[*SCORERS, "cascade"])
def calibrated(request, nets, crowd, tmp_path_factory):
    out, options = tmp_path_factory.mktemp("calibrated"), {"landmarks": crowd[1]}
    if request.param != "cascade":
        return patchface.calibrate(nets[1], crowd[0], out, scorer=request.param, **options).folder
    patchface.calibrate(nets, crowd[0], out, mirror=True, **options)
    manifest = json.loads((out / "model.json").read_text())
    manifest["stages"][0] |= {"reject": -1e9, "accept": 0}  # so that both stages settle pairs
    (out / "model.json").write_text(json.dumps(manifest))
    return out


@pytest.fixture(scope="module")
def some(crowd):
    return sorted(crowd[0].glob("person1[0-3]/*"))


def test_stored_embeddings_give_the_verdicts_of_their_photos(calibrated, some, crowd, tmp_path):
    cli("embed", calibrated, *some, "--landmarks", crowd[1], "--out", tmp_path / "x.npz")
    stored = np.load(tmp_path / "x.npz")["features"]
    with patchface.load(calibrated, landmarks=crowd[1]) as model:
        assert (model.embed(some) == stored).all()
        expected = [model.verify(a, b) for a, b in combinations(some, 2)]
        assert [model.compare(a, b) for a, b in combinations(stored, 2)] == expected
    assert {x.outcome for x in expected} >= {"same", "different"}
    assert {x.stage for x in expected} == set(range(1, len(model.stages) + 1))


def test_an_export_has_all_that_a_verdict_needs(calibrated, some, crowd, tmp_path):
    """Apart from aligning, only what the files say is used."""
    model, features, stages = patchface.load(calibrated, landmarks=crowd[1]), [], []
    for path, network in zip(
        patchface.export(model, tmp_path / "x.onnx"), model.networks, strict=True
    ):
        metadata = {x.key: x.value for x in onnx.load(path).metadata_props}
        how, session = json.loads(metadata["patchface"]), onnxruntime.InferenceSession(path)
        crops = [x.crop(network.preprocessing.template).image for x in model.photos(some)]
        pixels = np.float32([cv2.resize(x, (how["width"], how["height"])) for x in crops])
        batch = (pixels.transpose(0, 3, 1, 2) - how["mean"][0]) * how["scale"]
        for view in [batch, batch[..., ::-1]] if how["mirror"] else [batch]:
            features += session.run(None, {"data": view.copy()})
        scorer = onnxruntime.InferenceSession(base64.b64decode(metadata["patchface.scorer"]))
        guard = onnxruntime.InferenceSession(base64.b64decode(metadata["patchface.guard"]))
        stages.append((how, scorer, guard, np.hstack(features)))
    for a, b in combinations(range(len(some)), 2):
        for how, scorer, guard, rows in stages:
            pair = {"a": rows[[a]], "b": rows[[b]]}
            score, bar = (x.run(None, pair)[0].item() for x in (scorer, guard))
            if not how["reject"] <= score < max(how["accept"], bar):
                break
        verdict, own = model.verify(some[a], some[b]), model.scorers[how["stage"] - 1].guard
        assert bar == pytest.approx(own.compare(*map(own.points, pair.values()))[0], 1e-3, 1e-3)
        assert verdict.same == (score >= max(how["accept"], bar))
        assert (how["stage"], score) == (verdict.stage, pytest.approx(verdict.score, 1e-3, 1e-3))
        assert verdict.threshold in (how["reject"], how["accept"])


@pytest.fixture(scope="module")
def plain(nets, crowd, tmp_path_factory):
    return patchface.calibrate(
        nets[1], crowd[0], tmp_path_factory.mktemp("plain"), landmarks=crowd[1]
    )


def test_every_way_to_a_model_gives_one_kind(model, plain):
    assert type(model) is type(plain) is type(patchface.load(plain)) is patchface.Model
    assert (model.mirror, plain.mirror) == (False, True)


def test_a_verdict_is_its_own_truth_value(plain, some, crowd):
    model = patchface.load(plain, landmarks=crowd[1])
    same, different = model.verify(some[0], some[1]), model.verify(some[0], some[-1])
    assert (bool(same), same.same, same.outcome) == (True, True, "same")
    assert (bool(different), different.same, different.outcome) == (False, False, "different")


def test_every_kind_of_image_gives_one_embedding(plain, faces):
    path = faces.root / faces.faces()[0].file
    content, exif = path.read_bytes(), Image.Exif()
    exif[0x0112] = 3
    Image.open(path).rotate(180).save(upside_down := io.BytesIO(), "png", exif=exif)
    with path.open("rb") as file, Image.open(upside_down) as pillow:
        images = [path, str(path), content, bytearray(content), file, upside_down, cv2.imread(path)]
        rows = patchface.load(plain, aligned=True).embed([*images, pillow.convert("RGBA"), pillow])
        assert (rows == rows[0]).all()
        assert pillow.getexif()[0x0112] == 3


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (b"one image", "Put a single one in brackets"),
        (Image.new("L", (9, 9)), "Put a single one in brackets"),
        ([b"text"], "Image 1: it is empty, or none of"),
        ([io.StringIO("text")], "Image 1 is StringIO, not"),
        ([Image.new("L", (0, 0))], "Image 1: it is empty"),
    ],
)
def test_what_is_no_image_is_named(images, message, plain):
    with pytest.raises(InputError, match=message):
        patchface.load(plain, aligned=True).embed(images)


def test_one_bad_image_need_not_end_a_batch(plain, some, crowd):
    model, bad = patchface.load(plain, landmarks=crowd[1]), np.zeros((50, 50), "u1")
    with pytest.raises(InputError, match="Image 2: the landmarks file has no line"):
        model.embed([some[0], bad])
    rows = model.embed([some[0], bad, some[1]], missing="nan")
    assert np.isnan(rows[1]).all() and (rows[::2] == model.embed(some[:2])).all()
    assert np.isnan(alone := model.embed([bad], missing="nan")).all() and alone.shape == (1, 384)
    verdicts = model.verify_pairs([(bad, some[0]), (some[0], some[1])], missing="none")
    assert verdicts == [None, model.verify(*some[:2])]
    for row, message in ((rows[1], "is NaN"), (rows[0, :192], "rows of 384 features")):
        with pytest.raises(InputError, match=message):
            model.compare(rows[0], row)


def test_an_error_is_json_too(plain, tmp_path):
    result = cli(
        "verify", plain.folder, tmp_path / "a", tmp_path / "b", "--aligned", "--json", status=2
    )
    assert json.loads(result.stdout)["error"].startswith(f"{tmp_path}/a: it cannot be read")


@pytest.fixture(scope="module")
def group(shared, tmp_path_factory):
    """A large face at one side, and a smaller one in the middle."""
    large, small = (
        cv2.imread(next(shared.glob(f"lfw/images/{x}*/*1.jpg"))) for x in ("Aaron_Ec", "Abel_P")
    )
    picture = np.zeros((400, 640, 3), "u1")
    picture[:, :280] = cv2.resize(large[25:225, 55:195], (280, 400))
    picture[100:300, 280:420] = small[25:225, 55:195]
    cv2.imwrite(path := tmp_path_factory.mktemp("group") / "group.png", picture)
    return path


def test_embed_takes_the_face_that_verify_takes_and_records_it(plain, group, yunet, tmp_path):
    model = patchface.load(plain, detector=yunet)
    large, small = model.detect(group)
    assert large.box[0] < 140 < 280 < small.box[0] and 0.5 < small.score < 1
    assert model.verify(group, large).score == pytest.approx(1)
    assert model.verify(group, small).score < 0.99
    for face, options in ((large, ()), (small, ("--face", "main"))):
        cli(
            "embed", plain.folder, group, "--detector", yunet, *options, "--out", tmp_path / "x.npz"
        )
        with np.load(tmp_path / "x.npz") as saved:
            assert (saved["features"] == model.embed([face])).all()
            assert saved["boxes"][0] == pytest.approx(face.box)
            facts = [saved[x].item() for x in ("model", "model_digest", "precision", "mirror")]
    assert facts == [plain.folder.name, model.digest, model.precision, True]


def test_a_copied_model_needs_nothing_of_the_original(calibrated, some, crowd, tmp_path):
    expected = patchface.load(calibrated, landmarks=crowd[1]).verify(*some[:2])
    copy = shutil.copytree(calibrated, tmp_path / "copy")
    assert patchface.load(copy, landmarks=crowd[1]).verify(*some[:2]) == expected
    assert not any(str(calibrated) in x.read_text() for x in copy.rglob("*.json"))


def test_files_are_read_while_they_are_open(plain, faces):
    def files():
        for face in faces.faces()[:3]:
            with (faces.root / face.file).open("rb") as file:
                yield file

    assert len(np.unique(patchface.load(plain, aligned=True).embed(files()), axis=0)) == 3
