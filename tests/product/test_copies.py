"""A folder that is copied or moved works from its own files, and leaves the original alone."""

import os
import shutil
import subprocess

import pytest
from layer_cases import fc, image_data, training_net

import patchface
from patchface import InputError, Settings

from support import ROOT, cli, contents, draw_photos, noise_list, set_fields, write_solver

pytestmark = pytest.mark.usefixtures("plain_reports")

SMALL = ("--width", 0.1, "--size", 32, "--batch", 4, "--iterations", 4)
RUN = ("run", "mfm-facenet", "--data", "photos", "--landmarks", "landmarks.txt", *SMALL)


@pytest.fixture
def project(engine, tmp_path):
    draw_photos(folder := tmp_path / "project", people=8, each=2)
    cli(*RUN, "--engine", engine, "--out", "runs/a", cwd=folder)
    return folder


def test_restarting_a_copy_leaves_the_original_alone(engine, project):
    original = contents(project / "runs/a")
    copy = shutil.copytree(project / "runs/a", project / "runs/b")
    (project / "runs/a/data").rename(project / "away")
    solver = set_fields(copy / "solvers/solver.prototxt", max_iter=3)
    trained = cli("train", "--solver", solver, "--engine", engine, "--restart").stdout.strip()
    (project / "away").rename(project / "runs/a/data")
    assert contents(project / "runs/a") == original
    assert trained == f"{copy}/solvers/snapshots/softmax_iter_3.caffemodel"
    assert not (copy / "solvers/snapshots/softmax_iter_4.caffemodel").exists()


def test_a_copied_or_moved_run_continues_from_its_own_weights(engine, project):
    original, results = project / "runs/a", []
    for name in ("b", "c"):
        shutil.copytree(original, project / "runs" / name)
    for name in ("b", "c"):
        solver = set_fields(project / "runs" / name / "solvers/solver.prototxt", max_iter=6)
        solver.write_text(f"# My second try, which is longer than the first\n{solver.read_text()}")
        printed = cli(*RUN, "--engine", engine, "--out", f"runs/{name}", cwd=project).stderr
        assert f"Continuing from {project}/runs/{name}/solvers/snapshots/softmax_iter_4" in printed
        results.append((project / "runs" / name / "model/weights.caffemodel").read_bytes())
        shutil.rmtree(original, ignore_errors=True)
    assert results[0] == results[1]


def test_a_renamed_or_copied_project_goes_on(engine, project, tmp_path):
    model = contents(project / "runs/a/model")
    renamed = project.rename(tmp_path / "renamed")
    copied = shutil.copytree(renamed, tmp_path / "copied", copy_function=shutil.copy)
    for folder in (renamed, copied):
        assert "Training" not in cli(*RUN, "--engine", engine, "--out", "runs/a", cwd=folder).stderr
        assert contents(folder / "runs/a/model") == model
    before = contents(renamed)
    cli(*RUN, "--engine", engine, "--out", "runs/a", "--restart", "--seed", 2, cwd=copied)
    assert contents(renamed) == before and contents(copied / "runs/a/model") != model


def test_a_run_follows_an_aligned_set_that_has_moved(faces, tmp_path):
    settings = Settings(width=0.1, size=48, batch=4, iterations=2, recipe="modern")
    options = {"out": tmp_path / "run", "settings": settings, "engine": "torch"}
    patchface.run("resnet18", data=shutil.copytree(faces.root, tmp_path / "a"), **options)
    set_fields(tmp_path / "run/solvers/solver.prototxt", max_iter=3)
    patchface.run("resnet18", data=(tmp_path / "a").rename(tmp_path / "b"), **options)
    assert (tmp_path / "run/solvers/snapshots/cosface_iter_3.caffemodel").exists()


@pytest.mark.parametrize("relative", [False, True])
def test_a_copy_of_generated_files_is_trained_on_its_own(relative, faces, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = Settings(width=0.1, size=48, batch=4, iterations=1)
    patchface.generate("resnet18", "a", data=faces.root, settings=settings, relative=relative)
    original = contents(tmp_path / "a")
    shutil.copytree("a", "b/a")
    assert patchface.train("b/a/solver.prototxt", engine="torch").samefile(
        "b/a/snapshots/softmax_iter_1.caffemodel"
    )
    assert contents(tmp_path / "a") == original
    patchface.generate("resnet18", "b/a", data=faces.root, settings=settings)
    assert not any(tmp_path.glob("b/a/*.edited-*"))


def test_caffe_by_hand_does_not_save_a_copy_over_the_original(caffe, faces, tmp_path):
    if "launchers" not in caffe.program.parts:
        pytest.skip("only the Caffe that patchface installs checks this")
    settings = Settings(width=0.1, size=48, batch=4, iterations=1, stock_layers=True)
    patchface.generate("resnet18", tmp_path / "a", data=faces.root, settings=settings)
    solver = shutil.copytree(tmp_path / "a", tmp_path / "b") / "solver.prototxt"
    typed = [caffe.program, "train", f"--solver={solver}"]
    refusal = subprocess.run(typed, capture_output=True, text=True)
    assert (refusal.returncode, "is a copy" in refusal.stderr) == (2, True)
    patchface.train(solver, engine="caffe").unlink()
    subprocess.run(typed, capture_output=True, check=True)
    assert [x.parts[-3] for x in tmp_path.glob("*/snapshots/*.caffemodel")] == ["b"]


@pytest.mark.parametrize("has_record", [False, True])
def test_a_copy_of_a_users_own_solver_leaves_the_originals_snapshots(has_record, tmp_path):
    net = training_net(image_data(noise_list(tmp_path / "images", 4, 9, 7)), fc(4))
    patchface.train(solver := write_solver(tmp_path / "a", net), engine="torch")
    if not has_record:
        (tmp_path / "a/run.run.json").unlink()
    original = contents(tmp_path / "a")
    copy = set_fields(shutil.copytree(tmp_path / "a", tmp_path / "b") / solver.name, max_iter=5)
    for restart in (False, True):
        with pytest.raises(InputError, match="names the snapshots of"):
            patchface.train(copy, engine="torch", restart=restart)
    assert contents(tmp_path / "a") == original
    assert patchface.train(solver, engine="torch", restart=True).exists()


def test_a_copy_does_not_take_another_set_of_the_same_name(photos, faces, tmp_path):
    settings = Settings(width=0.1, size=48, batch=4, iterations=1)
    data = shutil.copytree(faces.root, tmp_path / "a/data")
    patchface.generate("resnet18", tmp_path / "a/net", data=data, settings=settings)
    patchface.prepare(photos[0], tmp_path / "b/data", landmarks=photos[1], hold_out=4)
    copy = shutil.copytree(tmp_path / "a/net", tmp_path / "b/net")
    assert patchface.train(copy / "solver.prototxt", engine="torch").is_relative_to(copy)
    assert f"{data}/train.txt" in (copy / "train_val.prototxt").read_text()


def test_a_copy_that_lacks_its_weights_does_not_take_the_originals(faces, tmp_path):
    settings = Settings(width=0.1, size=48, batch=4, iterations=2)
    patchface.generate("resnet18", tmp_path / "a", data=faces.root, settings=settings)
    patchface.train(tmp_path / "a/solver.prototxt", engine="torch")
    copy = shutil.copytree(tmp_path / "a", tmp_path / "b")
    (copy / "snapshots/softmax_iter_2.caffemodel").unlink()
    printed = cli("train", "--solver", copy / "solver.prototxt", "--engine", "torch").stderr
    assert f"Continuing from {copy}/snapshots/softmax_iter_1.solverstate" in printed


def test_make_builds_a_copied_environment_again(tmp_path):
    project = tmp_path / "a"
    (project / ".venv").mkdir(parents=True)
    for name in ("Makefile", "pyproject.toml", "constraints.txt", ".python-version"):
        shutil.copy2(ROOT / name, project)
    subprocess.run("pwd -P | cksum > .base", shell=True, check=True, cwd=project / ".venv")
    folders = project, shutil.copytree(project, tmp_path / "b")
    options = {"text": True, "env": {"PATH": os.environ["PATH"]}}
    plans = [subprocess.check_output(["make", "-n", "prepare"], cwd=x, **options) for x in folders]
    assert ["rm -rf .venv" in plan for plan in plans] == [False, True]
