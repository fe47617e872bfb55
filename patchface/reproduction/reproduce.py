"""From the data to the report: prepare, train what is unfinished, score, and write."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from patchface import benchmark as benchmarks
from patchface.cascade import load_cascade
from patchface.eval import lfw as lfw_files
from patchface.eval import paper_tables
from patchface.eval.curves import read_curves
from patchface.eval.page import render_page
from patchface.eval.paper_tables import CASCADE, HELD_OUT, LFW, YTF, Results, combined_name
from patchface.faces.aligned_set import MANIFEST, MIN_HELD_OUT, AlignedSet, read_set, split_people
from patchface.faces.listing import list_photos
from patchface.faces.locating import Finding
from patchface.faces.patches import CANDIDATES
from patchface.faces.recordio import find_records
from patchface.files import StrPath
from patchface.files.cache import digest
from patchface.files.errors import InputError
from patchface.files.text import read_manifest, write_json
from patchface.files.writing import exclusive, write_file
from patchface.gen.architectures import ARCHITECTURES, PATCHES
from patchface.gen.settings import Settings
from patchface.reproduction.measuring import Measuring, stamps
from patchface.reproduction.patch_study import PatchStudy
from patchface.reproduction.plan import Plan, plan_of
from patchface.reproduction.scope import PARTS, Scope
from patchface.runtime import Runtime
from patchface.subsets import lfw_subsets, measured_subsets
from patchface.workflows import cascade_run, sample
from patchface.workflows.engine_choice import settings_for
from patchface.workflows.net_run import FORMAT, Trainer, claim, trainer_for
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
        return Reproduction(
            None, plan_of(scope, _people(Path(data)) if data else sample.PEOPLE, root)
        )
    if data is not None and not Path(data).exists():
        raise InputError(f"{data} does not exist.")
    # The benchmarks are opened first, so that a wrong path does not show days later.
    tests = _Tests.open(root, Finding(detector=detector), lfw, ytf, splits, attributes, curves)
    claim(root)
    with exclusive(root / ".lock"):
        sets = _sets(data, scope, root, Finding(landmarks, detector))
        if not restart and _is_current(root, _inputs(root, scope, sets, tests)):
            log.info("Everything in %s is finished.", root)
            return Reproduction(root / "report.html")
        job = _Job(
            scope, root, trainer_for(engine, precision, gpus), "" if data else sample.NOTE, restart
        )
        results = replace(tests.results, corners=PATCHES)
        if "patch" in sets:
            job.patch_paper(sets["patch"], tests, results)
        if "cascade" in sets:
            job.cascade_paper(sets["cascade"], tests, results)
        method = _method(data, scope, sets, tests)
        _write(
            root, results, [job.note] * bool(job.note), method, _inputs(root, scope, sets, tests)
        )
    return Reproduction(root / "report.html")


@dataclass(frozen=True)
class _Tests:
    """The benchmarks that were given, and what is known before any model is scored."""

    lfw: Measuring | None
    ytf: dict[str, Measuring]
    """By the paper whose protocol it follows."""
    results: Results

    @classmethod
    def open(
        cls,
        root: Path,
        finding: Finding,
        lfw: StrPath | None,
        ytf: StrPath | None,
        splits: StrPath | None,
        attributes: StrPath | None,
        curves: StrPath | None,
    ) -> "_Tests":
        if ((attributes or curves) and not lfw) or (splits and not ytf):
            raise InputError("--attributes and --curves go with --lfw, and --splits with --ytf.")
        stills, videos, results = None, {}, Results()
        if lfw:
            benchmark = benchmarks.lfw_benchmark(Path(lfw), None, finding)
            stills = Measuring(benchmark, root / "results/lfw", Runtime())
            attributes = attributes or lfw_files.find_beside(Path(lfw), "lfw_attributes.txt")
            curves = curves or (Path(lfw, "roc") if Path(lfw, "roc").is_dir() else None)
            results = Results(
                subsets=lfw_subsets(benchmark, Path(attributes) if attributes else None, ()),
                curves=read_curves(Path(curves)) if curves else {},
                stills=LFW,
            )
        for paper in _TEMPLATES if ytf else ():
            given = Path(splits) if splits else None
            benchmark = benchmarks.ytf_benchmark(Path(ytf or ""), given, finding, paper)
            videos[paper] = Measuring(benchmark, root / f"results/ytf-{paper}", Runtime())
        return cls(stills, videos, results)

    def of(self, paper: str, held_out: benchmarks.Benchmark, root: Path) -> dict[str, Measuring]:
        own = Measuring(held_out, root / "results/held-out", Runtime())
        offered = {HELD_OUT: own, LFW: self.lfw, YTF: self.ytf.get(paper)}
        return {name: measuring for name, measuring in offered.items() if measuring}


@dataclass(frozen=True)
class _Job:
    scope: Scope
    root: Path
    trainer: Trainer
    note: str
    restart: bool

    def patch_paper(self, faces: AlignedSet, tests: _Tests, results: Results) -> None:
        choosing, reported = (
            benchmarks.held_out_benchmark(faces.root, half)
            for half in split_people(faces.held_out(), faces.held_out_people // 2)
        )
        measurings = tests.of("patch", reported, self.root)
        study = PatchStudy(
            faces, choosing, self.scope, self.root / "nets", self.trainer, self.note, self.restart
        )
        for name, model in study.models():
            # YouTube Faces is long, and only Tables 3 and 6 need it.
            in_tables = name.endswith((combined_name("", 2), paper_tables.finetuned_name("")))
            for title, measuring in measurings.items():
                if title != YTF or in_tables:
                    results.outcomes[name, title] = measuring(load_cascade(model.folder))[0]
        results.combinations = study.combinations
        stills = measurings[results.stills].benchmark
        results.subsets = {
            **results.subsets,
            **measured_subsets(stills, faces.template, Runtime().cores),
        }

    def cascade_paper(self, faces: AlignedSet, tests: _Tests, results: Results) -> None:
        model, unseen = cascade_run.train_cascade(
            faces,
            self.scope.cascade_settings,
            self.root / "cascade",
            self.trainer,
            self.note,
            candidates=self.scope.candidates,
            keep=self.scope.keep,
            restart=self.restart,
        )
        held_out = benchmarks.held_out_benchmark(faces.root, unseen)
        for title, measuring in tests.of("cascade", held_out, self.root).items():
            results.outcomes[CASCADE, title], figures, folder = measuring(model)
            if title == results.stills:
                results.cascade = figures
                results.pictures = {x.stem: x.read_bytes() for x in folder.glob("*.png")}


def _people(data: Path) -> int:
    if (data / MANIFEST).exists():
        return read_set(data).people
    return len({photo.person for photo in list_photos(data)[0]})


def _sets(
    data: StrPath | None, scope: Scope, root: Path, finding: Finding
) -> dict[str, AlignedSet]:
    """For each paper that is to run, faces that its nets can take."""
    wanted = {"patch": bool(scope.families), "cascade": "cascade" in scope.parts}
    sets: dict[str, AlignedSet] = {}
    for paper in (paper for paper, runs in wanted.items() if runs):
        template = _TEMPLATES[paper]
        folder = root / "data" / ("records" if data and find_records(Path(data)) else template)
        hold_out = partial(cascade_run.people_to_hold_out, data)
        faces = faces_for(data or SAMPLE, folder, template, finding, hold_out=hold_out)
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


def _inputs(root: Path, scope: Scope, sets: dict[str, AlignedSet], tests: _Tests) -> str:
    """A digest of everything that the report depends on, the trained models included."""
    names = ("model.json", "weights.caffemodel")
    models = sorted(
        x for part in ("nets", "cascade") for n in names for x in (root / part).rglob(n)
    )
    arrays = (*tests.results.subsets.items(), *tests.results.curves.items())
    return digest(
        asdict(scope),
        [faces.content for faces in sets.values()],
        [x.key for x in (tests.lfw, *tests.ytf.values()) if x],
        [(name, array.tolist()) for name, array in arrays],
        stamps(models),
    )


def _is_current(root: Path, inputs: str) -> bool:
    written = all((root / name).exists() for name in ("report.json", "report.html"))
    return written and read_manifest(root / "report.json", FORMAT, dict).get("inputs") == inputs


def _method(
    data: StrPath | None, scope: Scope, sets: dict[str, AlignedSet], tests: _Tests
) -> dict[str, str]:
    method = {"Data": str(data or "the ORL sample")}
    for paper, faces in sets.items():
        settings = scope.patch_settings if paper == "patch" else scope.cascade_settings
        changed = [f"{k} {v}" for k, v in asdict(settings).items() if v != getattr(Settings(), k)]
        method[f"The {paper} paper's nets"] = (
            f"{faces.images:,} faces of {faces.people:,} people, with {faces.held_out_people} "
            f"more held out; {', '.join(changed) or 'the full size and schedule'}"
        )
    if "patch" in sets:
        method["Joint nets tried for each count"] = f"up to {min(scope.shortlist, len(PATCHES))}"
    method[LFW] = str(tests.lfw.benchmark.facts["images"]) if tests.lfw else "not given"
    method[YTF] = str(tests.ytf["patch"].benchmark.facts["frames"]) if tests.ytf else "not given"
    return method


def _write(
    root: Path, results: Results, notes: list[str], method: dict[str, str], inputs: str
) -> None:
    papers = {
        "A Patch Strategy for Deep Face Recognition": [*paper_tables.patch_paper(results)],
        "An Efficient and Accurate Face Verification Method Based on CNN Cascade Architecture": [
            *paper_tables.cascade_paper(results)
        ],
    }
    sections = [section for part in papers.values() for section in part]
    pictures = {section.title: section.picture for section in sections if section.picture}
    context = {"papers": papers, "notes": notes, "method": method}
    page = render_page("reproduction", pictures, not_measured=paper_tables.NOT_MEASURED, **context)
    figures: list[dict[str, Any]] = [
        {
            "model": model,
            "benchmark": title,
            "accuracy": x.accuracy,
            "standard_error": x.standard_error,
        }
        for (model, title), x in results.outcomes.items()
    ]
    tables = [{k: v for k, v in asdict(x).items() if k != "picture"} for x in sections]
    write_file(root / "report.html", page)
    write_json(
        root / "report.json",
        {
            "format": FORMAT,
            "inputs": inputs,
            "method": method,
            "results": figures,
            "tables": tables,
        },
    )
