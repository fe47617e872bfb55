import json
import subprocess
import sys

import pytest

import patchface

from support import ROOT, cli, draw_photos

SMALL = ("--width", 0.1, "--size", 48, "--batch", 4, "--iterations", 5)


def test_a_run_goes_from_photos_to_a_report_and_is_not_repeated(engine, tmp_path):
    photos, landmarks = draw_photos(tmp_path, people=8, each=3)
    arguments = ("run", "joint-res", "--data", photos, "--landmarks", landmarks, "--engine", engine)
    assert "4 people it has not seen" in cli(*arguments, *SMALL, cwd=tmp_path).stdout
    out = tmp_path / "runs/joint-res"
    assert json.loads((out / "report/report.json").read_text())["pairs"] == 24
    assert "centre_loss = " in (out / "solvers/snapshots/centre.log").read_text()
    weights = [out / name / "weights.caffemodel" for name in ("softmax-model", "model")]
    assert weights[0].read_bytes() != weights[1].read_bytes()

    written = weights[1].stat().st_mtime_ns
    moved = out.rename(tmp_path / "moved")
    assert cli(*arguments, *SMALL, "--out", moved).stderr.count("has finished") == 2
    refusal = cli(*arguments, *SMALL, "--out", moved, "--seed", 2, status=2).stderr
    assert "trained with other seed" in refusal
    assert (moved / "model/weights.caffemodel").stat().st_mtime_ns == written


@pytest.mark.parametrize(
    "arguments",
    [
        ("run", "vgg"),
        ("gen", "joint-res", "--out", "x", "--patch", "27"),
        ("summary", "missing.prototxt"),
        ("train", "--solver", ROOT / "solvers/alexnet/solver.prototxt"),
        ("prepare", "missing", "--out", "x"),
        ("embed", ".", "a.jpg", "--out", "x.npz"),
        ("eval", "lfw", "missing"),
        ("eval", "scores", ".", "--out", "x"),
    ],
)
def test_an_input_error_is_one_line_and_status_2(arguments, tmp_path):
    message = cli(*arguments, status=2, cwd=tmp_path).stderr
    assert message.startswith("patchface: ") and message.count("\n") == 1
    assert not any(tmp_path.iterdir())


def test_generating_loads_no_heavy_library(tmp_path):
    script = "import sys, patchface.cli; patchface.generate('joint-res', '.'); print(*sys.modules)"
    loaded = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, text=True
    ).split()
    assert not {"torch", "openvino", "cv2", "matplotlib", "scipy", "onnx"} & set(loaded)


def test_every_public_name_resolves():
    assert all(callable(getattr(patchface, name)) for name in dir(patchface))


def test_make_passes_paths_on_as_text(tmp_path):
    echo = tmp_path / "echo"
    echo.write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    echo.chmod(0o755)
    make = ["make", "-s", "--old-file=.venv/.base", "--old-file=.venv/.torch", f"PATCHFACE={echo}"]
    variables = ['DATA=it\'s "my" `faces`; x', "GPU=0"]
    printed = subprocess.check_output([*make, "joint-res", *variables], cwd=ROOT, text=True)
    assert printed.splitlines() == ["run", "joint-res", "--data", variables[0][5:], "--gpu", "0"]
