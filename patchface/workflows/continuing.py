"""Where a training run starts: afresh, or at the last snapshot of this very run."""

from dataclasses import replace
from pathlib import Path

from patchface.engines.job import Job
from patchface.files.cache import digest, file_digest
from patchface.files.errors import InputError
from patchface.files.text import read_manifest, write_json
from patchface.nets import snapshots
from patchface.nets.schema import LayerParameter

_FORMAT = 1
_LEARNING_FIELDS = (
    *("type", "solver_type", "iter_size", "base_lr", "lr_policy", "gamma", "power", "stepsize"),
    *("stepvalue", "momentum", "momentum2", "delta", "weight_decay", "regularization_type"),
    *("clip_gradients", "random_seed"),
)


def starting_point(job: Job, *, restart: bool) -> Job:
    """The job with its snapshot filled in. Snapshots of another net, data or recipe are refused."""
    prefix = job.solver.prefix
    record, identity = Path(f"{prefix}.json"), _identity(job)
    if restart:
        for iteration in snapshots.saved_iterations(prefix):
            state = snapshots.state_path(prefix, iteration)
            state.unlink()
            snapshots.weights_path(state).unlink(missing_ok=True)
        Path(f"{prefix}.log").unlink(missing_ok=True)
    if job.snapshot:
        job = replace(job, iteration=snapshots.read_snapshot(job.snapshot).iteration)
    elif (last := snapshots.last_good_iteration(prefix)) is not None:
        job = replace(job, snapshot=snapshots.state_path(prefix, last), iteration=last)
        # Snapshots that `caffe train` wrote by hand have no record, and are taken on trust.
        before = read_manifest(record, _FORMAT, dict) if record.exists() else identity
        if changed := [part for part, now in identity.items() if before.get(part, now) != now]:
            raise InputError(
                f"The {' and '.join(changed)} changed since {job.snapshot} was written. Pass "
                "--restart to delete the snapshots and begin again, or --snapshot with that file "
                "to continue regardless."
            )
        identity = before | identity
    write_json(record, {"format": _FORMAT} | identity)
    return job


def _identity(job: Job) -> dict[str, str]:
    """Digests of what a run learns from. Paths and lengths are left out: they may change."""
    layers, lists = [], []
    for original in job.solver.train_layers:
        layer = LayerParameter()
        layer.CopyFrom(original)
        if layer.type == "ImageData":
            lists.append(file_digest(Path(layer.image_data_param.source)))
            layer.image_data_param.source = layer.image_data_param.root_folder = ""
        layers.append(layer.SerializeToString(deterministic=True))
    settings = [str(getattr(job.solver.settings, field)) for field in _LEARNING_FIELDS]
    identity = {"net": digest(layers), "image list": digest(lists), "solver": digest(settings)}
    if job.weights:
        identity["starting weights"] = digest([file_digest(path) for path in job.weights])
    return identity
