"""`patchface run`: from photos to a trained model and its report."""

import json
import logging
import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from patchface.eval.report import Report
from patchface.faces.aligned_set import MANIFEST, AlignedSet, read_set
from patchface.files import StrPath
from patchface.files.errors import InputError
from patchface.files.text import read_manifest, write_json
from patchface.files.writing import exclusive, is_vacant
from patchface.gen.architectures import Architecture, find_architecture
from patchface.gen.recipes import MEAN, SCALE
from patchface.gen.settings import Settings
from patchface.model import WEIGHTS, Model, load_model
from patchface.workflows.engine_choice import choose_engine
from patchface.workflows.evaluate import evaluate_held_out
from patchface.workflows.exchange import import_model
from patchface.workflows.generate import generate
from patchface.workflows.prepare import SAMPLE, prepare
from patchface.workflows.train import train

log = logging.getLogger(__name__)

RECORD, _FORMAT = "run.json", 1

_SAMPLE_SETTINGS: dict[str, Any] = {
    "width": 0.25,
    "size": 112,
    "batch": 16,
    "iterations": 300,
    "rate": 0.01,
}
_SAMPLE_NOTE = (
    "This is a sample: a narrow net, briefly trained on 28 people of the ORL set (Olivetti "
    "Research Laboratory). It shows that the pipeline works, and is not a usable model."
)


@dataclass(frozen=True)
class Run:
    model: Model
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
    restart: bool = False,
) -> Run:
    """Prepare, generate, train both stages, and report on held-out people.

    `data` is a folder per person, a list, or an aligned set; without it a small sample runs.
    A second call continues the first, and `restart` deletes its snapshots and models instead.
    """
    design, settings = find_architecture(architecture), settings or Settings()
    if data is None:
        unset = {k: v for k, v in _SAMPLE_SETTINGS.items() if getattr(settings, k) is None}
        settings = replace(settings, **unset)
    engine = choose_engine(engine)
    if engine == "caffe" and len(gpus) > 1:
        settings = _for_several_gpus(settings, settings.batch or design.recipe.batch, len(gpus))
    root = Path(out or f"runs/{design.name}{'' if data else '-sample'}")
    if not (is_vacant(root) or (root / RECORD).exists()):
        raise InputError(f"{root} holds other files. Name an empty --out.")
    _announce(design, data, root)
    if not (root / RECORD).exists():
        write_json(root / RECORD, {"format": _FORMAT})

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
            )
        solvers = _generate_once(design, settings, faces, root, restart=restart)
        weights: list[Path] = []
        for stage, name in zip(design.recipe.stages(), ("softmax-model", "model"), strict=True):
            solver = solvers / f"{stage.file_prefix}solver.prototxt"
            trained = train(solver, engine=engine, precision=precision, gpus=gpus, weights=weights)
            if trained is None:
                raise InputError(f"{solver} saves no last snapshot. Remove snapshot_after_train.")
            note, weights = "" if data else _SAMPLE_NOTE, [trained]
            model = _package(design, solvers / "deploy.prototxt", trained, root / name, note)
        if not faces.held_out_people:
            log.warning("There is no report, since %s holds no people out.", faces.root)
            return Run(model, None)
        return Run(model, evaluate_held_out(model, faces, root / "report"))


def _for_several_gpus(settings: Settings, batch: int, gpus: int) -> Settings:
    """Caffe gives each GPU a whole batch, and aborts on a Python layer."""
    if batch % gpus:
        raise InputError(f"{gpus} GPUs cannot share a batch of {batch}. Choose another --batch.")
    return replace(settings, batch=batch // gpus, stock_layers=True)


def _announce(design: Architecture, data: StrPath | None, root: Path) -> None:
    if data is None:
        log.info("No data was named, so this is a sample of %s, which takes minutes.", design.name)
        log.info("It shows the pipeline and does not give a usable model; for one, set DATA.")
    log.info(
        "In %s it will: align %s; generate %s; train it with softmax, then with centre loss; and "
        "report on people it has not seen. Stop it at any time: the same command continues.",
        *(root, data or "the ORL faces", design.name),
    )


def _generate_once(
    design: Architecture, settings: Settings, faces: AlignedSet, root: Path, *, restart: bool
) -> Path:
    """Write the solvers, or keep those of the run that is being continued, with any edits."""
    folder = root / "solvers"
    wanted = {"architecture": design.name, "data": faces.content} | asdict(settings)
    wanted = json.loads(json.dumps(wanted))
    places = [str(root.resolve()), str(faces.root.resolve())]
    before = read_manifest(root / RECORD, _FORMAT, dict)
    changed = [name for name, value in wanted.items() if before.get(name, value) != value]
    if restart:
        for name in ("solvers/snapshots", "softmax-model", "model", "report"):
            shutil.rmtree(root / name, ignore_errors=True)
    elif changed and any(folder.glob("snapshots/*.solverstate")):
        raise InputError(
            f"{root} was trained with other {', '.join(changed)}. Name another --out, or pass "
            "--restart to delete its snapshots and models."
        )
    if restart or changed or before.get("places") != places or not folder.exists():
        log.info("%s", generate(design.name, folder, data=faces.root, settings=settings))
        write_json(root / RECORD, {"format": _FORMAT, **wanted, "places": places})
    return folder


def _package(design: Architecture, deploy: Path, weights: Path, folder: Path, note: str) -> Model:
    if (folder / WEIGHTS).exists():
        if (folder / WEIGHTS).stat().st_mtime >= weights.stat().st_mtime:
            return load_model(folder)
        shutil.rmtree(folder)  # of an earlier snapshot, which is still kept
    return import_model(
        folder,
        net=deploy,
        weights=weights,
        template=design.template,
        channels="bgr",
        mean=MEAN,
        scale=SCALE,
        note=note,
    )
