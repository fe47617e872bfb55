"""`patchface train`: run a solver on either engine, and continue it if it was stopped."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeAlias

from patchface.engines.job import STARTED, TOTAL, Curves, Job, check_loss
from patchface.files import StrPath
from patchface.files.errors import DivergedError, InputError
from patchface.files.writing import exclusive, write_file
from patchface.nets import snapshots
from patchface.nets.image_list import check_labels
from patchface.nets.solver import Solver, read_solver
from patchface.nets.weights import read_weights
from patchface.progress import progress
from patchface.workflows.continuing import starting_point

log = logging.getLogger(__name__)

Engine: TypeAlias = Callable[[Job, Callable[[str], None]], None]

_LEARNING = ("Convolution", "InnerProduct", "BatchNorm", "Scale", "Bias", "PReLU", "Embed")


def train(
    solver: StrPath,
    *,
    engine: str | None = None,
    precision: str = "fp32",
    gpus: Sequence[int] = (),
    weights: Sequence[StrPath] = (),
    snapshot: StrPath | None = None,
    restart: bool = False,
    threads: int | None = None,
) -> Path:
    """Train to the solver's last iteration, and return the .caffemodel of that iteration.

    Earlier snapshots of the same run are continued; `restart` deletes them instead.
    """
    from patchface.engines.caffe.training import train as run_engine

    if snapshot and (weights or restart):
        raise InputError(
            "--snapshot continues a run, so it goes with neither --weights nor --restart."
        )
    definition = read_solver(Path(solver), strict=False)
    for layers in (definition.train_layers, *definition.test_layers):
        check_labels(layers)
    job = Job(
        definition,
        tuple(map(Path, weights)),
        Path(snapshot) if snapshot else None,
        gpus=tuple(gpus),
        precision=precision,
        threads=threads,
    )
    last = definition.settings.max_iter
    with exclusive(Path(f"{definition.prefix}.lock")):
        job = starting_point(job, restart=restart)
        if job.snapshot and job.iteration >= last:
            log.info("%s has finished, at iteration %d.", solver, job.iteration)
            return snapshots.weights_path(job.snapshot)
        _announce(job)
        _watch(job, run_engine)
    return snapshots.weights_path(snapshots.state_path(definition.prefix, last))


def _announce(job: Job) -> None:
    solver = job.solver
    steps = f"{solver.settings.max_iter:,} steps"
    if batch := solver.batch * max(len(job.gpus), 1):
        steps += f" of {batch} images"
    log.info("Training %s: %s. The log is %s.log", solver.path, steps, solver.prefix)
    if job.snapshot:
        log.info("Continuing from %s", job.snapshot)
    elif job.weights:
        _list_transfer(solver, job.weights)


def _list_transfer(solver: Solver, files: Sequence[Path]) -> None:
    """Say which layers start from given weights, since a misspelt name starts afresh unseen."""
    stored = [name for file in files for name in read_weights(file)]
    names = {layer.name for layer in solver.train_layers}
    loaded = [name for name in stored if name in names]
    if not loaded:
        raise InputError(f"No layer of the net has weights in {', '.join(map(str, files))}.")
    fresh = [x.name for x in solver.train_layers if x.name not in stored and x.type in _LEARNING]
    unused = [name for name in stored if name not in names]
    log.info("Loading %d layers from %s", len(loaded), ", ".join(map(str, files)))
    for title, layers in (("Starting afresh", fresh), ("Not in the net", unused)):
        if layers:
            log.info("  %s: %s", title, ", ".join(layers))


def _watch(job: Job, run_engine: Engine) -> None:
    """Keep the log, show progress, stop a diverged run, and plot the loss however it ends."""
    solver, curves = job.solver, Curves()
    path = Path(f"{solver.prefix}.log")
    try:
        with (
            path.open("a", encoding="utf-8", buffering=1) as file,
            progress("Training", solver.settings.max_iter, job.iteration) as bar,
        ):

            def report(line: str) -> None:
                print(line, file=file)
                if line.endswith(STARTED):
                    bar.restart_clock()
                name, value = curves.read(line) or ("", 0.0)
                if name.startswith("train") and "loss" in name:
                    check_loss(value, curves.iteration)
                if name == TOTAL:
                    bar.update(curves.iteration + 1, f"loss {value:.3g}")

            run_engine(job, report)
            bar.update(solver.settings.max_iter)
    except DivergedError as error:
        good = snapshots.last_good_iteration(solver.prefix)
        kept = (
            f" The last good snapshot is {snapshots.state_path(solver.prefix, good)}."
            if good
            else ""
        )
        raise DivergedError(f"{error}{kept}") from None
    finally:
        _plot(path)


def _plot(path: Path) -> None:
    from patchface.eval.plots import training_plot

    curves = Curves()
    with path.open(encoding="utf-8", errors="replace") as file:
        for line in file:
            curves.read(line)
    parts = [name for name in curves.values if name.startswith("train:")]
    if len(parts) == 1 and "accuracy" not in parts[0]:  # the only loss is the total
        del curves.values[parts[0]]
    if curves.values:
        write_file(path.with_suffix(".png"), training_plot(curves.values))
