"""Running the real `caffe train`."""

import logging
import re
import shlex
import signal
import subprocess
from collections import deque
from collections.abc import Callable
from pathlib import Path

from patchface.engines.caffe.build import failure, find_caffe
from patchface.engines.job import Job
from patchface.engines.stopping import stop_requests
from patchface.files.errors import InputError
from patchface.files.text import read_text
from patchface.files.writing import write_file

log = logging.getLogger(__name__)


def train(job: Job, report: Callable[[str], None]) -> None:
    """Train, and pass each line of the log to `report`. If that raises, Caffe ends at once."""
    if job.precision != "fp32":
        raise InputError(f"Caffe trains in fp32 only. For {job.precision}, use --engine torch.")
    if len(job.gpus) > 1 and any(layer.type == "Python" for layer in job.solver.train_layers):
        raise InputError(
            "Caffe cannot run a Python layer on several GPUs. Generate the net with --stock-layers."
        )
    caffe = find_caffe()
    command = [str(caffe.program), "train", "--solver", str(_solver_file(job))]
    if job.snapshot:
        command += ["--snapshot", str(job.snapshot)]
    elif job.weights:
        command += ["--weights", ",".join(map(str, job.weights))]
    if job.gpus:
        command += ["--gpu", ",".join(map(str, job.gpus))]
    report(f"$ {shlex.join(command)}")

    tail: deque[str] = deque(maxlen=200)
    # In a process group of its own, Caffe hears of Ctrl-C once, from us, and snapshots.
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        env=caffe.environment(job.threads),
        process_group=0,
    ) as process:

        def stop() -> None:
            log.info("Caffe will snapshot and stop after this step. Ctrl-C again stops it now.")
            process.send_signal(signal.SIGINT)

        try:
            with stop_requests(stop) as stopping:
                for line in process.stdout or ():
                    tail.append(line)
                    report(line.rstrip("\n"))
                process.wait()
        finally:
            process.kill()
    if stopping.is_set():
        raise KeyboardInterrupt
    if process.returncode:
        raise InputError(failure("".join(tail), process.returncode))


def _solver_file(job: Job) -> Path:
    """The user's solver or, for a continued run, a copy with another seed.

    Caffe starts its list again after a snapshot, and with one seed would repeat the same batches.
    """
    seed = job.solver.settings.random_seed
    if not job.iteration or seed < 0:
        return job.solver.path
    path = Path(f"{job.solver.prefix}.continued.prototxt")
    text = read_text(job.solver.path)
    write_file(
        path, re.sub(r"\brandom_seed\s*:\s*\d+", f"random_seed: {seed + job.iteration}", text)
    )
    return path
