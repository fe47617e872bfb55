"""`patchface run`: from photos to a trained, calibrated model and its report."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from patchface.eval.report.report import Report
from patchface.eval.scoring.diagnosis import IndistinctError
from patchface.eval.scoring.fitting import ScorerSettings
from patchface.eval.scoring.guard_fitting import FEW_PEOPLE
from patchface.evaluation.benchmark import Benchmark, held_out_benchmark
from patchface.evaluation.evaluate import evaluate_held_out
from patchface.faces.datasets.aligned_set import split_people
from patchface.faces.datasets.listing import is_flat
from patchface.faces.labelled import LabelledPhotos
from patchface.faces.patches import CANDIDATES
from patchface.faces.reader import FaceFinder
from patchface.files import StrPath
from patchface.files.errors import InputError
from patchface.files.naming import command
from patchface.gen.render import render
from patchface.gen.settings import Data, Settings, Targets
from patchface.model.loading import load
from patchface.model.model import Model
from patchface.preparation.prepare import SAMPLE, Preparation
from patchface.training import cascade_run, sample
from patchface.training.calibrating import calibrated, unseen_by
from patchface.training.cascade_run import CascadeRun
from patchface.training.designs import find_design
from patchface.training.distillation import open_teacher
from patchface.training.net_run import NetRun, RunContext, set_up_all
from patchface.training.record import open_run
from patchface.training.trainer import Trainer

log = logging.getLogger(__name__)

CASCADE = "cascade"


@dataclass(frozen=True)
class Run:
    model: Model
    report: Report | None
    """None if the data had too few people to hold any out."""


def run(
    architecture: StrPath,
    *,
    data: StrPath | None = None,
    out: StrPath | None = None,
    settings: Settings | None = None,
    teacher: StrPath | None = None,
    engine: str | None = None,
    precision: str = "auto",
    gpus: Sequence[int] = (),
    threads: int | None = None,
    landmarks: StrPath | None = None,
    detector: StrPath | None = None,
    candidates: int = len(CANDIDATES),
    keep: int = cascade_run.KEPT,
    restart: bool = False,
    allow_removals: bool = False,
    mistakes: bool = False,
) -> Run:
    """Prepare, generate, train, calibrate, and report on held-out people.

    `architecture` may be a .j2 template of your own, or "cascade", which trains `candidates`
    patches and keeps `keep` of them.
    `data` is a folder per person, a list, or an aligned set; without it a small sample runs.
    With a `teacher`, the net learns that model's embeddings, and `data` needs no people.
    A second call continues the first, and `restart` deletes its snapshots and models instead.
    """
    is_cascade, settings = str(architecture).lower() == CASCADE, settings or Settings()
    design = cascade_run.FIRST if is_cascade else find_design(architecture, data)
    name, trainer = (
        CASCADE if is_cascade else design.name,
        Trainer(engine, precision, gpus, threads),
    )
    cascade_run.check_counts(candidates, keep)
    if is_cascade and teacher is not None:
        raise InputError(
            "Teach one net, such as mfm-facenet, and make it a first stage with "
            f"{command('calibrate')}."
        )
    tutor = None if teacher is None else open_teacher(teacher, trainer.runtime)
    recipe = settings.recipe_of(design, taught=tutor is not None)
    if data is None:
        settings = sample.sized(
            settings, CASCADE if is_cascade else "modern" if recipe.modern else "net"
        )
    elif not Path(data).exists():
        raise InputError(f"{data} does not exist.")
    settings = trainer.adapted(settings)
    if design.own:  # its faults are told before any photo is aligned
        render(design, settings, Data(targets=Targets(Path(), 1, 1) if tutor else None), Path())
    kind = "-distilled" if tutor else "-modern" if recipe.modern else ""
    root = Path(out or f"runs/{name}{kind}{'' if data else '-sample'}")
    preparation = Preparation(
        data or SAMPLE,
        FaceFinder(landmarks, detector, threads=trainer.runtime.cores),
        design.template,
        unlabelled=bool(tutor and data and is_flat(Path(data))),
        least_held_out=cascade_run.PEOPLE_NEEDED if is_cascade else None,
        allow_removals=allow_removals,
    )
    with open_run(root) as record:
        nets = (
            f"{design.name}, and {cascade_run.LATER.name} on {candidates} patches,"
            if is_cascade
            else name
        )
        stages = " and then ".join(f"{stage.name} loss" for stage in recipe.stages())
        _announce(name, data, root, f"train {nets} with {stages}")
        context = RunContext(record, trainer, "" if data else sample.NOTE, restart)
        job: CascadeRun | NetRun
        with preparation.for_run(root / "data") as faces:
            if is_cascade:
                job = CascadeRun(context, settings, faces, root, candidates, keep)
            else:
                job = NetRun(context, design, settings, faces, root, teacher=tutor)
            job.check()
        model, benchmark = _run_net(job) if isinstance(job, NetRun) else job.train()
        report = None
        if benchmark:
            report = evaluate_held_out(model, benchmark, root / "report", mistakes=mistakes)
    return Run(load(root / "model", runtime=trainer.runtime, detector=detector), report)


def _run_net(net: NetRun) -> tuple[Model, Benchmark | None]:
    set_up_all([net])
    network, faces = net.train(), net.faces
    bare = Model(network.folder, ((network,),), net.context.trainer.runtime)
    if not (held_out := faces.held_out()):
        log.warning(
            "There is no threshold and no report, since %s holds nobody out. %s fits one on other "
            "people.",
            *(faces.root, command("calibrate")),
        )
        return bare, None
    # Few people can neither fit a scorer that beats the cosine, nor spare any for the report.
    spared = faces.held_out_people // 4
    are_many = faces.held_out_people - spared >= FEW_PEOPLE
    fitting, reported = split_people(held_out, spared) if are_many else (held_out, held_out)
    settings = ScorerSettings(net.design.scorer if are_many else "cosine")
    people, benchmark = LabelledPhotos.stored(faces, fitting), held_out_benchmark(faces, reported)
    try:
        model = calibrated(net.context, bare.folder, bare.stages, people, settings)
    except IndistinctError as error:
        return bare, replace(benchmark, notes=[str(error)])
    return model, unseen_by(model, people, benchmark)


def _announce(name: str, data: StrPath | None, root: Path, training: str) -> None:
    if data is None:
        log.info("No data was named, so this is a sample of %s, which takes minutes.", name)
        log.info("It shows the pipeline and does not give a usable model; for one, set DATA.")
    log.info(
        "In %s it will: align %s; %s; calibrate; and report on held-out people. Stop it at "
        "any time: the same command continues.",
        *(root, data or "the ORL faces", training),
    )
