"""int8: made by calibration, kept only if decisions hold, and tied to its thresholds."""

import json
import logging
import shutil

import numpy as np
import onnx
import onnxruntime
import pytest
from layer_cases import conv, fc, layer

import patchface
from patchface import InputError, Runtime
from patchface.engines.onnx.runtime import has
from patchface.eval.agreement import agreement, drift
from patchface.nets.deploy import embedding_graph
from patchface.nets.prototxt import parse_net
from patchface.nets.weights import write_weights

from support import cli, draw_photos

pytestmark = pytest.mark.skipif(not has("int8"), reason="this CPU has no exact int8")

FP32 = Runtime(precision="fp32")


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    photos, landmarks = draw_photos(tmp_path_factory.mktemp("crowd"), people=32, each=5)
    return {"data": photos, "landmarks": landmarks}


def small_model(folder, drowned=()):
    """Four layers. The input of a drowned one rides on a constant that its bias takes off again."""
    shape = "input_param { shape { dim: 1 dim: 3 dim: 32 dim: 32 } }"
    text = layer("Input", shape, "", "x") + conv("kernel_size: 4 stride: 2", "x", "a", 16)
    text += conv("kernel_size: 3 stride: 2 group: 16", "a", "b", 16) + layer("PReLU", "", "b", "c")
    text += conv("kernel_size: 3 stride: 2", "c", "d", 16) + fc(24, "d")
    graph, random = embedding_graph(parse_net(text)), np.random.default_rng(0)
    weights = {x.name: [random.normal(0, 0.2, s) for s in x.weight_shapes] for x in graph.nodes}
    for before, name in drowned:
        weights[before][1] += 3000
        weights[name][1] -= 3000 * weights[name][0].reshape(len(weights[name][1]), -1).sum(axis=1)
    folder.mkdir()
    (folder / "net").write_text(text)
    write_weights(folder / "weights", graph, weights)
    options = {"template": "seeta-256", "channels": "bgr", "mean": 128, "scale": 0.01}
    files = {"net": folder / "net", "weights": folder / "weights"}
    return patchface.import_model(folder / "model", **files, **options).folder


@pytest.fixture(scope="module")
def calibrated(crowd, tmp_path_factory):
    folder = tmp_path_factory.mktemp("int8")
    return patchface.calibrate(small_model(folder / "small"), out=folder / "out", **crowd).folder


def embedded(model, crowd, runtime=None):
    return patchface.embed(
        model, crowd["data"], landmarks=crowd["landmarks"], runtime=runtime
    ).features


def test_calibration_stores_int8_and_every_command_then_uses_it(calibrated, crowd):
    manifest = json.loads((calibrated / "model.json").read_text())
    assert manifest["precision"] == "int8" and (calibrated / manifest["int8"]).is_file()
    default, exact = embedded(calibrated, crowd), embedded(calibrated, crowd, FP32)
    assert (default == embedded(calibrated, crowd, Runtime(precision="int8"))).all()
    assert 1e-3 < drift(exact, default) < 0.1


def test_another_precision_than_the_thresholds_is_said(calibrated, crowd):
    arguments = (*sorted(crowd["data"].glob("*/*"))[:2], "--landmarks", crowd["landmarks"])
    assert not cli("verify", calibrated, *arguments).stderr
    assert "fitted in int8" in cli("verify", calibrated, *arguments, "--precision", "fp32").stderr


def test_a_sensitive_layer_stays_in_fp32(crowd, tmp_path):
    model = small_model(tmp_path / "small", [("d", "y")])
    (net,) = patchface.calibrate(model, out=tmp_path / "out", **crowd).networks
    nodes = onnx.load(net.folder / net.int8).graph.node
    is_int8 = [
        x.input[1].endswith("DequantizeLinear") for x in nodes if x.op_type in ("Conv", "Gemm")
    ]
    assert is_int8 == [True, True, True, False]


def test_a_net_that_does_not_hold_falls_back_or_is_refused(crowd, tmp_path, caplog):
    model = small_model(tmp_path / "small", [("a", "b"), ("d", "y")])
    with caplog.at_level(logging.INFO, "patchface"):
        (net,) = patchface.calibrate(model, out=tmp_path / "out", **crowd).networks
    assert net.precision == "fp32" and "stays out of int8" in caplog.text
    with pytest.raises(InputError, match=r"cannot run in int8.* of the verdicts change"):
        patchface.calibrate(model, out=tmp_path / "no", runtime=Runtime(precision="int8"), **crowd)
    with pytest.raises(InputError, match="has no int8 net"):
        patchface.export(net.folder, tmp_path / "x.onnx", precision="int8")


def test_a_damaged_file_is_refused_and_calibrating_again_replaces_it(calibrated, crowd, tmp_path):
    model = shutil.copytree(calibrated, tmp_path / "model")
    (stored,) = model.glob("int8-*")
    stored.write_bytes(stored.read_bytes()[:-1])
    with pytest.raises(InputError, match="is damaged"):
        embedded(model, crowd)
    patchface.calibrate(model, out=model, runtime=FP32, **crowd)
    assert not stored.exists() and "int8" not in (model / "model.json").read_text()


def test_another_runtime_takes_the_export(calibrated, tmp_path):
    (path,) = patchface.export(calibrated, tmp_path / "x.onnx", precision="int8")
    onnx.checker.check_model(path, full_check=True)
    (net,) = patchface.load(calibrated).networks
    faces = net.preprocessing.synthetic(8)
    exact, found = (
        onnxruntime.InferenceSession(content).run(None, {"data": faces})[0]
        for content in (net.serialised("fp32"), path.read_bytes())
    )
    assert 1e-3 < drift(exact, found) < 0.1


def test_an_onnx_model_of_an_old_opset_is_quantised_too(calibrated, crowd, tmp_path):
    model = patchface.load(calibrated).networks[0].to_onnx()
    model.opset_import[0].version = 11
    onnx.save(model, tmp_path / "old.onnx")
    options = {"template": "seeta-256", "channels": "bgr", "mean": 128, "scale": 0.01}
    folder = patchface.import_model(tmp_path / "old", onnx=tmp_path / "old.onnx", **options).folder
    assert patchface.calibrate(folder, out=folder, **crowd).networks[0].precision == "int8"


@pytest.mark.parametrize(("noise", "holds"), [(0.01, True), (0.5, False)])
def test_the_check_sees_changed_verdicts(noise, holds):
    random, people = np.random.default_rng(0), np.repeat(range(100), 5)
    exact = random.normal(size=(100, 16))[people] + random.normal(size=(500, 16))
    found = agreement(exact, exact + noise * random.normal(size=exact.shape), people)
    assert (found.holds, found.changed < 0.01, found.loss < 0.005) == (holds,) * 3
