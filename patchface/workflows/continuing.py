"""Where a training run starts: afresh, or at the last snapshot of this very run."""

import logging
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from patchface.engines.job import Job
from patchface.files.cache import digest, file_digest
from patchface.files.errors import InputError
from patchface.files.text import read_manifest, write_json
from patchface.nets import snapshots
from patchface.nets.geometry import python_settings
from patchface.nets.graph import blaming
from patchface.nets.schema import LayerParameter

log = logging.getLogger(__name__)

_FORMAT = 1
_WEIGHTS = "starting weights"
_LEARNING_FIELDS = (
    *("type", "solver_type", "iter_size", "base_lr", "lr_policy", "gamma", "power", "stepsize"),
    *("stepvalue", "momentum", "momentum2", "delta", "weight_decay", "regularization_type"),
    *("clip_gradients", "random_seed"),
)


def starting_point(job: Job, *, restart: bool) -> Job:
    """The job with its snapshot filled in. Snapshots of another net, data or recipe are refused."""
    solver = job.solver
    record, identity = Path(f"{solver.prefix}.run.json"), _identity(job)
    # Snapshots that `caffe train` wrote by hand have no record, and are taken on trust.
    before = read_manifest(record, _FORMAT, dict) if record.exists() else identity
    if restart:
        _delete_snapshots(job)
    if named := job.snapshot:
        job = replace(job, iteration=snapshots.read_snapshot(named).iteration)
        _set_rivals_aside(named, job.iteration, solver.prefix)
    elif (
        last := snapshots.last_good_iteration(solver.prefix, solver.settings.max_iter)
    ) is not None:
        job = replace(job, snapshot=snapshots.state_path(solver.prefix, last), iteration=last)
        # A continued run has no use for its starting weights, so they need not be named again.
        compared = [part for part in identity if job.weights or part != _WEIGHTS]
        if changed := [part for part in compared if before.get(part) != identity[part]]:
            raise InputError(
                f"The {' and '.join(changed)} changed since {job.snapshot} was written. Pass "
                "--restart to delete the snapshots and begin again, or continue regardless with "
                "`patchface train --snapshot` and that file."
            )
    elif snapshots.saved_iterations(solver.prefix):
        raise InputError(
            f"The snapshots {solver.prefix}_iter_* are all damaged or past max_iter. Pass "
            "--restart to delete them and begin again."
        )
    if job.snapshot:
        identity[_WEIGHTS] = before.get(_WEIGHTS, "")
    write_json(record, {"format": _FORMAT} | identity)
    return job


def _snapshot_files(prefix: str, after: int = -1) -> list[Path]:
    states = [
        snapshots.state_path(prefix, n) for n in snapshots.saved_iterations(prefix) if n > after
    ]
    return [
        file for state in states for file in (state, snapshots.weights_path(state)) if file.exists()
    ]


def _delete_snapshots(job: Job) -> None:
    doomed = _snapshot_files(job.solver.prefix)
    for weights in (*job.weights, *map(Path, job.solver.settings.weights)):
        if any(weights.samefile(file) for file in doomed):
            raise InputError(
                f"--restart would delete {weights}, which this run starts from. Copy it elsewhere, "
                "or change snapshot_prefix."
            )
    for file in doomed:
        file.unlink()


def _set_rivals_aside(start: Path, iteration: int, prefix: str) -> None:
    """Move away snapshots that do not lead to `start`, lest one be taken for this run's."""
    is_own = start.resolve() == snapshots.state_path(prefix, iteration).resolve()
    rivals = _snapshot_files(prefix, iteration if is_own else -1)
    if rivals := [
        file for file in rivals if file.resolve().with_suffix("") != start.resolve().with_suffix("")
    ]:
        folder = Path(f"{prefix}.set-aside-{datetime.now():%Y%m%d-%H%M%S-%f}")
        folder.mkdir()
        for file in rivals:
            file.rename(folder / file.name)
        log.warning("Snapshots that are not of this run were moved to %s", folder)


def _identity(job: Job) -> dict[str, str]:
    """Digests of what a run learns from. Paths and lengths are left out: they may change."""
    layers, lists = [], []
    for original in job.solver.train_layers:
        layer = LayerParameter()
        layer.CopyFrom(original)
        if layer.type == "ImageData":
            lists.append(file_digest(Path(layer.image_data_param.source)))
            layer.image_data_param.source = layer.image_data_param.root_folder = ""
        elif layer.python_param.module == "look_up":
            with blaming(layer):
                lists.append(file_digest(Path(*python_settings(layer, "file", kind=str))))
            layer.python_param.param_str = ""
        layers.append(layer.SerializeToString(deterministic=True))
    settings = [str(getattr(job.solver.settings, field)) for field in _LEARNING_FIELDS]
    weights = [file_digest(path) for path in job.weights]
    parts = {"net": layers, "image list": lists, "solver": settings, _WEIGHTS: weights}
    return {name: digest(part) for name, part in parts.items()}
