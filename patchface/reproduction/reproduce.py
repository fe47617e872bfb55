"""From the data to the report: prepare, train what is unfinished, score, and write."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from patchface.faces.datasets.aligned_set import is_aligned_set, read_set
from patchface.faces.datasets.listing import list_photos
from patchface.faces.datasets.recordio import find_records
from patchface.faces.patches import CANDIDATES
from patchface.faces.reader import FaceFinder
from patchface.files import StrPath
from patchface.files.errors import InputError
from patchface.gen.architectures import ARCHITECTURES, PATCHES
from patchface.gen.settings import Settings
from patchface.preparation.prepare import SAMPLE, Preparation
from patchface.reproduction.benchmarks import open_benchmarks
from patchface.reproduction.experiments import cascade_paper, patch_paper
from patchface.reproduction.paper_tables import HELD_OUT, LFW, Results
from patchface.reproduction.patch_study import PatchStudy
from patchface.reproduction.plan import Plan, plan_of
from patchface.reproduction.report import inputs_of, method_of, write_report
from patchface.reproduction.scope import PARTS, Scope
from patchface.training import cascade_run, sample
from patchface.training.cascade_run import CascadeRun
from patchface.training.net_run import RunContext
from patchface.training.record import Record, open_run
from patchface.training.trainer import Trainer

log = logging.getLogger(__name__)

_TEMPLATES = {"patch": ARCHITECTURES["joint-res"].template, "cascade": cascade_run.FIRST.template}


@dataclass(frozen=True)
class Reproduction:
    page: Path | None
    """report.html, with report.json beside it; None if only the plan was asked for."""
    plan: Plan | None = None


def reproduce(
    *,
    data: StrPath | None = None,
    lfw: StrPath | None = None,
    ytf: StrPath | None = None,
    out: StrPath | None = None,
    settings: Settings | None = None,
    only: Sequence[str] = PARTS,
    most_patches: int = len(PATCHES),
    shortlist: int | None = None,
    candidates: int = len(CANDIDATES),
    keep: int = cascade_run.KEPT,
    exclude: StrPath | None = None,
    splits: StrPath | None = None,
    attributes: StrPath | None = None,
    curves: StrPath | None = None,
    engine: str | None = None,
    precision: str = "auto",
    gpus: Sequence[int] = (),
    threads: int | None = None,
    landmarks: StrPath | None = None,
    detector: StrPath | None = None,
    plan: bool = False,
    restart: bool = False,
    allow_removals: bool = False,
) -> Reproduction:
    """Run the experiments of both papers that are not finished, and write one report.

    Without `data` a small sample runs. Whatever needs a benchmark that is not given is marked as
    not measured. With `plan`, nothing is trained or written.
    """
    settings = settings or Settings()
    if settings.patches or settings.recipe == "modern":
        raise InputError("A reproduction chooses its own patches, and keeps the papers' recipes.")
    trainer = Trainer(engine, precision, gpus, threads)
    sized = [settings if data else sample.sized(settings, x) for x in ("study", "cascade")]
    scope = Scope(
        trainer.adapted(sized[0]),
        trainer.adapted(sized[1]),
        tuple(part.strip().lower() for part in only),
        most_patches,
        (len(PATCHES) if data else 1) if shortlist is None else shortlist,
        candidates,
        keep,
    )
    root = Path(out or f"runs/reproduce{'' if data else '-sample'}")
    if plan:
        people = _people(Path(data)) if data else sample.PEOPLE
        return Reproduction(None, plan_of(scope, people, Record(root), restart=restart))
    if data is not None and not Path(data).exists():
        raise InputError(f"{data} does not exist.")
    # The benchmarks are opened first, so that a wrong path does not show days later.
    finder = FaceFinder(detector=detector, threads=trainer.runtime.cores)
    given = open_benchmarks(finder, lfw, ytf, splits, attributes, curves)
    preparation = Preparation(
        data or SAMPLE,
        replace(finder, landmarks=landmarks),
        template=None,
        least_held_out=cascade_run.PEOPLE_NEEDED,
        exclude=exclude,
        allow_removals=allow_removals,
    )
    with open_run(root) as record:
        context = RunContext(record, trainer, "" if data else sample.NOTE, restart)
        studies, page = _studies(context, scope, preparation), root / "report.html"
        sets = {paper: study.faces for paper, study in studies.items()}
        if not restart and record.is_done(page, inputs_of(root, scope, sets, given)):
            log.info("Everything in %s is finished.", root)
            return Reproduction(page)
        plan_of(scope, max(faces.people for faces in sets.values()), record, restart=restart)
        stills = LFW if given.lfw else HELD_OUT
        results = Results(
            corners=PATCHES, subsets=given.subsets, curves=given.curves, stills=stills
        )
        for study in studies.values():
            if isinstance(study, PatchStudy):
                patch_paper(study, given, results)
            else:
                cascade_paper(study, given, results)
        notes = [context.note] if context.note else []
        write_report(root, results, notes, method_of(data, scope, sets, given))
        record.finish(page, inputs_of(root, scope, sets, given))
    return Reproduction(page)


def _people(data: Path) -> int:
    if is_aligned_set(data):
        return read_set(data).people
    return len({photo.person for photo in list_photos(data)[0]})


def _studies(
    context: RunContext, scope: Scope, preparation: Preparation
) -> dict[str, PatchStudy | CascadeRun]:
    """Each paper that is to run, with faces that its nets can take."""
    wanted = {"patch": bool(scope.families), "cascade": "cascade" in scope.parts}
    root, source = context.record.root, preparation.source
    studies: dict[str, PatchStudy | CascadeRun] = {}
    for paper in filter(wanted.get, wanted):
        template = _TEMPLATES[paper]
        folder = root / "data" / ("records" if find_records(Path(source)) else template)
        with replace(preparation, template=template).for_run(folder) as faces:
            if not (faces.came_aligned or faces.template.name == template):
                log.warning(
                    "%s is not aligned to %s, so the %s paper is left out.", source, template, paper
                )
                continue
            if paper == "patch":
                studies[paper] = PatchStudy(context, scope, faces)
            else:
                counts = scope.candidates, scope.keep
                studies[paper] = CascadeRun(
                    context, scope.cascade_settings, faces, root / "cascade", *counts
                )
            studies[paper].check()
    if not studies:
        raise InputError(f"No experiment can use {source}. Start from the original photos.")
    return studies
