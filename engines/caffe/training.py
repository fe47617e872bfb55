"""Running the real `caffe train`."""

import codecs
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
from patchface.nets.prototxt import quoted

log = logging.getLogger(__name__)


def train(job: Job, report: Callable[[str], None]) -> None:
    """Train, and pass each line of the log to `report`. If that raises, Caffe ends at once."""
    if job.precision not in ("fp32", "auto") or job.compile:
        raise InputError("Caffe trains in fp32, uncompiled. For more, use --engine torch.")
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
    """The user's solver or, where Caffe needs something changed, a copy."""
    solver = job.solver
    text = read_text(solver.path)
    # Caffe chokes on the byte-order mark that Windows editors write.
    nets = (solver.settings.net, solver.settings.train_net, *solver.settings.test_net)
    for index, net in enumerate(filter(None, nets)):
        if Path(net).read_bytes().startswith(codecs.BOM_UTF8):
            write_file(copy := Path(f"{solver.prefix}.net{index}.prototxt"), read_text(Path(net)))
            text = text.replace(quoted(net), quoted(copy))
    if job.iteration and (seed := solver.settings.random_seed) >= 0:
        # Caffe starts its list again after a snapshot, and one seed would repeat the same batches.
        text = re.sub(r"\brandom_seed\s*:\s*\d+", f"random_seed: {seed + job.iteration}", text)
    if not solver.settings.HasField("snapshot_prefix"):  # whose default differs between releases
        text += f"\nsnapshot_prefix: {quoted(solver.prefix)}\n"
    if text.encode() == solver.path.read_bytes():
        return solver.path
    write_file(path := Path(f"{solver.prefix}.as-run.prototxt"), text)
    return path
