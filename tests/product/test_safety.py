"""Users' names stay text, their folders run no code, and nothing reaches the network."""

import csv
import ctypes
import json
import os
import platform
import shutil
import signal
import struct
import subprocess
import sys

import pytest
from layer_cases import layer

import patchface
from patchface import InputError
from patchface.faces.datasets.aligned_set import read_set

from support import ROOT, cli, draw_photos, draw_videos, noise_list, write_solver

NAMES = ["<script>alert(1)", "=1+2", "$(touch made)", 'it\'s "x"', "{{ 7 * 7 }}", "`touch made`"]


def test_names_stay_text_from_photos_to_the_report(engine, tmp_path):
    photos, landmarks = draw_photos(tmp_path / "in", people=8, each=2)
    lines, marks = [], []
    for number, line in enumerate(landmarks.read_text().splitlines()):
        (path, points), name = line.split(" ", 1), [*NAMES, "../../up", "-rf"][number // 2]
        file = f"{name.replace('/', '')} {number}.png"
        (photos / path).rename(photos / file)
        lines.append([file, name])
        marks.append([file, *points.split()])
    for name, rows in (("list.csv", lines), ("marks.csv", marks)):
        with (photos / name).open("w") as file:
            csv.writer(file).writerows(rows)
    work, marked = tmp_path / "work", ("--landmarks", photos / "marks.csv")
    out = work / " ".join(NAMES)
    work.mkdir()
    before = set(tmp_path.rglob("*"))
    small = ("--width", 0.1, "--size", 32, "--batch", 4, "--iterations", 2, "--engine", engine)
    cli(
        "run", "mfm-facenet", "--data", photos / "list.csv", *marked, *small, "--out", out, cwd=work
    )
    assert {face.person for face in read_set(out / "data").faces()} == {name for _, name in lines}

    with (photos / "pairs.csv").open("w") as file:
        csv.writer(file).writerows([lines[n][0], lines[n + 1][0], 1 - n % 2] for n in range(15))
    before.add(photos / "pairs.csv")
    cli("eval", "pairs", out / "model", photos / "pairs.csv", *marked, "--out", out / "x", cwd=work)
    assert all(path.is_relative_to(out) for path in set(tmp_path.rglob("*")) - before)
    page = (out / "x/report.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page and "{{ 7 * 7 }}" in page
    with (out / "x/scores.csv").open() as file:
        names = [row["a"] for row in csv.DictReader(file)]
    assert "'=1+2 2.png" in names and not any(name[0] in "=-" for name in names)


def test_a_sets_record_cannot_name_a_file_outside_it(world, tmp_path):
    root = shutil.copytree(world / "run/data", tmp_path / "set")
    (root / "faces.jsonl").write_text(
        (root / "faces.jsonl").read_text().replace("/person0/", "/../")
    )
    with pytest.raises(InputError, match="not the name of an aligned face"):
        read_set(root).faces()


@pytest.fixture
def planted(tmp_path, monkeypatch):
    """A Python layer that leaves a file behind if it is so much as imported."""
    (tmp_path / "planted.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    return 'python_param { module: "planted" layer: "Layer" }'


@pytest.mark.parametrize("engine", ["openvino", "torch", "caffe"])
def test_a_model_folder_runs_no_code(engine, planted, world, tmp_path):
    model = shutil.copytree(world / "run/model", tmp_path / "model")
    fields = json.loads((model / "model.json").read_text())
    kept = ("format", "template", "width", "height", "channels", "mean", "scale")
    (model / "model.json").write_text(json.dumps({x: fields[x] for x in kept} | {"feature": "y"}))
    with (model / "deploy.prototxt").open("a") as net:
        net.write(layer("Python", planted, fields["feature"]))
    with pytest.raises(InputError, match=r"only Caffe itself can run planted\.Layer"):
        patchface.embed(model, world / "run/data", runtime=patchface.Runtime(engine))
    assert not (tmp_path / "ran").exists()


def test_anothers_layer_trains_only_if_caffe_is_asked_for(caffe, planted, tmp_path):
    source = noise_list(tmp_path / "faces", 4, 9, 7)
    data = layer("ImageData", f'image_data_param {{ source: "{source}" }}', "", "x label")
    solver = write_solver(tmp_path, data + layer("Python", planted))
    for engine, message in ((None, "ask for Caffe by name"), ("torch", "only Caffe itself")):
        with pytest.raises(InputError, match=message):
            patchface.train(solver, engine=engine)
    assert not (tmp_path / "ran").exists()
    with pytest.raises(InputError, match="Caffe stopped"):
        patchface.train(solver, engine="caffe")
    assert (tmp_path / "ran").exists()


def offline():
    """Have Linux end this process, or any child, that makes a socket other than a local one."""
    load, is_equal, answer = 0x20, 0x15, 0x06
    socket, local, allow, end = 41, 1, 0x7FFF0000, 0x80000000
    rules = [(load, 0, 0, 0), (is_equal, 0, 2, socket), (load, 0, 0, 16), (is_equal, 0, 1, local)]
    rules += [(answer, 0, 0, allow), (answer, 0, 0, end)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
    program, prctl = struct.pack("HP", len(rules), ctypes.addressof(code)), ctypes.CDLL(None).prctl
    no_new_privileges, filter_calls = 38, 22
    if prctl(no_new_privileges, 1, 0, 0, 0) or prctl(filter_calls, 2, program):
        os._exit(77)


@pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="uses seccomp"
)
def test_no_command_opens_a_network_socket(caffe, world, tmp_path):
    control = subprocess.run(
        [sys.executable, "-c", "import socket; socket.socket()"], preexec_fn=offline
    )
    if control.returncode == 77:
        pytest.skip("this kernel has no seccomp filters")
    assert control.returncode == -signal.SIGSYS

    videos, face = draw_videos(tmp_path / "ytf"), next(world.glob("run/data/images/*/*"))
    data = f"--data {world}/photos --landmarks {world}/landmarks.txt"
    small = f"{data} --width 0.1 --size 32 --batch 4 --iterations 2"
    commands = f"""
        run mfm-facenet {small} --out a
        run mfm-facenet {small} --out b --engine torch --teacher a/model
        reproduce --plan --only cascade
        summary a/model
        export a/model --out x.onnx
        import --onnx x.onnx --template cascade-125x160 --channels bgr --mean 0 --scale 1 --out c
        calibrate c {data} --out c
        verify c {face} {face}
        embed a/model {face} --engine caffe --out x.npz
        eval lfw c --images {world}/lfw --landmarks {world}/lfw/landmarks.txt --out d
        eval ytf c --frames ytf --landmarks {videos["landmarks"]} --out d
        eval scores d/scores.csv --out e"""
    # A stray variable must not be what keeps a library quiet.
    quiet = ("HF_HUB_OFFLINE", "OPENVINO_TELEMETRY_OPTOUT", "CI")
    environment = {name: value for name, value in os.environ.items() if name not in quiet}
    script = "import sys, support\nfor x in sys.stdin: assert support.cli(*x.split()).stdout"
    environment["PYTHONPATH"] = str(ROOT / "tests")
    options = {"cwd": tmp_path, "env": environment, "preexec_fn": offline, "text": True}
    subprocess.run([sys.executable, "-c", script], input=commands.strip(), check=True, **options)
