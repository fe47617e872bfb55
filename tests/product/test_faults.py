"""Killed commands, full disks, and commands that meet. test_continuing.py has more on training."""

import json
import os
import resource
import shutil
import subprocess
import time

import numpy as np
import pytest

import patchface
from patchface import InputError
from patchface.files.writing import exclusive

from support import cli, command

COMMANDS = {
    "prepare": "prepare photos --landmarks landmarks.txt --out {out}",
    "calibrate": "calibrate run/model --data lfw/photos --landmarks lfw/landmarks.txt --out {out}",
    "eval": "eval lfw run/model --images lfw --landmarks lfw/landmarks.txt --out {out}",
}
VOUCHERS = {"prepare": "aligned-set.json", "calibrate": "model.json", "eval": "report.json"}


def contents(folder):
    files = (x for x in folder.rglob("*") if x.is_file() and not x.name.startswith("."))
    return {x.relative_to(folder): x.read_bytes() for x in files}


def claims_to_be_whole(name, out):
    voucher = out / VOUCHERS[name]
    return voucher.exists() and json.loads(voucher.read_text()).get("complete", True)


def invocation(name, world, folder):
    """The arguments, and options for the process, that write folder/out with a cache beside it."""
    environment = os.environ | {"PATCHFACE_CACHE": str(folder / "cache")}
    return COMMANDS[name].format(out=folder / "out").split(), {"cwd": world, "env": environment}


@pytest.fixture(scope="module", params=COMMANDS)
def unbroken(request, world, tmp_path_factory):
    """A command's name, what it writes, and how long it takes."""
    folder, began = tmp_path_factory.mktemp("unbroken"), time.monotonic()
    arguments, options = invocation(request.param, world, folder)
    cli(*arguments, **options)
    return request.param, contents(folder / "out"), time.monotonic() - began


def test_a_killed_command_leaves_nothing_half_written_and_then_finishes(unbroken, world, tmp_path):
    name, expected, seconds = unbroken
    arguments, options = invocation(name, world, tmp_path)
    for share in np.random.default_rng(0).uniform(0.4, 1, 4):
        with subprocess.Popen(command(*arguments), stderr=subprocess.DEVNULL, **options) as process:
            time.sleep(share * seconds)
            process.kill()
        if claims_to_be_whole(name, tmp_path / "out"):
            assert contents(tmp_path / "out") == expected
            shutil.rmtree(tmp_path / "out")
    cli(*arguments, **options)
    assert contents(tmp_path / "out") == expected


def file_size_limit(size):
    """Past it a write fails, as on a full disk."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def test_a_full_disk_is_one_message_and_the_command_then_finishes(unbroken, world, tmp_path):
    name, expected, _ = unbroken
    arguments, options = invocation(name, world, tmp_path)
    for size in (100, 20_000):
        cli(*arguments, **options, status=2, preexec_fn=file_size_limit(size))
        assert not claims_to_be_whole(name, tmp_path / "out")
    cli(*arguments, **options)
    assert contents(tmp_path / "out") == expected


def test_training_goes_on_after_a_full_disk(engine, world, tmp_path):
    settings = patchface.Settings(width=0.5, size=32, batch=4, iterations=2)
    patchface.generate("mfm-facenet", tmp_path, data=world / "run/data", settings=settings)
    arguments = ("train", "--solver", tmp_path / "solver.prototxt", "--engine", engine)
    cli(*arguments, status=2, preexec_fn=file_size_limit(150_000))
    assert cli(*arguments).stdout.strip().endswith("softmax_iter_2.caffemodel")


def test_two_at_once_leave_one_whole_result(unbroken, world, tmp_path):
    name, expected, _ = unbroken
    arguments, options = invocation(name, world, tmp_path)
    both = [subprocess.Popen(command(*arguments), stderr=subprocess.PIPE, **options) for _ in "ab"]
    assert not any(b"Traceback" in process.communicate()[1] for process in both)
    assert sorted(process.returncode for process in both) in ([0, 0], [0, 2])
    assert contents(tmp_path / "out") == expected


def test_a_run_in_progress_is_not_entered(world):
    with exclusive(world / "run/.lock"), pytest.raises(InputError, match="Another patchface"):
        patchface.run("mfm-facenet", data=world / "photos", out=world / "run", engine="torch")


@pytest.mark.parametrize("name", ["scores.csv", "report.html", "report.json", "roc.png"])
def test_a_report_replaces_only_a_report(name, world, tmp_path):
    options = {"images": world / "lfw", "landmarks": world / "lfw/landmarks.txt", "out": tmp_path}
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="would replace"):
        patchface.evaluate_lfw(world / "run/model", **options)
    assert contents(tmp_path) == {tmp_path.joinpath(name).relative_to(tmp_path): b"mine"}


def test_gen_sets_an_edited_file_aside(tmp_path):
    patchface.generate("alexnet", tmp_path)
    edited = (tmp_path / "solver.prototxt").read_text().replace("base_lr: 0.01", "base_lr: 0.02")
    (tmp_path / "solver.prototxt").write_text(edited)
    patchface.generate("alexnet", tmp_path, settings=patchface.Settings(width=0.5))
    assert [path.read_text() for path in tmp_path.glob("*.edited-*")] == [edited]
