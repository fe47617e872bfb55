"""The step of a run that calibrates its model."""

from contextlib import suppress
from pathlib import Path

from patchface.calibration.calibrate import fit
from patchface.calibration.people import LabelledPhotos
from patchface.eval.scoring.fitting import ScorerSettings
from patchface.files.errors import InputError
from patchface.inference.network import MANIFEST, Stages
from patchface.model.folder import load, save_model
from patchface.model.model import Model
from patchface.training.net_run import RunContext


def calibrated(
    context: RunContext,
    folder: Path,
    stages: Stages,
    people: LabelledPhotos,
    settings: ScorerSettings,
) -> Model:
    record, runtime = context.record, context.trainer.runtime
    model = Model(folder, stages, runtime)
    inputs = {"networks": model.digest}
    if not (record.is_done(folder, inputs) and (folder / MANIFEST).exists()):
        if not _is_calibrated(model):  # one that the user has fitted is not replaced
            save_model(fit(model, people, settings), folder)
        record.finish(folder, inputs)
    return load(folder, runtime=runtime)


def _is_calibrated(model: Model) -> bool:
    with suppress(InputError):
        stored = load(model.folder, runtime=model.runtime)
        return bool(stored.scorers) and stored.digest == model.digest
    return False
