"""What tests share: faces, small nets, and ways to run commands and pycaffe."""

import atexit
import io
import logging
import pickle
import re
import subprocess
import sys
import tempfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import cache
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import pytest
from layer_cases import layer, pool

from patchface.cli import main
from patchface.faces.alignment import TEMPLATES
from patchface.faces.synthetic import draw_face
from patchface.nets.schema import NetParameter

ROOT = Path(__file__).parent.parent
SEETA = TEMPLATES["seeta-256"]


def draw_photos(folder, people=6, each=4):
    """A folder per person of 200×220 photos, and the landmarks file that goes with it."""
    lines = []
    for person, photo in np.ndindex(people, each):
        random = np.random.default_rng([person, photo])
        matrix = cv2.getRotationMatrix2D((128, 128), random.normal(0, 6), 0.6)
        matrix[:, 2] += random.normal(-22, 4, 2)
        face = draw_face(SEETA, person)
        image = cv2.warpAffine(face, matrix, (200, 220), borderMode=cv2.BORDER_REFLECT)
        image = (image * random.uniform(0.85, 1) + random.normal(0, 6, image.shape)).clip(0, 255)
        name = f"person{person}/person{person}_{photo + 1:04}.png"
        (folder / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / "photos" / name), image.astype(np.uint8))
        points = np.array(SEETA.points) @ matrix[:, :2].T + matrix[:, 2]
        lines.append(" ".join([name, *(f"{value:.2f}" for value in points.ravel())]))
    (folder / "landmarks.txt").write_text("\n".join(lines) + "\n")
    return folder / "photos", folder / "landmarks.txt"


def lfw_layout(folder):
    """A small set in LFW's layout: three folds of two people."""
    _, landmarks = draw_photos(folder)
    lines = ["3\t4"]
    for a, b in (("person0", "person1"), ("person2", "person3"), ("person4", "person5")):
        lines += [f"{name}\t{n}\t{n + 1}" for name in (a, b) for n in (1, 3)]
        lines += [f"{a}\t{n}\t{b}\t{n}" for n in range(1, 5)]
    (folder / "pairs.txt").write_text("\n".join(lines))
    return {"images": folder, "landmarks": landmarks}


def draw_videos(folder):
    """YouTube Faces' layout: six folds of two people, each with videos of three and five frames."""
    photos, landmarks = draw_photos(folder, people=12, each=8)
    marks, splits = [], ["split number, pair number in split, first name, second name, is same:"]
    for number, line in enumerate(landmarks.read_text().splitlines()):
        (name, points), video = line.split(" ", 1), int(number % 8 > 2)
        frame = f"person{number // 8}/{video}/{video}.{number % 8 + 5}.png"
        (folder / "frame_images_DB" / frame).parent.mkdir(parents=True, exist_ok=True)
        (photos / name).rename(folder / "frame_images_DB" / frame)
        marks.append(f"{frame} {points}")
    for person, other in np.ndindex(12, 2):
        videos = f"person{person}/0, person{person ^ other}/1"
        splits.append(f"{person // 2 + 1}, {len(splits)}, {videos}, {1 - other}")
    landmarks.write_text("\n".join(marks))
    (folder / "splits.txt").write_text("\n".join(splits))
    return {"frames": folder, "landmarks": landmarks}


def noise_list(folder, count, height, width, classes=3):
    """An ImageData list of random PNGs."""
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(count)
    for index in range(count):
        cv2.imwrite(str(folder / f"{index}.png"), random.integers(0, 256, (height, width, 3), "u1"))
    (folder / "list.txt").write_text(
        "".join(f"{folder}/{index}.png {random.integers(classes)}\n" for index in range(count))
    )
    return folder / "list.txt"


def set_fields(solver, **fields):
    """Replace fields of a solver file; None removes one."""
    text = re.sub(rf"(?m)^({'|'.join(fields)}): .*$", "", solver.read_text())
    lines = [f"{name}: {value}" for name, value in fields.items() if value is not None]
    solver.write_text("\n".join([text, *lines, ""]))
    return solver


def write_solver(folder, net, **fields):
    """A net and its solver, which snapshots to folder/run_iter_N."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "net.prototxt").write_text(net)
    (folder / "solver.prototxt").write_text("")
    defaults = {
        "net": f'"{folder}/net.prototxt"',
        "snapshot_prefix": f'"{folder}/run"',
        "lr_policy": '"fixed"',
        "base_lr": 0.01,
        "momentum": 0.9,
        "weight_decay": 0.01,
        "max_iter": 3,
        "display": 1,
        "random_seed": 1,
    }
    return set_fields(folder / "solver.prototxt", **(defaults | fields))


def command(*arguments):
    return [sys.executable, "-m", "patchface", *map(str, arguments)]


def thumbnail_net(folder, template, side, cells):
    """The arguments of `import_model` for a net whose features are a thumbnail."""
    shape = f"input_param {{ shape {{ dim: 1 dim: 3 dim: {side} dim: {side} }} }}"
    window = f"pool: AVE kernel_size: {side // cells} stride: {side // cells}"
    net, weights = folder / f"{cells}.prototxt", folder / f"{cells}.caffemodel"
    net.write_text(layer("Input", shape, "", "x") + pool(window) + layer("Scale", "", "y", "z"))
    ones = {"name": "z", "blobs": [{"shape": {"dim": [3]}, "data": [1, 1, 1]}]}
    weights.write_bytes(NetParameter(layer=[ones]).SerializeToString())
    preprocessing = {"template": template, "channels": "bgr", "mean": 128, "scale": 0.01}
    return {"net": net, "weights": weights, **preprocessing}


def contents(folder):
    """Every file below a folder, apart from locks."""
    files = (x for x in folder.rglob("*") if x.is_file() and not x.name.endswith(".lock"))
    return {x.relative_to(folder): x.read_bytes() for x in files}


def cli(*arguments, status=0, cwd=".", **options):
    """Run a command: in a new process if there are options for one, and else, quicker, in this."""
    if options:
        options |= {"cwd": cwd, "capture_output": True, "text": True}
        result = subprocess.run(command(*arguments), **options)
    else:
        with chdir(cwd):
            result = _in_this_process(["patchface", *map(str, arguments)])
    assert result.returncode == status, result.stderr
    assert "Traceback" not in result.stderr
    return result


def _in_this_process(argv):
    logger = logging.getLogger("patchface")
    level = logger.level
    with (
        mock.patch.object(sys, "argv", argv),
        mock.patch.multiple(logger, handlers=[], propagate=True),
        redirect_stdout(io.StringIO()) as out,
        redirect_stderr(io.StringIO()) as errors,
        pytest.raises(SystemExit) as ended,
    ):
        main()
    logger.setLevel(level)
    return subprocess.CompletedProcess(argv, ended.value.code, out.getvalue(), errors.getvalue())


@cache
def _pycaffe(caffe):
    # Much of the bytecode that comes with Caffe is stale. This import renews it for all later ones.
    own = {"GLOG_minloglevel": "2", "PYTHONDONTWRITEBYTECODE": ""}
    process = subprocess.Popen(
        [caffe.python, ROOT / "tests/pycaffe/calls.py"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=caffe.environment(threads=1) | own,
    )
    atexit.register(process.communicate)
    return process


def in_pycaffe(caffe, function, *arguments):
    """Call a function of tests/pycaffe/calls.py inside Caffe's own Python."""
    process = _pycaffe(caffe)
    with tempfile.TemporaryDirectory() as folder:
        pickle.dump((folder, str(Path.cwd()), function, arguments), process.stdin, protocol=4)
        process.stdin.flush()
        if process.stdout.readline() != b"0\n":
            raise RuntimeError(Path(folder, "log").read_text()[-2000:])
        return pickle.loads(Path(folder, "answer").read_bytes())


def relative_error(found, expected):
    expected = np.asarray(expected)
    return np.abs(np.asarray(found) - expected).max() / np.abs(expected).max()
