"""Importing, embedding and exporting."""

import json
import tracemalloc

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest

import patchface
from patchface import InputError, Runtime
from patchface.engines.onnx.runtime import has
from patchface.nets.schema import NetParameter
from patchface.nets.weights import read_weights, write_weights

from support import relative_error, thumbnail_net

FP32 = Runtime(precision="fp32")
OLD_NET = """
input: "data" input_dim: 10 input_dim: 3 input_dim: 8 input_dim: 8
layers { name: "pool" type: POOLING bottom: "data" top: "pool"
  pooling_param { pool: AVE kernel_size: 8 } }
layers { name: "fc" type: INNER_PRODUCT bottom: "pool" top: "fc"
  blobs_lr: 1 blobs_lr: 2 inner_product_param { num_output: 3 } }
layers { name: "scores" type: INNER_PRODUCT bottom: "fc" top: "scores"
  inner_product_param { num_output: 9 } }
layers { name: "prob" type: SOFTMAX bottom: "scores" top: "prob" }
"""


def import_old(folder, net=OLD_NET, **options):
    """A net of 2014 whose embedding is the mean of each input channel."""
    weights = NetParameter()
    blobs = weights.layers.add(name="fc").blobs
    blobs.add(num=1, channels=1, height=3, width=3, data=np.eye(3).ravel().tolist())
    blobs.add(num=1, channels=1, height=1, width=3, data=[0, 0, 0])
    (folder / "net").write_text(net)
    (folder / "weights").write_bytes(weights.SerializeToString())
    options = {"template": "arcface-112", "channels": "bgr", "mean": 0, "scale": 1} | options
    return patchface.import_model(
        folder / "model", net=folder / "net", weights=folder / "weights", **options
    )


@pytest.mark.parametrize(("channels", "expected"), [("bgr", [5, 49, 98]), ("rgb", [100, 49, 3])])
def test_an_old_net_gets_its_own_preprocessing(channels, expected, tmp_path):
    model = import_old(tmp_path, channels=channels, mean=[0, 2, 4], scale=0.5)
    cv2.imwrite(str(tmp_path / "blue.png"), np.full((112, 112, 3), (10, 100, 200), "u1"))
    result = patchface.embed(model.folder, tmp_path / "blue.png", aligned=True, runtime=FP32)
    assert result.features.tolist() == [expected]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"net": OLD_NET.replace('name: "fc"', 'name: "fc7"')},
            "no weights for: fc7. It has weights for: fc",
        ),
        ({"net": OLD_NET.replace("num_output: 3", "num_output: 4")}, "needs weights"),
        ({"template": "sphereface-96x112"}, "not the shape of sphereface-96x112"),
        ({"channels": "gray"}, "takes faces of"),
        ({"mean": [127, 5]}, "one number, or one for each channel"),
        ({"feature": "fc9"}, "no blob 'fc9'"),
    ],
)
def test_a_bad_import_leaves_no_model(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        import_old(tmp_path, **options)
    assert {path.name for path in tmp_path.iterdir()} == {"net", "weights"}


def test_every_engine_gives_caffes_features_from_photos_and_from_their_set(
    caffe, model, photos, faces
):
    reference = patchface.embed(model.folder, faces.root, mirror=True, runtime=Runtime("caffe"))
    assert len(np.unique(reference.features, axis=0)) == 24
    for runtime in (FP32, Runtime("torch")):
        found = patchface.embed(
            model.folder, photos[0], landmarks=photos[1], mirror=True, runtime=runtime
        )
        assert relative_error(found.features, reference.features) < 1e-4


def test_a_skipped_photo_does_not_make_embed_copy_its_result(tmp_path):
    wide = patchface.import_model(tmp_path / "m", **thumbnail_net(tmp_path, "arcface-112", 56, 56))
    (folder := tmp_path / "faces").mkdir()
    (folder / "500-empty.png").touch()
    for n in range(1000):
        cv2.imwrite(folder / f"{n:03}.png", np.full((112, 112, 3), n % 256, np.uint8))
    options = {"aligned": True, "runtime": Runtime(precision="fp32", threads=1)}
    patchface.embed(wide, folder / "000.png", **options)  # loads the libraries
    tracemalloc.start()
    found = patchface.embed(wide, folder, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.skipped == [str(folder / "500-empty.png")]
    assert (np.rint(found.features[:, 0] * 100 + 128) == np.arange(1000) % 256).all()
    assert peak < 1.5 * found.features.nbytes


def test_an_embedding_depends_on_its_face_alone(model, faces, tmp_path):
    together = patchface.embed(model.folder, faces.root, mirror=True)
    cv2.imwrite(str(tmp_path / "mirror.png"), cv2.imread(together.paths[7])[:, ::-1])
    alone = patchface.embed(
        model.folder, [together.paths[7], tmp_path / "mirror.png"], aligned=True
    )
    assert relative_error(alone.features.ravel(), together.features[7]) < 1e-5


def test_an_exported_model_runs_elsewhere_and_comes_back(model, faces, tmp_path):
    (path,) = patchface.export(model.folder, tmp_path / "model.onnx")
    expected = patchface.embed(model.folder, faces.root, runtime=FP32)
    how = json.loads(onnx.load(path).metadata_props[0].value)
    pixels = [cv2.resize(cv2.imread(x), (how["width"], how["height"])) for x in expected.paths]
    batch = (np.float32(pixels).transpose(0, 3, 1, 2) - how["mean"][0]) * how["scale"]
    (features,) = onnxruntime.InferenceSession(path).run(None, {"data": batch})
    assert relative_error(features, expected.features) < 1e-4
    options = {name: how[name] for name in ("template", "channels", "mean", "scale")}
    again = patchface.import_model(tmp_path / "again", onnx=path, **options)
    assert (
        patchface.embed(again.folder, faces.root, runtime=FP32).features == expected.features
    ).all()
    with pytest.raises(InputError, match="ONNX model, which Caffe cannot run"):
        patchface.embed(again.folder, faces.root, runtime=Runtime("caffe"))


@pytest.mark.skipif(not has("bf16"), reason="this CPU has no bf16")
def test_bf16_is_chosen_only_for_a_model_that_holds_up(model, tmp_path):
    assert model.precision == "bf16"
    # Beside so large an offset, bf16's eight bits cannot tell faces apart.
    weights = read_weights(model.folder / "weights.caffemodel")
    weights["face/conv1_bn_scale"][1] = weights["face/conv1_bn_scale"][1] + 3000
    write_weights(tmp_path / "weights", model.networks[0].graph, weights)
    options = {"template": "seeta-256", "channels": "bgr", "mean": 127.5, "scale": 1 / 128}
    net = model.folder / "deploy.prototxt"
    fragile = patchface.import_model(
        tmp_path / "fragile", net=net, weights=tmp_path / "weights", **options
    )
    assert fragile.precision == "fp32"


def test_a_bad_photo_is_skipped_in_a_folder_and_an_error_if_named(model, faces, tmp_path):
    good = faces.root / faces.faces()[0].file
    (tmp_path / "bad.jpg").touch()
    result = patchface.embed(model.folder, [tmp_path, good], aligned=True, out=tmp_path / "out.npz")
    with np.load(tmp_path / "out.npz") as saved:
        assert (saved["paths"].tolist(), saved["skipped"].tolist()) == (
            [str(good)],
            [f"{tmp_path}/bad.jpg"],
        )
        assert (saved["features"] == result.features).all()
    with pytest.raises(InputError, match=r"bad\.jpg"):
        patchface.embed(model.folder, [good, tmp_path / "bad.jpg"], aligned=True)


def test_faces_of_another_template_or_size_are_refused(faces, photos, tmp_path):
    model = import_old(tmp_path)
    with pytest.raises(InputError, match="aligned to seeta-256, and the model needs arcface-112"):
        patchface.embed(model.folder, faces.root / "images/person0")
    with pytest.raises(InputError, match="200×220, so it is not aligned"):
        patchface.embed(model.folder, photos[0] / "person0/person0_0001.png", aligned=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"format": 2}', "has format 2"), ('{"format": 1}', "lacks"), ("[", "damaged")],
)
def test_an_unreadable_manifest_is_named(text, message, tmp_path):
    (tmp_path / "model.json").write_text(text)
    with pytest.raises(InputError, match=message):
        patchface.load(tmp_path)
