"""`patchface run`: from photos to a trained, calibrated model and its report."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from patchface.cascade import Cascade, load_cascade, save_cascade
from patchface.eval.calibration import people_needed
from patchface.eval.fitting import Method
from patchface.eval.report import Report
from patchface.faces.aligned_set import AlignedSet
from patchface.faces.listing import is_flat
from patchface.faces.locating import Finding
from patchface.faces.patches import CANDIDATES
from patchface.files import StrPath
from patchface.files.errors import InputError
from patchface.files.writing import exclusive
from patchface.gen.architectures import find_architecture
from patchface.gen.settings import Settings
from patchface.runtime import Runtime
from patchface.workflows import cascade_run, sample
from patchface.workflows.calibrate import fit
from patchface.workflows.engine_choice import settings_for
from patchface.workflows.evaluate import evaluate_held_out
from patchface.workflows.net_run import NetRun, Trainer, claim, trainer_for
from patchface.workflows.prepare import SAMPLE, faces_for
from patchface.workflows.teach import open_teacher

log = logging.getLogger(__name__)

CASCADE = "cascade"


@dataclass(frozen=True)
class Run:
    model: Cascade
    report: Report | None
    """None if the data had too few people to hold any out."""


def run(
    architecture: str,
    *,
    data: StrPath | None = None,
    out: StrPath | None = None,
    settings: Settings | None = None,
    teacher: StrPath | None = None,
    engine: str | None = None,
    precision: str = "auto",
    gpus: Sequence[int] = (),
    landmarks: StrPath | None = None,
    detector: StrPath | None = None,
    candidates: int = len(CANDIDATES),
    keep: int = cascade_run.KEPT,
    restart: bool = False,
) -> Run:
    """Prepare, generate, train, calibrate, and report on held-out people.

    `architecture` may be "cascade", which trains `candidates` patches and keeps `keep` of them.
    `data` is a folder per person, a list, or an aligned set; without it a small sample runs.
    With a `teacher`, the net learns that model's embeddings, and `data` needs no people.
    A second call continues the first, and `restart` deletes its snapshots and models instead.
    """
    name, settings = architecture.lower(), settings or Settings()
    is_cascade = name == CASCADE
    design = cascade_run.FIRST if is_cascade else find_architecture(name)
    cascade_run.check_counts(candidates, keep)
    if is_cascade and teacher is not None:
        raise InputError(
            "Teach one net, such as mfm-facenet, and make it a first stage with `calibrate`."
        )
    tutor = None if teacher is None else open_teacher(teacher)
    recipe = settings.recipe_of(design, taught=tutor is not None)
    if data is None:
        size = CASCADE if is_cascade else "modern" if recipe.modern else "net"
        settings = sample.sized(settings, size)
    settings = settings_for(engine, gpus, settings)
    kind = "-distilled" if tutor else "-modern" if recipe.modern else ""
    root = Path(out or f"runs/{name}{kind}{'' if data else '-sample'}")
    if data is not None and not Path(data).exists():
        raise InputError(f"{data} does not exist.")
    claim(root)
    stages = " and then ".join(f"{stage.name} loss" for stage in recipe.stages())
    nets = (
        f"{design.name}, and {cascade_run.LATER.name} on {candidates} patches,"
        if is_cascade
        else name
    )
    _announce(name, data, root, f"train {nets} with {stages}")
    trainer = trainer_for(engine, precision, gpus)
    with exclusive(root / ".lock"):
        faces = faces_for(
            data or SAMPLE,
            root / "data",
            design.template,
            Finding(landmarks, detector),
            hold_out=lambda: cascade_run.people_to_hold_out(data) if is_cascade else None,
            unlabelled=bool(tutor and data and is_flat(Path(data))),
        )
        note = "" if data else sample.NOTE
        if not is_cascade:
            net = NetRun(design, settings, faces, root, note, teacher=tutor)
            return _run_net(net, faces, trainer, restart)
        model, unseen = cascade_run.train_cascade(
            faces, settings, root, trainer, note, candidates=candidates, keep=keep, restart=restart
        )
        return Run(model, evaluate_held_out(model, faces.root, unseen, None, root / "report"))


def _run_net(net: NetRun, faces: AlignedSet, trainer: Trainer, restart: bool) -> Run:
    net.set_up(restart=restart)
    model = load_cascade(net.train(trainer).folder)
    if not (held_out := faces.held_out()):
        log.warning(
            "There is no threshold and no report, since %s holds nobody out. `patchface calibrate` "
            "fits one on other people.",
            faces.root,
        )
        return Run(model, None)
    if not model.judges:
        method = Method(net.design.scorer)
        method = method if faces.held_out_people >= people_needed(method) else Method("cosine")
        photos, people = [faces.root / x.file for x in held_out], [x.person for x in held_out]
        model = fit(model, photos, people, method, Finding(), Runtime())
        save_cascade(model, model.folder)
    # These people calibrated the model, so its report fits a scorer afresh for each fold.
    report = evaluate_held_out(
        model, faces.root, held_out, Method("pca-cosine"), net.root / "report"
    )
    return Run(model, report)


def _announce(name: str, data: StrPath | None, root: Path, training: str) -> None:
    if data is None:
        log.info("No data was named, so this is a sample of %s, which takes minutes.", name)
        log.info("It shows the pipeline and does not give a usable model; for one, set DATA.")
    log.info(
        "In %s it will: align %s; %s; calibrate; and report on people it has not seen. Stop it at "
        "any time: the same command continues.",
        *(root, data or "the ORL faces", training),
    )
