"""A gallery of made-up embeddings: its thresholds, its file, and its model."""

import logging
import shutil
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from embeddings import SIZE, good, poor

import patchface
from patchface import InputError, Runtime

from support import cli


def filled(path, model, faces, **options):
    gallery = patchface.open_gallery(path, model, **options)
    gallery.add([f"p{x}" for x in faces.groups], faces.features)
    return gallery


def named(gallery, features):
    return np.mean([bool(match) for match in gallery.search(features)])


@pytest.mark.parametrize("kind", ["cosine", "euclidean", "joint-bayesian", "cascade"])
def test_members_are_named_and_strangers_at_about_the_rate(made_up, kind, tmp_path):
    faces, strangers = good(5, 600, 2, noise=0.7), good(6, 1500, 1, noise=0.75).features
    gallery, thresholds = patchface.open_gallery(tmp_path / "g", made_up(kind), strangers=0.03), []
    for people in (slice(0, 30), slice(30, 600)):
        gallery.add([f"p{x}" for x in faces.groups[::2][people]], faces.features[::2][people])
        assert 0.003 < named(gallery, strangers) < 0.05
        thresholds.append(gallery.threshold)
    assert thresholds[0] < thresholds[1]
    matches = gallery.search(faces.features[1::2])
    assert np.mean([x.person == f"p{n}" for n, x in enumerate(matches)]) > 0.9
    verdict = gallery.model.compare(*faces.features[:2])
    if kind != "cascade":
        assert matches[0].score == pytest.approx(verdict.score, rel=1e-5)


def test_a_gallery_of_people_who_are_alike_gets_a_higher_threshold(made_up, tmp_path):
    kin = 0.4 * np.random.default_rng(9).normal(size=SIZE)
    members, strangers = good(5, 300, 1), good(6, 2000, 1).features + kin
    plain = filled(tmp_path / "a", made_up(), members)
    members.features[:] += kin
    gallery = filled(tmp_path / "b", made_up(), members)
    assert np.mean([x.score >= plain.threshold for x in gallery.search(strangers)]) > 0.1
    assert named(gallery, strangers) < 0.02


def test_poor_faces_are_not_enrolled_and_poor_strangers_not_named(made_up, tmp_path):
    gallery, spoilt = filled(tmp_path / "g", made_up(), good(5, 50, 1)), poor(7).features
    assert not gallery.add("blurred", poor(8, 5, (0.7, 0.9)).features).any()
    assert "blurred" not in patchface.list_people(gallery)
    gallery.add([f"q{n}" for n in range(300)], poor(8, 30, (0.3, 0.45)).features)
    assert np.mean([x.score >= x.threshold for x in gallery.search(spoilt)]) > 0.1
    assert named(gallery, spoilt) < 0.02


def test_a_rate_past_the_calibrations_is_said_or_refused(made_up, tmp_path, caplog):
    faces = good(5, 20, 1)
    with caplog.at_level(logging.WARNING):
        filled(tmp_path / "g", made_up(), faces).search(faces.features)
        assert not caplog.text
        patchface.open_gallery(tmp_path / "g", strangers=1e-5).search(faces.features)
    assert "extrapolated" in caplog.text
    with pytest.raises(InputError, match="no genuine pair"):
        patchface.open_gallery(tmp_path / "g", strangers=1e-14).search(faces.features)
    with pytest.raises(InputError, match="is a fraction"):
        patchface.open_gallery(tmp_path / "g", strangers=1)


def test_removal_erases_every_byte_and_an_open_gallery_forgets_at_once(made_up, tmp_path):
    faces, path = good(5, 1500, 1), tmp_path / "g"
    names = [f"{np.random.default_rng(n).integers(10**9):09} Zoë" for n in range(1500)]
    gallery = patchface.open_gallery(path, made_up())
    gallery.add(names, faces.features)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert named(gallery, faces.features[::3]) > 0.99

    def traces():
        content, rows = path.read_bytes(), faces.features[::3].astype("<f4")
        parts = [*(x.encode() for x in names[::3]), *(x[:4].tobytes() for x in rows)]
        return sum(part in content for part in parts)

    assert traces() > 990
    said = cli("gallery", "remove", path, names[0], names[3][:-1], status=2).stderr
    assert f"It has {names[3]!r}" in said and names[0] in patchface.list_people(path)
    typed = [name.replace("ë", "e\u0308") for name in names[::3]]
    assert "500 faces erased" in cli("gallery", "remove", path, *typed).stdout
    assert traces() == 0 and list(tmp_path.iterdir()) == [path]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert not {x.person for x in gallery.search(faces.features[::3])} & set(names[::3])
    listing = cli("gallery", "list", path).stdout
    assert names[1] in listing and names[0] not in listing and "1,000 people" in listing
    patchface.remove_people(path, patchface.list_people(path))
    assert named(gallery, faces.features[:3]) == 0


KILLED_WRITER = """
import os, signal, sqlite3, sys
database = sqlite3.connect(sys.argv[1])
database.execute("PRAGMA cache_size = 1")
database.execute("DELETE FROM faces")
database.executemany("INSERT INTO faces VALUES (NULL, 'x', NULL, ?)", [(bytes(9999),)] * 99)
os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_write_that_was_killed_is_taken_back_and_an_open_one_hinders_no_search(made_up, tmp_path):
    faces, path = good(5, 40, 1), tmp_path / "g"
    gallery = filled(path, made_up(), faces)
    before = path.read_bytes()
    subprocess.run([sys.executable, "-c", KILLED_WRITER, path])
    assert path.read_bytes() != before
    assert stat.S_IMODE((tmp_path / "g-journal").stat().st_mode) == 0o600
    with closing(sqlite3.connect(path)) as writer:
        assert len(patchface.list_people(path)) == 40
        writer.execute("DELETE FROM faces")
        assert named(gallery, faces.features) == 1


def test_it_refuses_another_model_or_precision(made_up, nets, tmp_path):
    filled(tmp_path / "g", made_up(), faces := good(5, 9, 1))
    with pytest.raises(InputError, match="another net"):
        patchface.open_gallery(tmp_path / "g", made_up("cascade"))
    with pytest.raises(InputError, match=r"made in fp32.*would run in bf16"):
        patchface.open_gallery(tmp_path / "g", runtime=Runtime(precision="bf16"))
    with pytest.raises(InputError, match="has no threshold"):
        patchface.open_gallery(tmp_path / "g", nets[0])
    recalibrated = patchface.open_gallery(tmp_path / "g", made_up("euclidean"))
    assert named(recalibrated, faces.features) == 1


def test_it_finds_its_model_after_a_copy_or_a_move(made_up, tmp_path):
    model = shutil.copytree(made_up(), tmp_path / "a/model")
    filled(tmp_path / "a/g", model, good(5, 9, 1))
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    assert patchface.open_gallery(tmp_path / "b/g").model.folder == tmp_path / "b/model"
    alone = shutil.copy(tmp_path / "a/g", tmp_path)
    assert patchface.open_gallery(alone).model.folder == model
    shutil.rmtree(model)
    with pytest.raises(InputError, match="not there now"):
        patchface.open_gallery(alone)
    assert patchface.remove_people(alone, "p0") == 1


def test_another_file_is_refused_and_left_alone(made_up, tmp_path):
    (tmp_path / "notes").write_text("Not a database at all. " * 20)
    with closing(sqlite3.connect(tmp_path / "other")) as database:
        database.execute("CREATE TABLE faces (x)")
    for name, cause in (("notes", "cannot be used"), ("other", "is not a gallery"), ("", "folder")):
        before = name and (tmp_path / name).read_bytes()
        with pytest.raises(InputError, match=cause):
            filled(tmp_path / name, made_up(), good(5, 2))
        assert before == (name and (tmp_path / name).read_bytes())
    for arguments in (["gallery", "list", "x"], ["identify", "x", "notes", "--out", "f.csv"]):
        assert "x does not exist" in cli(*arguments, cwd=tmp_path, status=2).stderr
    assert not (tmp_path / "x").exists()


@pytest.mark.parametrize(
    ("people", "change", "cause"),
    [
        ("a", lambda x: x * np.nan, "NaN"),
        ("a", lambda x: x[:, 1:], "shape"),
        (["a"], lambda x: x, "1 names for 3"),
        (["a", " ", "c"], lambda x: x, "not a name"),
    ],
)
def test_bad_rows_add_nothing(made_up, tmp_path, people, change, cause):
    with pytest.raises(InputError, match=cause):
        patchface.open_gallery(tmp_path / "g", made_up()).add(people, change(good(5, 1).features))
    assert not (tmp_path / "g").exists()
