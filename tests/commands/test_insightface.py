"""RecordIO sets and .bin files, written here from the formats' descriptions."""

import os
import pickle
import struct

import cv2
import numpy as np
import pytest

import patchface
from patchface import InputError, Settings
from patchface.eval.datasets.bin_file import read_bin
from patchface.faces.alignment import TEMPLATES
from patchface.faces.datasets import recordio
from patchface.faces.synthetic import draw_face
from patchface.gen.architectures import PATCHES

from support import cli

ARCFACE = TEMPLATES["arcface-112"]
MAGIC = bytes.fromhex("0a23d7ce")


@pytest.fixture(scope="module")
def aligned(tmp_path_factory):
    """Ten people of three JPEG faces. Some have RecordIO's magic number inside them."""
    folder = tmp_path_factory.mktemp("aligned")
    for person, photo in np.ndindex(10, 3):
        noise = np.random.default_rng([person, photo]).normal(0, 40, (112, 112, 3))
        face = (draw_face(ARCFACE, person) + noise).clip(0, 255).astype("u1")
        encoded = cv2.imencode(".jpg", face)[1].tobytes()
        comment = b"\xff\xfe\x00\x10__" + MAGIC + b"____" + MAGIC
        (folder / str(person)).mkdir(exist_ok=True)
        (folder / f"{person}/{photo}.jpg").write_bytes(encoded[:2] + comment * photo + encoded[2:])
    return folder


def record(key, labels, image=b""):
    flag = len(labels) * (len(labels) > 1)
    payload = struct.pack("<IfQQ", flag, 0 if flag else labels[0], key, 0)
    payload += np.float32(labels[:flag]).tobytes() + image
    cuts = [at for at in range(0, len(payload), 4) if payload[at : at + 4] == MAGIC]
    parts = [payload[a + 4 : b] for a, b in zip([-4, *cuts], [*cuts, len(payload)], strict=True)]
    kinds = [1, *[2] * (len(cuts) - 1), 3] if cuts else [0]
    return b"".join(
        MAGIC + struct.pack("<I", kind << 29 | len(part)) + part + bytes(-len(part) % 4)
        for kind, part in zip(kinds, parts, strict=True)
    )


def records(folder, layout="header first"):
    files = sorted(folder.glob("*/*"))
    more = [0] * (layout == "header last")
    images = [
        record(n, [int(x.parent.name), *more], x.read_bytes()) for n, x in enumerate(files, 1)
    ]
    header = [record(0, [31, 41])]
    people = [record(31 + n, [1 + 3 * n, 4 + 3 * n]) for n in range(10)]
    layouts = {"header first": header + images + people, "header last": images + header + people}
    return b"".join(layouts.get(layout, images))


@pytest.mark.parametrize("layout", ["header first", "header last", "no header"])
def test_records_give_the_set_that_folders_give(layout, aligned, tmp_path):
    (tmp_path / "webface").mkdir()
    (tmp_path / "webface/train.rec").write_bytes(content := records(aligned, layout))
    assert content.count(MAGIC) > 41
    ours = patchface.prepare(tmp_path / "webface", tmp_path / "a")
    theirs = patchface.prepare(aligned, tmp_path / "b", aligned=True, template="arcface-112")
    assert (ours.template, ours.images, ours.content) == (ARCFACE, 17, theirs.content)
    first = ours.faces()[0]
    assert (
        np.abs(
            cv2.imread(ours.root / first.file) - cv2.imread(aligned / "0/0.jpg").astype(int)
        ).max()
        < 3
    )


def test_a_run_on_records_gives_a_model_of_their_template(aligned, photos, tmp_path):
    (tmp_path / "train.rec").write_bytes(records(aligned))
    settings = Settings(width=0.1, size=56, batch=4, iterations=2)
    model = patchface.run(
        "joint-res",
        data=tmp_path / "train.rec",
        out=tmp_path / "run",
        settings=settings,
        engine="torch",
    ).model
    assert model.networks[0].preprocessing.template == ARCFACE
    assert len(patchface.embed(model.folder, photos[0], landmarks=photos[1]).paths) == 24


def test_patches_cover_the_same_features_in_either_template(aligned, faces, tmp_path):
    theirs = patchface.prepare(aligned, tmp_path / "set", aligned=True, template="arcface-112")
    places = []
    for data in (faces, theirs):
        patchface.generate(
            "joint-res", tmp_path, data=data.root, settings=Settings(patches=PATCHES)
        )
        crops = [x for x in patchface.summarise(tmp_path).rows if x.kind == "Crop"]
        points = np.array(data.template.points) * 224 / data.template.height
        corners = [np.array(x.window.replace(",", "").split()[2::2], int) for x in crops]
        places.append(np.array([(points - at) / crops[0].output[0] for at in corners]))
    # The templates differ a little in shape, and the lowest window has to move up to fit.
    assert np.abs(places[0] - places[1])[:5].max() < 0.1
    assert ((places[1][5, 2:] > 0) & (places[1][5, 2:] < 1)).all()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x: x[: len(x) // 2 + 1], "cut short"),
        (lambda x: x[:40], "has 0 of 30"),
        (lambda x: b"\xff\xd8" + x, "not RecordIO"),
        (lambda x: MAGIC + struct.pack("<I", 2**29 - 1), "over 64 MiB"),
        (lambda x: b"", "holds no images"),
    ],
)
def test_damaged_records_are_refused(spoil, message, aligned, tmp_path):
    (tmp_path / "x.rec").write_bytes(spoil(records(aligned)))
    with pytest.raises(InputError, match=message):
        recordio.list_records(tmp_path / "x.rec")


def test_an_empty_record_is_skipped_and_casias_numbers_exclude_nobody(aligned, tmp_path):
    content = records(aligned).replace(
        record(1, [0], (aligned / "0/0.jpg").read_bytes()), record(1, [0])
    )
    (tmp_path / "x.rec").write_bytes(content)
    (tmp_path / "overlap.txt").write_text("0000003\n")
    with pytest.raises(InputError, match="names none of these people"):
        patchface.prepare(tmp_path / "x.rec", tmp_path / "set", exclude=tmp_path / "overlap.txt")
    assert len(patchface.prepare(tmp_path / "x.rec", tmp_path / "set").faces()) == 29
    assert "0000001" in (tmp_path / "set/skipped.csv").read_text()


def test_records_of_another_size_name_the_template(aligned, tmp_path):
    (tmp_path / "x.rec").write_bytes(records(aligned))
    with pytest.raises(InputError, match="112×112, so it is not aligned to seeta-256"):
        patchface.prepare(tmp_path / "x.rec", tmp_path / "set", template="seeta-256")
    assert not (tmp_path / "set").exists()


@pytest.fixture(scope="module")
def pairs():
    return [
        (f"{n}/{photo}.jpg", f"{(n + other) % 10}/{photo + 1}.jpg", not other)
        for n in range(10)
        for other in (0, 1)
        for photo in (0, 1)
    ]


@pytest.mark.parametrize("protocol", [0, 2, 4, 5])
@pytest.mark.parametrize("form", ["bytes", "arrays", "scalars"])
def test_a_bin_reads_in_each_form(protocol, form, aligned, pairs, tmp_path):
    images = [(aligned / name).read_bytes() for *names, _ in pairs for name in names]
    labels = [same for *_, same in pairs]
    content = {
        "bytes": (images, labels),
        "arrays": [
            [np.frombuffer(x, "u1").reshape(-1, 1).copy() for x in images],
            np.array(labels),
        ],
        "scalars": (list(map(bytearray, images)), list(np.array(labels))),
    }[form]
    (tmp_path / "x.bin").write_bytes(pickle.dumps(content, protocol))
    found, listed = read_bin(tmp_path / "x.bin")
    assert [
        found[n] for pair in zip(listed.first, listed.second, strict=True) for n in pair
    ] == images
    assert (listed.same.tolist(), listed.fold.tolist()) == (
        labels,
        np.repeat(range(1, 11), 4).tolist(),
    )


def test_a_bin_scores_as_the_same_faces_in_folders(aligned, pairs, tmp_path):
    data = patchface.prepare(
        aligned, tmp_path / "set", aligned=True, template="arcface-112", hold_out=0
    )
    settings = Settings(width=0.1, size=32, batch=4, iterations=2)
    model = patchface.run(
        "mfm-facenet", data=data.root, out=tmp_path / "run", settings=settings, engine="torch"
    ).model
    images = [(aligned / name).read_bytes() for *names, _ in pairs for name in names]
    (tmp_path / "x.bin").write_bytes(pickle.dumps((images, [same for *_, same in pairs])))
    (aligned / "pairs.csv").write_text("".join(f"{a},{b},{same:d}\n" for a, b, same in pairs))
    packed = patchface.evaluate_pairs(model.folder, tmp_path / "x.bin")
    loose = patchface.evaluate_pairs(model.folder, aligned / "pairs.csv", aligned=True)
    assert np.ptp(packed.outcome.scores) > 0.1
    assert (packed.outcome.scores == loose.outcome.scores).all()
    assert packed.outcome.fold_accuracies == loose.outcome.fold_accuracies


def test_a_model_of_another_template_is_told_of_the_warp(model, aligned, pairs, tmp_path):
    images = [(aligned / name).read_bytes() for *names, _ in pairs for name in names]
    (tmp_path / "x.bin").write_bytes(pickle.dumps((images, [same for *_, same in pairs])))
    printed = cli("eval", "pairs", model.folder, tmp_path / "x.bin", "--out", tmp_path).stdout
    assert "40 pairs in 10 folds" in printed and "were warped to seeta-256" in printed


class MakesFolder:
    def __reduce__(self):
        return os.mkdir, ("made",)


@pytest.mark.parametrize(
    "content",
    [
        pickle.dumps(([MakesFolder()] * 20, [True] * 10)),
        pickle.dumps(([b"x"] * 20, [True] * 10, {})[::-1]),
        pickle.dumps((np.array([b"x"] * 20, object), [True] * 10)),
        pickle.dumps(([b"x"] * 20, [{1}] * 10)),
        pickle.dumps((["x"] * 20, [True] * 10)),
        pickle.dumps(([b"x"] * 19, [True] * 10)),
        pickle.dumps(([b"x"] * 20, [True] * 10))[:-9],
        b"\x80\x02]r\xff\xff\xff\x7f.",
        b"c__builtin__\nbytes\n(I999999999999\ntR.",
    ],
    ids=range(9),
)
def test_a_bin_of_anything_else_is_refused(content, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "x.bin").write_bytes(content)
    with pytest.raises(InputError, match=r"x\.bin"):
        read_bin(tmp_path / "x.bin")
    assert not (tmp_path / "made").exists()
