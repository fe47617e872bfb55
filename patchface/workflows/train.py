"""`patchface train`: run a solver on either engine, and continue it if it was stopped."""

import logging
import math
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from patchface.engines.job import STARTED, TOTAL, Curves, Job, check_loss, team_position
from patchface.files import StrPath
from patchface.files.errors import DivergedError, InputError
from patchface.files.writing import exclusive, write_file
from patchface.nets import snapshots
from patchface.nets.graph import foreign_code
from patchface.nets.image_list import check_labels
from patchface.nets.schema import choice
from patchface.nets.solver import Solver, read_solver
from patchface.nets.weights import all_finite, read_weights
from patchface.progress import progress
from patchface.workflows.continuing import starting_point
from patchface.workflows.engine_choice import (
    choose_engine,
    load_engine,
    suggest_torch,
    train_under_torchrun,
)

log = logging.getLogger(__name__)

_LONG_SECONDS = 1800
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
    compile: bool = False,
) -> Path | None:
    """Train to the solver's last iteration, and return the .caffemodel of that iteration.

    Earlier snapshots of the same run are continued; `restart` deletes them instead. None is
    returned if the solver saves no last snapshot, and by all but the first process of torchrun.
    """
    named, engine = engine, choose_engine(engine)
    if snapshot and (weights or restart):
        raise InputError("--snapshot continues a run, so it takes neither --weights nor --restart.")
    # Caffe judges its own files, which may have the layers and fields of a fork.
    definition = read_solver(Path(solver), strict=engine != "caffe")
    layers = chain(definition.train_layers, *definition.test_layers)
    if not named and (code := next(filter(None, map(foreign_code, layers)), None)):
        raise InputError(
            f"The net of {solver} would run the Python code {code}, which is not patchface's. If "
            "you trust it, ask for Caffe by name: --engine caffe."
        )
    if choice(definition.settings, "snapshot_format") == "HDF5":
        raise InputError(f"{solver}: snapshot_format HDF5 is not implemented. Remove that line.")
    start = Path(snapshot) if snapshot else None
    job = Job(
        definition, tuple(map(Path, weights)), start, 0, tuple(gpus), precision, threads, compile
    )
    rank, processes = team_position()
    if rank:
        load_engine(engine)(job, lambda _: None)
        return None
    if engine == "torch" and len(gpus) > 1 and processes == 1:
        train_under_torchrun(job, restart=restart)
    else:
        job = _lead(job, engine, restart=restart)
    last = max(definition.settings.max_iter, job.iteration)
    state = job.snapshot if job.iteration == last else None
    final = snapshots.weights_path(state or snapshots.state_path(definition.prefix, last))
    return final if final.exists() else None


def _lead(job: Job, engine: str, *, restart: bool) -> Job:
    """What only one process of a run does: check, find the snapshot, and keep the log."""
    solver = job.solver
    for layers in (solver.train_layers, *solver.test_layers):
        check_labels(layers)
    with exclusive(Path(f"{solver.prefix}.lock")):
        job = starting_point(job, restart=restart)
        # Under torchrun the others are waiting, and learn from the engine that nothing is left.
        if job.snapshot and job.iteration >= solver.settings.max_iter and team_position()[1] == 1:
            log.info("%s has finished, at iteration %d.", solver.path, job.iteration)
        else:
            _announce(job, engine)
            _watch(job, engine)
    return job


def _announce(job: Job, engine: str) -> None:
    solver = job.solver
    steps = f"{solver.settings.max_iter:,} steps"
    # Caffe gives each GPU a whole batch. PyTorch shares one batch out.
    if batch := solver.batch * (max(len(job.gpus), 1) if engine == "caffe" else 1):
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


def _watch(job: Job, engine: str) -> None:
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
                    if engine == "caffe" and not job.gpus and bar.seconds_left > _LONG_SECONDS:
                        suggest_torch()

            load_engine(engine)(job, report)
            bar.update(solver.settings.max_iter)
        final = snapshots.weights_path(
            snapshots.state_path(solver.prefix, solver.settings.max_iter)
        )
        # Caffe shows a loss only now and then, and saves whatever it ends with.
        if (
            engine == "caffe"
            and final.exists()
            and not all(map(all_finite, read_weights(final).values()))
        ):
            check_loss(math.nan, solver.settings.max_iter)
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
        write_file(Path(str(path).removesuffix(".log") + ".loss.png"), training_plot(curves.values))
