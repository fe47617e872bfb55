"""`patchface calibrate`: fit scorers and thresholds, and make a cascade of several models."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Unpack

import numpy as np

from patchface.calibration.guarding import guarded
from patchface.calibration.int8 import with_precisions
from patchface.calibration.people import unseen_people
from patchface.eval.scoring.calibration import calibrate_stages, check_people, divide
from patchface.eval.scoring.fitting import ScorerSettings
from patchface.eval.scoring.guard_fitting import FEW_PEOPLE
from patchface.faces.labelled import LabelledPhotos
from patchface.faces.reader import FaceFinder, FaceOptions
from patchface.files import StrPath
from patchface.files.errors import InputError
from patchface.files.naming import argument
from patchface.files.writing import exclusive, new_folder
from patchface.gen.architectures import ARCHITECTURES
from patchface.inference.cache import usable_embeddings
from patchface.inference.runtime import Runtime
from patchface.model.folder import read_stages, save_model
from patchface.model.loading import load
from patchface.model.model import Model
from patchface.model.provenance import photo_marks, remember_people
from patchface.model.published import model_folder

log = logging.getLogger(__name__)

_MAX_FACES = 100_000


def calibrate(
    models: StrPath | Sequence[StrPath],
    data: StrPath,
    out: StrPath,
    *,
    scorer: str | None = None,
    far: float | None = None,
    loss: float = 0.0,
    mirror: bool | None = None,
    pca: float | None = None,
    start: str = "em",
    all_people: bool = False,
    runtime: Runtime | None = None,
    **face_options: Unpack[FaceOptions],
) -> Model:
    """Calibrate one model, or several as a cascade's stages, cheapest first, into `out`.

    `data` holds people that the nets have not seen: a folder per person, a list, or an aligned set.
    `out` is a new folder, or the one model itself.
    """
    runtime = runtime or Runtime()
    names = [models] if isinstance(models, str | PathLike) else models
    folders = [model_folder(name, runtime) for name in names]
    if not folders:
        raise InputError("There is no model to calibrate.")
    stages = tuple(stage for folder in folders for stage in read_stages(folder))
    model = Model(Path(out), stages, runtime)
    default = "large-margin" if len(model.networks) > 1 else "cosine"
    settings = ScorerSettings(scorer or default, pca, start)
    if not (0 <= loss <= 0.1 and (far is None or 0 < far < 0.5)):
        raise InputError(
            f"{argument('loss')} is a fraction up to 0.1, and {argument('far')} one below 0.5, "
            "such as 0.001."
        )
    finder = FaceFinder(threads=model.runtime.threads, **face_options)
    people = unseen_people(Path(data), finder, all_people=all_people)
    in_place = len(folders) == 1 and folders[0].resolve() == model.folder.resolve()
    with exclusive(model.folder / ".lock") if in_place else new_folder(model.folder) as scratch:
        fitted = fit(model, people, settings, far=far, loss=loss, mirror=mirror)
        save_model(fitted, scratch or model.folder)
    return load(out, runtime=runtime, detector=finder.detector)


def fit(
    model: Model,
    given: LabelledPhotos,
    settings: ScorerSettings,
    *,
    far: float | None = None,
    loss: float = 0.0,
    mirror: bool | None = None,
    keep_precision: bool = False,
    is_own: bool = False,
) -> Model:
    """The model, calibrated. One network is mirrored by default; for speed, several are not.

    `is_own` says that patchface trained its nets, as the name of an architecture also does.
    """
    mirror = len(model.networks) == 1 if mirror is None else mirror
    is_own = is_own or all(network.name in ARCHITECTURES for network in model.networks)
    faces = given.limited(_MAX_FACES).distinct()
    check_people(faces.people, settings)
    faces = faces[np.sort(np.concatenate(divide(faces.people, settings)))]
    for photo in faces.photos:
        photo.optional = True
        for network in model.networks:
            photo.check_template(network.preprocessing.template)
    if not (keep_precision and all(network.precision for network in model.networks)):
        model = replace(model, stages=with_precisions(model.stages, faces, model.runtime))
    columns, usable = usable_embeddings(model.networks, faces.photos, model.runtime, mirror=mirror)
    if unusable := len(faces.photos) - len(usable):
        log.warning("Leaving out %d photos that cannot be used.", unusable)
        faces = faces[usable]
        check_people(faces.people, settings)

    features, of = np.hstack(columns), dict(zip(model.networks, columns, strict=True))
    log.info("Fitting %s on %d features.", settings.name, features.shape[1])
    widths = [[of[network].shape[1] for network in stage] for stage in model.stages]
    found = calibrate_stages(settings, features, widths, faces.people, loss, far, is_own=is_own)
    fitting, thresholding = divide(faces.people, settings)
    used = faces[np.concatenate([fitting, thresholding])]
    facts = {
        "people": len(set(used.people)),
        "faces": len(used.people),
        "people_digest": given.people_digest,
        "false_accept_rate": far,
        "loss": loss,
        "false_accepts": found.false_accepts,
        "true_accepts": found.true_accepts,
        "impostor_pairs": found.impostor_pairs,
        "genuine_pairs": found.genuine_pairs,
    }
    model = replace(
        model,
        scorers=found.stages,
        without_first=found.without_first,
        mirror=mirror,
        calibration=facts,
        calibration_photos=photo_marks(used.photos),
    )
    scorers = guarded(model, faces[thresholding], features[thresholding], found.false_accepts)
    remember_people(given.people_digest, used.people)
    _announce(model, len(given.photos))
    return replace(model, scorers=scorers)


def _announce(model: Model, given: int) -> None:
    (*early, last), facts = model.scorers, model.calibration
    faces, people = facts["faces"], facts["people"]
    of = f" of the {given:,}" if faces < given else ""
    log.info(
        "Calibrated %s on %s%s faces, of %d people.", last.scorer.name, f"{faces:,}", of, people
    )
    for number, stage in enumerate(early, 1):
        reject, accept = stage.thresholds.reject, stage.thresholds.accept
        log.info("  Stage %d rejects below %.3g, and accepts from %.3g.", number, reject, accept)
    log.info(
        "  At the threshold %.4g, true accepts are %s of %s genuine pairs, and false accepts %s of "
        "%s impostor pairs.",
        last.thresholds.threshold,
        *(f"{facts['true_accepts']:.2%}", f"{facts['genuine_pairs']:,}"),
        *(f"{facts['false_accepts']:.3%}", f"{facts['impostor_pairs']:,}"),
    )
    if people < FEW_PEOPLE:
        log.warning(
            "  With under %d people, the threshold and the guard against poor photos are rough.",
            FEW_PEOPLE,
        )
