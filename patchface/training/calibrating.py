"""The step of a run that calibrates its model."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from patchface.calibration.calibrate import fit
from patchface.eval.scoring.fitting import ScorerSettings
from patchface.evaluation.benchmark import Benchmark
from patchface.faces.labelled import LabelledPhotos
from patchface.files.errors import InputError
from patchface.inference.network import MANIFEST, Stages
from patchface.model.folder import save_model
from patchface.model.loading import load
from patchface.model.model import Model
from patchface.training.net_run import RunContext


def calibrated(
    context: RunContext,
    folder: Path,
    stages: Stages,
    people: LabelledPhotos,
    settings: ScorerSettings,
    *,
    far: float | None = None,
    mirror: bool | None = None,
    is_own: bool = True,
) -> Model:
    record, runtime = context.record, context.trainer.runtime
    model = Model(folder, stages, runtime)
    inputs = {"networks": model.digest}
    if not (record.is_done(folder, inputs) and (folder / MANIFEST).exists()):
        if not _is_calibrated(model):  # one that the user has fitted is not replaced
            save_model(fit(model, people, settings, far=far, mirror=mirror, is_own=is_own), folder)
        record.finish(folder, inputs)
    return load(folder, runtime=runtime)


def unseen_by(model: Model, people: LabelledPhotos, benchmark: Benchmark) -> Benchmark:
    """The benchmark, with a warning unless it was these other people who calibrated the model."""
    if model.calibration.get("people_digest") == people.people_digest:
        return benchmark
    warning = f"{model.folder} was calibrated apart from this run, and may have seen these people."
    return replace(benchmark, warning=warning)


def _is_calibrated(model: Model) -> bool:
    with suppress(InputError):
        stored = load(model.folder, runtime=model.runtime)
        return bool(stored.scorers) and stored.digest == model.digest
    return False
