"""The committed files: up to date, the paper's, and trained by stock Caffe."""

import math
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import patchface
from patchface.gen.architectures import ARCHITECTURES
from patchface.gen.render import render
from patchface.gen.settings import Data, Settings
from patchface.nets.solver import read_solver

from support import ROOT, in_pycaffe, set_fields

PATCH_PAPER = pytest.mark.parametrize(
    "architecture", [x for x in ARCHITECTURES if "facenet" not in x and "shared" not in x]
)

# (side, channels) of each row of the paper's Tables 1 and 2.
TABLES = {
    "alex": (
        {"conv1": (55, 96), "pool1": (27, 96), "conv2": (27, 256), "pool2": (13, 256)}
        | {"conv3": (13, 384), "conv4": (13, 384), "conv5": (13, 256), "pool3": (6, 256)}
        | {"fc6": (None, 2048), "fc7": (None, 1024)},
        {"crop-data": (136, 3), "conv1": (65, 96), "pool1": (32, 96), "conv2": (16, 256)}
        | {"pool2": (8, 256), "conv3": (8, 384), "conv4": (4, 256), "fc1": (None, 1024)},
    ),
    "res": (
        {"conv1": (112, 64), "pool1": (56, 64), "conv2_2": (56, 64), "conv3_2": (28, 128)}
        | {"conv4_2": (14, 256), "conv5_2": (7, 512), "pool5": (1, 512)},
        {"crop-data": (136, 3), "conv1": (68, 64), "conv2_1": (68, 64), "conv3_1": (33, 128)}
        | {"conv4_1": (16, 256), "conv5_1": (7, 512), "pool5": (1, 512)},
    ),
}


@pytest.fixture
def checkout(architecture, sets, tmp_path, monkeypatch):
    """A working directory with solvers/ and prepared data."""
    shutil.copytree(
        ROOT / "solvers", tmp_path / "solvers", ignore=shutil.ignore_patterns("*_iter_*")
    )
    (tmp_path / "data").mkdir()
    (tmp_path / "data/train").symlink_to(sets[architecture].root)
    monkeypatch.chdir(tmp_path)
    return Path("solvers")


def test_the_committed_files_are_not_stale(architecture):
    folder = Path("solvers", architecture)
    files = render(ARCHITECTURES[architecture], Settings(), Data(), folder).files
    committed = {path.name: path.read_text() for path in (ROOT / folder).glob("*.prototxt")}
    assert committed == files, "run `make solvers`"
    assert (ROOT / folder / "snapshots/.gitignore").exists()


@PATCH_PAPER
def test_the_solvers_have_the_papers_settings(architecture, checkout):
    rate, decay = (0.01, 5e-4) if "alex" in architecture else (0.05, 1e-4)
    for prefix, factor in (("", 1), ("finetune_", 0.1)):
        solver = read_solver(checkout / architecture / f"{prefix}solver.prototxt")
        x = solver.settings
        found = (x.base_lr, x.weight_decay, x.momentum, x.gamma, x.stepsize, solver.batch)
        assert found == pytest.approx((rate * factor, decay, 0.9, 0.5, 20_000, 128))
    net = checkout / architecture / "finetune_train_val.prototxt"
    assert patchface.summarise(net).training_bytes < 0.85 * 12e9


@PATCH_PAPER
def test_caffe_loads_every_file_and_finds_the_papers_sizes(caffe, architecture, checkout):
    paths = [str(path) for path in sorted((checkout / architecture).glob("*.prototxt"))]
    loaded = in_pycaffe(caffe, "blob_shapes", paths)
    assert len(loaded) == 5
    whole, patch = TABLES["alex" if "alex" in architecture else "res"]
    branches = (
        {"face/": whole, "patch1/": patch, "patch2/": patch} if "-" in architecture else {"": whole}
    )
    for shapes in loaded.values():
        for prefix, table in branches.items():
            for name, (side, channels) in table.items():
                assert shapes[prefix + name][1:] == (
                    (channels, side, side) if side else (channels,)
                )
    for name in ("deploy", "train_val"):
        path = checkout / architecture / f"{name}.prototxt"
        summary, shapes = patchface.summarise(path), loaded[str(path)]
        assert summary.parameters == shapes["parameters"]
        for row in summary.rows:
            assert math.prod(row.output) == math.prod(shapes[row.name][1:])


def test_caffe_by_hand_trains_continues_and_fine_tunes_at_paper_size(caffe, architecture, checkout):
    folder = checkout / architecture
    for net in folder.glob("*train_val.prototxt"):
        net.write_text(re.sub(r"batch_size: \d+", "batch_size: 2", net.read_text()))

    def caffe_train(prefix, steps, *flags):
        solver = folder / f"{prefix}solver.prototxt"
        set_fields(
            solver,
            max_iter=steps,
            iter_size=1,
            display=1,
            base_lr=1e-4,
            snapshot_after_train=str(architecture == "joint-res" and not flags).lower(),
        )
        log = subprocess.run(
            [caffe.program, "train", "--solver", solver, *flags],
            capture_output=True,
            text=True,
            check=True,
        ).stderr
        loss = re.search(rf"Iteration {steps - 1} .*loss = (\S+)", log)[1]
        assert 1 < float(loss) < 80
        return log

    caffe_train("", 1)
    if architecture == "joint-res":  # the manual's example
        first = folder / "snapshots/softmax_iter_1"
        assert "Iteration 0 " not in caffe_train("", 2, "--snapshot", f"{first}.solverstate")
        assert "centre_loss = " in caffe_train("finetune_", 1, "--weights", f"{first}.caffemodel")
    shutil.rmtree(folder / "snapshots")


@pytest.mark.parametrize(
    ("architecture", "convolutions", "pools"), [("mfm-facenet", 9, 4), ("res-facenet", 26, 5)]
)
def test_caffe_counts_the_cascade_papers_layers(caffe, architecture, convolutions, pools, checkout):
    paths = [str(checkout / architecture / f"{name}.prototxt") for name in ("solver", "deploy")]
    trained, deployed = in_pycaffe(caffe, "blob_shapes", paths).values()
    assert [trained["types"].count(x) for x in ("Convolution", "Pooling", "InnerProduct")] == [
        convolutions,
        pools,
        2,
    ]
    assert deployed["data"] == (1, 3, 160, 125)


def test_res_facenet_costs_twelve_mfm_facenets():
    costs = [
        patchface.summarise(ROOT / "solvers" / name).multiply_adds
        for name in ("res-facenet", "mfm-facenet")
    ]
    assert round(costs[0] / costs[1]) == 12
