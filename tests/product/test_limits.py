"""Input past a limit, and damaged input: one message, in little memory and time."""

import json
import pickle
import resource
import shutil
import struct
import zlib
from contextlib import suppress

import numpy as np
import pytest
from layer_cases import conv, fc, layer

import patchface
from patchface import InputError
from patchface.eval.datasets import lfw, ytf
from patchface.eval.datasets.bin_file import read_bin
from patchface.eval.datasets.pair_file import read_pair_file
from patchface.eval.datasets.score_file import read_scores
from patchface.faces.datasets import recordio
from patchface.faces.datasets.aligned_set import read_set
from patchface.faces.datasets.folders import has_photo_suffix
from patchface.faces.datasets.landmarks import LandmarkFile
from patchface.faces.datasets.listing import list_photos
from patchface.faces.images import read_image
from patchface.files.tables import read_table
from patchface.nets.snapshots import read_snapshot
from patchface.nets.solver import read_solver

from support import cli

IMPORT = (
    "import --net x --weights x --template arcface-112 --channels rgb --mean 0 --scale 1 --out y"
)


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (2 * 2**30,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


def face_of(side):
    return layer("Input", f"input_param {{ shape {{ dim: [1, 3, {side}, {side}] }} }}", "", "x")


def png_header(side):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    chunk = struct.pack(">I", 13) + header + struct.pack(">I", zlib.crc32(header))
    return b"\x89PNG\r\n\x1a\n" + chunk + b"\0\0\0\0IDAT"


PAST_A_LIMIT = {
    "pixels": ("verify {model} x x --aligned", png_header(50_000), "more than 120,000,000 pixels"),
    "nesting": ("summary x", "layer { " + "a { " * 100_000, "nested more than 32 deep"),
    "length": ("summary x", " " * 5 * 2**20, "over 4 MiB"),
    "layers": ("summary x", "layer { }" * 10_001, "the limit is 10,000"),
    "weights": (IMPORT, face_of(112) + fc(50_000), "a .caffemodel holds"),
    "activations": (IMPORT, face_of(2000) + conv("kernel_size: 1", outputs=500), "One face gives"),
    "record": ("prepare x.rec --out y", bytes.fromhex("0a23d7ceffffff1f"), "over 64 MiB"),
    "pickle": ("eval pairs {model} x.bin --out y", b"\x80\x04\x8e" + b"\x7f" * 8, "not a whole"),
}


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_past_a_limit_the_refusal_is_quick(case, world, tmp_path):
    arguments, content, message = PAST_A_LIMIT[case]
    for name in ("x", "x.rec", "x.bin"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    arguments = arguments.format(model=world / "run/model").split()
    assert message in cli(*arguments, status=2, cwd=tmp_path, preexec_fn=capped).stderr


def damaged(content, count):
    """Cut short, or with bytes changed, dropped or repeated."""
    random = np.random.default_rng(len(content))
    for _ in range(count):
        # Headers and structure are at the front, so places are drawn on a logarithmic scale too.
        at = int(random.choice([len(content) ** random.random(), len(content) * random.random()]))
        span = int(random.integers(1, 9))
        noise = random.choice(
            [random.bytes(span), *b'0 9 - . , " { } [ e 1e999 null \n'.split(b" ")]
        )
        head, tail = content[:at], content[at:]
        yield [head, head + noise + tail[span:], head + noise + tail, head + tail[span:]][
            random.integers(4)
        ]


def assert_never_a_traceback(path, read, count):
    whole, refused = path.read_bytes(), 0
    read()
    for content in damaged(whole, count):
        path.write_bytes(content)
        refused += 1
        with suppress(InputError, OSError):
            read()
            refused -= 1
    assert refused > count / 20


RECORD = bytes.fromhex("0a23d7ce30000000") + struct.pack("<IfQQ", 0, 3, 1, 0) + bytes(24)
MARKS = "a/1.jpg 30 50 70 50 50 70 35 90 65 90\nb/1.jpg 30 50 70 50 50 70 35 90 65.5 90\n"
READERS = {
    "list": ("photo,person\na/1.jpg,a\nb/1.jpg,7\n", list_photos),
    "landmarks": (MARKS, lambda x: LandmarkFile(x).landmarks_of([x.parent / "a/1.jpg"])),
    "pairs.txt": ("2\t1\nA\t1\t2\nA\t1\tB\t1\nC\t1\t2\nC\t1\tD\t3\n", lfw.read_pairs),
    "splits": ("split, pair, a, b, same\n1, 1, A/1, A/2, 1\n2, 1, A/1, B/0, 0\n", ytf.read_splits),
    "pair list": (
        "a,b,same,fold\na.jpg,b.jpg,1,1\na.jpg,c.jpg,0,2\n",
        lambda x: read_pair_file(x, has_photo_suffix),
    ),
    "scores": ("fold;score;same\n1;0,5;1\n2;-1e-3;0\n", read_scores),
    "bin": (pickle.dumps(([np.ones(3, "u1"), b"x"] * 10, [True] * 10), 2), read_bin),
    "x.rec": (RECORD * 3, recordio.list_records),
}


@pytest.mark.parametrize("name", READERS)
def test_a_damaged_file_never_gives_a_traceback(name, tmp_path):
    (content, read), path = READERS[name], tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    assert_never_a_traceback(path, lambda: read(path), 400)


@pytest.mark.parametrize(
    "pattern", ["model.json", "deploy.prototxt", "weights.caffemodel", "scorers-*.npz"]
)
def test_a_damaged_model_never_gives_a_traceback(pattern, world, tmp_path):
    model = shutil.copytree(world / "run/model", tmp_path / "model")
    faces = sorted(world.glob("run/data/images/*/*"))[:2]
    (path,) = model.glob(pattern)

    def verify():
        with patchface.load(model) as loaded:
            loaded.verify(*faces)

    assert_never_a_traceback(path, verify, 80)


@pytest.mark.parametrize("name", ["deploy.prototxt", "weights.caffemodel", "model.onnx"])
def test_importing_a_damaged_net_never_gives_a_traceback(name, world, tmp_path):
    model = shutil.copytree(world / "run/model", tmp_path / "model")
    files = {"net": model / "deploy.prototxt", "weights": model / "weights.caffemodel"}
    if name == "model.onnx":
        files = {"onnx": patchface.export(model, model / name)[0]}

    def imported():
        options = {"template": "cascade-125x160", "channels": "bgr", "mean": 0, "scale": 1}
        shutil.rmtree(patchface.import_model(tmp_path / "new", **files, **options).folder)

    assert_never_a_traceback(model / name, imported, 80)


RUN_FILES = {
    "data/aligned-set.json": lambda x: read_set(x.parent).faces(),
    "data/faces.jsonl": lambda x: read_set(x.parent).faces(),
    "data/images/person0/person0_0001.png": read_image,
    "solvers/solver.prototxt": read_solver,
    "solvers/train_val.prototxt": patchface.summarise,
    "solvers/snapshots/softmax_iter_2.solverstate": read_snapshot,
}


@pytest.mark.parametrize("name", RUN_FILES)
def test_a_damaged_run_never_gives_a_traceback(name, world, tmp_path):
    path = shutil.copytree(world / "run", tmp_path / "run") / name
    assert_never_a_traceback(path, lambda: RUN_FILES[name](path), 100)


@pytest.mark.parametrize("seed", range(40))
def test_numbers_read_as_written_or_are_refused_however_a_table_is_saved(seed, tmp_path):
    random = np.random.default_rng(seed)
    values = (random.normal(size=(3, 2)) * 10.0 ** random.integers(-2, 4)).round(random.integers(5))
    separator, point = random.choice(list("\t;,| ")), random.choice(list(".,"))
    quote = '"' * (separator == point or bool(random.integers(2)))
    cells = [["x.jpg", *(str(x).replace(".", point) for x in row)] for row in values]
    lines = [separator.join(f"{quote}{cell}{quote}" for cell in row) for row in cells]
    end = random.choice(["\n", "\r\n", "\r", "\n\n"])
    (path := tmp_path / "x").write_text(
        random.choice(["", "\ufeff", f"A title{end}"]) + end.join(lines)
    )
    table = read_table(path, "numbers", lambda row: row[0] == "x.jpg" and len(row) > 1)
    try:
        found = [[table.number(row, n) for n in range(1, len(row.cells))] for row in table.records]
    except InputError as error:
        assert point == "," and "decimal or thousands" in str(error)
    else:
        assert found == values.tolist()


def test_each_field_of_a_manifest_is_checked(world, tmp_path):
    model = shutil.copytree(world / "run/model", tmp_path / "model")
    fields = json.loads((model / "model.json").read_text())
    faces = sorted(world.glob("run/data/images/*/*"))[:2]
    for name in fields.keys() - {"name", "precision", "calibrated_digest", "calibration", "mirror"}:
        for value in (None, -1, 1e30, "x", [[]], {"a": 1}):
            (model / "model.json").write_text(json.dumps(fields | {name: value}))
            with pytest.raises((InputError, FileNotFoundError)):
                patchface.load(model).verify(*faces)
