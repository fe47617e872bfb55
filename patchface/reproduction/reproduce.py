"""From the data to the report: prepare, train what is unfinished, score, and write."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from patchface.faces.aligned_set import MANIFEST, MIN_HELD_OUT, AlignedSet, read_set
from patchface.faces.listing import list_photos
from patchface.faces.locating import Finding
from patchface.faces.patches import CANDIDATES
from patchface.faces.recordio import find_records
from patchface.files import StrPath
from patchface.files.errors import InputError
from patchface.files.writing import exclusive
from patchface.gen.architectures import ARCHITECTURES, PATCHES
from patchface.gen.settings import Settings
from patchface.reproduction.experiments import Experiments
from patchface.reproduction.given import Given
from patchface.reproduction.plan import Plan, plan_of
from patchface.reproduction.report import inputs_of, is_current, method_of, write_report
from patchface.reproduction.scope import PARTS, Scope
from patchface.workflows import cascade_run, sample
from patchface.workflows.engine_choice import settings_for
from patchface.workflows.net_run import claim, trainer_for
from patchface.workflows.prepare import SAMPLE, faces_for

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
    landmarks: StrPath | None = None,
    detector: StrPath | None = None,
    plan: bool = False,
    restart: bool = False,
) -> Reproduction:
    """Run the experiments of both papers that are not finished, and write one report.

    Without `data` a small sample runs. Whatever needs a benchmark that is not given is marked as
    not measured. With `plan`, nothing is trained or written.
    """
    settings = settings or Settings()
    if settings.patches or settings.recipe == "modern":
        raise InputError("A reproduction chooses its own patches, and keeps the papers' recipes.")
    sized = [settings if data else sample.sized(settings, x) for x in ("study", "cascade")]
    scope = Scope(
        settings_for(engine, gpus, sized[0]),
        settings_for(engine, gpus, sized[1]),
        tuple(part.strip().lower() for part in only),
        most_patches,
        (len(PATCHES) if data else 1) if shortlist is None else shortlist,
        candidates,
        keep,
    )
    root = Path(out or f"runs/reproduce{'' if data else '-sample'}")
    if plan:
        people = _people(Path(data)) if data else sample.PEOPLE
        return Reproduction(None, plan_of(scope, people, root, restart=restart))
    if data is not None and not Path(data).exists():
        raise InputError(f"{data} does not exist.")
    # The benchmarks are opened first, so that a wrong path does not show days later.
    given = Given.open(root, Finding(detector=detector), lfw, ytf, splits, attributes, curves)
    claim(root)
    with exclusive(root / ".lock"):
        sets = _sets(data, scope, root, Finding(landmarks, detector), exclude)
        if not restart and is_current(root, inputs_of(root, scope, sets, given)):
            log.info("Everything in %s is finished.", root)
            return Reproduction(root / "report.html")
        plan_of(scope, max(faces.people for faces in sets.values()), root, restart=restart)
        trainer, note = trainer_for(engine, precision, gpus), "" if data else sample.NOTE
        experiments = Experiments(scope, root, trainer, note, restart)
        results = replace(given.results, corners=PATCHES)
        if "patch" in sets:
            experiments.patch_paper(sets["patch"], given, results)
        if "cascade" in sets:
            experiments.cascade_paper(sets["cascade"], given, results)
        method, inputs = method_of(data, scope, sets, given), inputs_of(root, scope, sets, given)
        write_report(root, results, [note] * bool(note), method, inputs)
    return Reproduction(root / "report.html")


def _people(data: Path) -> int:
    if (data / MANIFEST).exists():
        return read_set(data).people
    return len({photo.person for photo in list_photos(data)[0]})


def _sets(
    data: StrPath | None, scope: Scope, root: Path, finding: Finding, exclude: StrPath | None
) -> dict[str, AlignedSet]:
    """For each paper that is to run, faces that its nets can take."""
    wanted = {"patch": bool(scope.families), "cascade": "cascade" in scope.parts}
    sets: dict[str, AlignedSet] = {}
    for paper in (paper for paper, runs in wanted.items() if runs):
        template = _TEMPLATES[paper]
        folder = root / "data" / ("records" if data and find_records(Path(data)) else template)
        hold_out = partial(cascade_run.people_to_hold_out, data)
        faces = faces_for(
            data or SAMPLE, folder, template, finding, hold_out=hold_out, exclude=exclude
        )
        needed = cascade_run.PEOPLE_NEEDED if paper == "cascade" else 2 * MIN_HELD_OUT
        if not (faces.came_aligned or faces.template.name == template):
            log.warning(
                "%s is not aligned to %s, so the %s paper is left out.", data, template, paper
            )
        elif faces.held_out_people < needed:
            raise InputError(
                f"The {paper} paper needs {needed} held-out people, and {faces.root} has "
                f"{faces.held_out_people}. Prepare it with --hold-out."
            )
        else:
            sets[paper] = faces
    if not sets:
        raise InputError(f"No experiment can use {data}. Start from the original photos.")
    return sets
