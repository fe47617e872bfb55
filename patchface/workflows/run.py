"""`patchface run`: from photos to a trained, calibrated model and its report."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from patchface.cascade import Cascade, load_cascade, save_cascade
from patchface.eval.calibration import people_needed
from patchface.eval.fitting import Method
from patchface.eval.report import Report
from patchface.faces.aligned_set import MANIFEST, AlignedSet, read_set
from patchface.faces.listing import list_photos
from patchface.faces.locating import Finding
from patchface.faces.patches import CANDIDATES
from patchface.files import StrPath
from patchface.files.errors import InputError
from patchface.files.text import write_json
from patchface.files.writing import exclusive, is_vacant
from patchface.gen.architectures import find_architecture
from patchface.gen.settings import Settings
from patchface.runtime import Runtime
from patchface.workflows import cascade_run
from patchface.workflows.calibrate import fit
from patchface.workflows.engine_choice import choose_engine
from patchface.workflows.evaluate import evaluate_held_out
from patchface.workflows.net_run import FORMAT, RECORD, NetRun, Trainer
from patchface.workflows.prepare import SAMPLE, prepare
from patchface.workflows.train import train

log = logging.getLogger(__name__)

CASCADE = "cascade"

_SAMPLE: dict[str, Any] = {"width": 0.25, "size": 112, "batch": 16, "iterations": 300, "rate": 0.01}
_CASCADE_SAMPLE: dict[str, Any] = _SAMPLE | {"size": 40, "iterations": 200}
_SAMPLE_NOTE = (
    "This is a sample: narrow, and briefly trained on a few people of the ORL set (Olivetti "
    "Research Laboratory). It shows that the pipeline works, and is not a usable model."
)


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
    A second call continues the first, and `restart` deletes its snapshots and models instead.
    """
    name, settings = architecture.lower(), settings or Settings()
    is_cascade = name == CASCADE
    design = cascade_run.FIRST if is_cascade else find_architecture(name)
    cascade_run.check_counts(candidates, keep)
    if data is None:
        sample = _CASCADE_SAMPLE if is_cascade else _SAMPLE
        settings = replace(
            settings, **{k: v for k, v in sample.items() if getattr(settings, k) is None}
        )
    engine = choose_engine(engine)
    if engine == "caffe" and len(gpus) > 1:
        settings = _for_several_gpus(settings, settings.batch or design.recipe.batch, len(gpus))
    root = Path(out or f"runs/{name}{'' if data else '-sample'}")
    if not (is_vacant(root) or (root / RECORD).exists()):
        raise InputError(f"{root} holds other files. Name an empty --out.")
    if data is not None and not Path(data).exists():
        raise InputError(f"{data} does not exist.")
    stages = " and then ".join(f"{stage.name} loss" for stage in design.recipe.stages())
    nets = (
        f"{design.name}, and {cascade_run.LATER.name} on {candidates} patches,"
        if is_cascade
        else name
    )
    _announce(name, data, root, f"train {nets} with {stages}")
    if not (root / RECORD).exists():
        write_json(root / RECORD, {"format": FORMAT})

    def trainer(solver: Path, weights: Sequence[Path]) -> Path | None:
        return train(solver, engine=engine, precision=precision, gpus=gpus, weights=weights)

    with exclusive(root / ".lock"):
        if data and Path(data, MANIFEST).exists():
            faces = read_set(Path(data))
        else:
            faces = prepare(
                data or SAMPLE,
                root / "data",
                template=design.template,
                landmarks=landmarks,
                detector=detector,
                hold_out=_cascade_hold_out(data) if is_cascade else None,
            )
        note = "" if data else _SAMPLE_NOTE
        if not is_cascade:
            return _run_net(NetRun(design, settings, faces, root, note), faces, trainer, restart)
        model, unseen = cascade_run.train_cascade(
            faces, settings, root, trainer, note, candidates=candidates, keep=keep, restart=restart
        )
        return Run(model, evaluate_held_out(model, faces.root, unseen, None, root / "report"))


def _run_net(net: NetRun, faces: AlignedSet, trainer: Trainer, restart: bool) -> Run:
    net.set_up(restart=restart)
    model = load_cascade(net.train(trainer).folder)
    if not (held_out := [face for face in faces.faces() if face.split == "held-out"]):
        log.warning("There is no threshold and no report, since %s holds nobody out.", faces.root)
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


def _cascade_hold_out(data: StrPath | None) -> int:
    """The cascade paper keeps a tenth of its people for the metrics."""
    people = len({photo.person for photo in list_photos(Path(data))[0]}) if data else None
    if people is not None and people < cascade_run.PEOPLE_NEEDED + 2:
        raise InputError(
            f"The cascade needs {cascade_run.PEOPLE_NEEDED + 2} people; {data} has {people}."
        )
    return max((people or 0) // 10, cascade_run.PEOPLE_NEEDED)


def _for_several_gpus(settings: Settings, batch: int, gpus: int) -> Settings:
    """Caffe gives each GPU a whole batch, and aborts on a Python layer."""
    if batch % gpus:
        raise InputError(f"{gpus} GPUs cannot share a batch of {batch}. Choose another --batch.")
    return replace(settings, batch=batch // gpus, stock_layers=True)


def _announce(name: str, data: StrPath | None, root: Path, training: str) -> None:
    if data is None:
        log.info("No data was named, so this is a sample of %s, which takes minutes.", name)
        log.info("It shows the pipeline and does not give a usable model; for one, set DATA.")
    log.info(
        "In %s it will: align %s; %s; calibrate; and report on people it has not seen. Stop it at "
        "any time: the same command continues.",
        *(root, data or "the ORL faces", training),
    )
