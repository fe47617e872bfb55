"""Fine-tuning: the net that it builds, the model that it keeps, and its folder."""

import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from layer_cases import layer, pool

import patchface
from patchface import InputError, Settings
from patchface.eval.protocol import Outcome
from patchface.eval.report import tuning as tuning_report
from patchface.eval.report.report import Report
from patchface.eval.report.tuning import BeforeAndAfter
from patchface.faces.patches import CANDIDATES
from patchface.gen.heads import HEADS
from patchface.nets.deploy import embedding_graph
from patchface.nets.prototxt import parse_net
from patchface.nets.weights import read_weights, write_weights
from patchface.training import finetune as finetuning
from patchface.training.net_run import RunContext
from patchface.training.recalibration import Recalibration
from patchface.training.record import open_run
from patchface.training.trainer import Trainer
from patchface.training.tuning_run import TuningRun

from support import cli, contents, relative_error

SHORT = Settings(iterations=2, batch=4)


def small_model(folder, channels="rgb", mean=(90, 110, 140)):
    """Its names are those of our training nets, and its Reshape takes one face."""
    depth, scale = (1, 0.02) if channels == "gray" else (3, (0.02, 0.025, 0.015))
    shape = f"input_param {{ shape {{ dim: 1 dim: {depth} dim: 16 dim: 16 }} }}"
    text = (
        layer("Input", shape, "", "x")
        + pool("pool: AVE kernel_size: 4 stride: 4")
        + layer("BatchNorm", "", "y", "data")
        + layer("Reshape", "reshape_param { shape { dim: 1 dim: -1 } }", "data", "label")
        + layer("InnerProduct", "inner_product_param { num_output: 24 }", "label", "classifier")
    )
    random = np.random.default_rng(0)
    weights = {
        "data": [np.zeros(depth), np.full(depth, 4.0), np.ones(1)],
        "classifier": [random.normal(0, 30, (24, 16 * depth)), np.ones(24)],
    }
    folder.mkdir(exist_ok=True)
    (folder / "net").write_text(text)
    write_weights(folder / "weights", embedding_graph(parse_net(text)), weights)
    files = {"net": folder / "net", "weights": folder / "weights"}
    reading = {"template": "arcface-112", "channels": channels, "mean": mean, "scale": scale}
    return patchface.import_model(folder / "small", **files, **reading)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return small_model(tmp_path_factory.mktemp("small"))


@pytest.fixture(scope="module")
def people(crowd, tmp_path_factory):
    out = tmp_path_factory.mktemp("people")
    return patchface.prepare(crowd[0], out, template="arcface-112", landmarks=crowd[1], hold_out=4)


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    monkeypatch.setattr(tuning_report, "roc_plot", lambda _: b"")


def set_up(network, people, root, settings):
    with open_run(root) as record:
        run = TuningRun.of(RunContext(record, Trainer("torch")), network, settings, people)
        run.set_up()
    return run


@pytest.mark.parametrize(
    ("channels", "mean", "error"), [("rgb", (90, 110, 140), 1e-5), ("gray", 99, 0.01)]
)
def test_training_starts_from_the_models_own_embedding(channels, mean, error, people, tmp_path):
    import torch

    from patchface.engines.torch.blobs import Blobs
    from patchface.engines.torch.net import Net
    from patchface.nets.graph import build_graph
    from patchface.nets.solver import read_solver

    model = small_model(tmp_path, channels, mean)
    set_up(
        model.networks[0],
        people,
        tmp_path / "run",
        replace(SHORT, stock_layers=True, loss="softmax"),
    )
    graph = build_graph(read_solver(tmp_path / "run/solvers/solver.prototxt").train_layers)
    blobs = Blobs(torch.device("cpu"))
    blobs.add(graph, read_weights(tmp_path / "run/solvers/start.caffemodel"))
    wanted = [graph.blob("tuning/features"), graph.blob("tuning/classifier")]
    lines = [x.split() for x in (people.root / "train.txt").read_text().splitlines()[::9]]
    files, labels = [people.root / x for x, _ in lines], [int(x) for _, x in lines]
    pixels = torch.tensor(np.array([cv2.resize(cv2.imread(str(x)), (16, 16)) for x in files]))
    fed = ((pixels - 127.5) / 128).permute(0, 3, 1, 2), torch.tensor(labels).float()
    _, (features, scores) = Net(graph, blobs, wanted, torch.float32, training=True)(*fed)
    exact = patchface.load(model, runtime=patchface.Runtime(precision="fp32")).embed(files)
    assert relative_error(features.numpy(), exact) < error
    assert all(x in best for x, best in zip(labels, scores.topk(3).indices.tolist(), strict=True))


@pytest.mark.parametrize("loss", HEADS)
def test_every_head_trains_a_patch_by_steps_that_suit_its_weights(loss, small, people, tmp_path):
    (whole,) = small.networks
    network = replace(whole, preprocessing=replace(whole.preprocessing, patch=CANDIDATES[3]))
    settings = replace(SHORT, loss=loss, iterations=1, rate=0.001)
    tuned = set_up(network, people, tmp_path, settings).train()
    assert tuned.preprocessing == network.preprocessing
    before, after = network.weights(), tuned.weights()
    assert all(map(np.array_equal, before["data"], after["data"], strict=True))
    step = np.abs(after["classifier"][0] - before["classifier"][0]).max()
    assert step == pytest.approx(0.001 * 30, rel=0.1)


def test_the_original_is_kept_unless_the_tuned_is_better(
    caffe, small, people, crowd, tmp_path, monkeypatch
):
    first, copy = tmp_path / "first", tmp_path / "copy"
    options = ["--data", crowd[0], "--landmarks", crowd[1], "--good", people.root, "--batch", 4]
    options += ["--iterations", 2, "--loss", "arcface", "--margin", 0.4, "--scale", 20]
    assert (
        "The original model is kept"
        in cli("finetune", small.folder, *options, "--out", first).stdout
    )
    assert (
        '"scale": 20.0, "margin": 0, "angle": 0.4'
        in (first / "solvers/train_val.prototxt").read_text()
    )
    kept, tuned = patchface.load(first / "model"), patchface.load(first / "tuned")
    assert kept.digest == small.digest != tuned.digest
    assert kept.scorers
    report = json.loads((first / "report/report.json").read_text())
    assert (report["chosen"], report["good"]["people"]) == ("original", 4)
    assert "these same held-out people" in (first / "report/report.html").read_text()

    shutil.copytree(first, copy)
    before = contents(first)
    monkeypatch.setattr(BeforeAndAfter, "is_better", True)
    again = cli("finetune", small.folder, *options, "--out", copy)
    assert "has finished its training" in again.stderr
    assert "The tuned model is kept" in again.stdout
    assert patchface.load(copy / "model").digest == tuned.digest
    assert contents(first) == before
    other = cli("finetune", first / "tuned", *options, "--out", copy, status=2)
    assert "trained with other model" in other.stderr


@pytest.mark.parametrize(("wrong", "is_better"), [(1, True), (4, False), (9, False)])
def test_better_takes_a_significant_gain(wrong, is_better):
    def report(mistakes):
        scores = (np.arange(200) % 20 >= mistakes).astype(float)
        return Report(
            "", {"": Outcome(np.arange(200) // 20, np.ones(200, bool), scores, np.ones(200))}
        )

    original = report(4)
    original.outcome.scores[4] = 0
    assert BeforeAndAfter("", 10, original, report(wrong)).is_better == is_better


def test_the_originals_false_accept_rate_carries_over_where_it_can(small, people):
    def like(far):
        return Recalibration.like(replace(small, calibration={"false_accept_rate": far}), people)

    assert (like(0.3).far, like(0.3).notes) == (0.3, [])
    assert "rate of 0.001" in like(0.001).notes[0]
    assert like(0.001).far is None


def test_what_cannot_be_tuned_is_refused(small, people, faces, nets, tmp_path):
    def refused(message, model=small, **options):
        with pytest.raises(InputError, match=message):
            patchface.finetune(model, **{"data": people.root, "out": tmp_path / "out"} | options)
        assert not (tmp_path / "out").exists()

    (tmp_path / "onnx").mkdir()
    shutil.copy(small.folder / "model.json", tmp_path / "onnx")
    (tmp_path / "onnx/model.onnx").touch()
    refused("is an ONNX model", tmp_path / "onnx")
    refused("would be replaced", out=small.folder.parent)
    refused("takes no `width`", settings=Settings(width=2))
    refused("holds nobody out", data=faces.root)
    refused("needs seeta-256", nets[1])
    with open_run(tmp_path / "run") as record:
        record.finish(tmp_path / "run/model", {})
    refused("another kind of run", out=tmp_path / "run")
    with pytest.raises(InputError, match="is a cascade"):
        finetuning._tunable(replace(small, stages=small.stages * 2), tmp_path)
