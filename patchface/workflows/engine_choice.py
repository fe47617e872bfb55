"""Which engine trains, and starting one PyTorch process for each of several GPUs."""

import logging
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import TypeAlias

from patchface.engines.caffe.build import is_available
from patchface.engines.job import Job, team_position
from patchface.engines.stopping import stop_requests
from patchface.engines.torch import require_torch
from patchface.files.errors import InputError
from patchface.gen.recipes import Recipe
from patchface.gen.settings import Settings

log = logging.getLogger(__name__)

Engine: TypeAlias = Callable[[Job, Callable[[str], None]], None]


def choose_engine(name: str | None) -> str:
    """The named engine; else Caffe, unless it cannot be had or torchrun started this process."""
    if name is None and team_position()[1] == 1 and is_available():
        return "caffe"
    if name is None and team_position()[1] == 1:
        _say_once("Stock Caffe cannot be installed on this system, so PyTorch trains.")
    name = (name or "torch").lower()
    if name not in ("caffe", "torch"):
        raise InputError(f"The engine that trains is caffe or torch, not {name!r}.")
    if name == "torch":
        require_torch()
    elif team_position()[1] > 1:
        raise InputError("torchrun goes with --engine torch.")
    return name


def settings_for(engine: str | None, gpus: Sequence[int], settings: Settings) -> Settings:
    """On several GPUs, Caffe gives each a whole batch, and aborts on a Python layer."""
    if choose_engine(engine) != "caffe" or len(gpus) < 2:
        return settings
    if (batch := settings.batch or Recipe.batch) % len(gpus):
        raise InputError(f"{len(gpus)} GPUs cannot share a batch of {batch}. Change --batch.")
    return replace(settings, batch=batch // len(gpus), stock_layers=True)


def load_engine(name: str) -> Engine:
    if name == "caffe":
        from patchface.engines.caffe.training import train
    else:
        from patchface.engines.torch.training import train
    return train


def suggest_torch() -> None:
    _say_once("Caffe is slow on a CPU. ENGINE=torch, or --engine torch, continues this run faster.")


@cache
def _say_once(message: str) -> None:
    log.info("%s", message)


def train_under_torchrun(job: Job, *, restart: bool) -> None:
    """Run `patchface train` again, once for each GPU of this machine."""
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    command += [f"--nproc-per-node={len(job.gpus)}", "-m", "patchface", "train", "--engine=torch"]
    options = {
        "solver": job.solver.path,
        "precision": job.precision,
        "gpu": ",".join(map(str, job.gpus)),
        "weights": ",".join(map(str, job.weights)),
        "snapshot": job.snapshot,
        "threads": job.threads,
    }
    command += [f"--{name}={value}" for name, value in options.items() if value]
    command += ["--restart"] * restart + ["--compile"] * job.compile
    with (
        subprocess.Popen(command, stdout=subprocess.DEVNULL, process_group=0) as process,
        stop_requests(lambda: process.send_signal(signal.SIGTERM)) as stopping,
    ):
        process.wait()
    if stopping.is_set():
        raise KeyboardInterrupt
    if process.returncode:
        raise InputError("Training on several GPUs failed. The first message above says why.")
