"""The one report, and what it depends on."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from patchface.eval.report.page import render_page
from patchface.faces.datasets.aligned_set import AlignedSet
from patchface.files import StrPath
from patchface.files.cache import digest
from patchface.files.text import write_json
from patchface.files.writing import write_file
from patchface.gen.architectures import PATCHES
from patchface.gen.settings import Settings
from patchface.inference.network import MANIFEST
from patchface.reproduction import paper_tables
from patchface.reproduction.benchmarks import Benchmarks, stamps
from patchface.reproduction.paper_tables import LFW, YTF, Results
from patchface.reproduction.scope import Scope

FORMAT = 1


def inputs_of(
    root: Path, scope: Scope, sets: dict[str, AlignedSet], given: Benchmarks
) -> dict[str, Any]:
    """Everything that the report depends on, the trained models included."""
    patterns = [
        f"{part}/**/{name}" for part in ("nets", "cascade") for name in (MANIFEST, "*.prototxt")
    ]
    models = sorted(x for pattern in patterns for x in root.glob(pattern))
    arrays = [(name, x.tolist()) for name, x in (*given.subsets.items(), *given.curves.items())]
    return {
        "scope": asdict(scope),
        "data": [faces.content for faces in sets.values()],
        "benchmarks": digest(
            [x.fingerprint for x in (given.lfw, *given.ytf.values()) if x], arrays
        ),
        "models": digest(stamps(models)),
    }


def method_of(
    data: StrPath | None, scope: Scope, sets: dict[str, AlignedSet], given: Benchmarks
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
    method[LFW] = str(given.lfw.benchmark.facts["images"]) if given.lfw else "not given"
    method[YTF] = str(given.ytf["patch"].benchmark.facts["frames"]) if given.ytf else "not given"
    return method


def write_report(root: Path, results: Results, notes: list[str], method: dict[str, str]) -> None:
    papers = {
        "A Patch Strategy for Deep Face Recognition": [*paper_tables.patch_paper(results)],
        "An Efficient and Accurate Face Verification Method Based on CNN Cascade Architecture": [
            *paper_tables.cascade_paper(results)
        ],
    }
    sections = [section for part in papers.values() for section in part]
    pictures = {section.title: section.picture for section in sections if section.picture}
    context = {"papers": papers, "notes": notes, "method": method}
    template = Path(__file__).with_name("reproduction.html.j2")
    page = render_page(template, pictures, not_measured=paper_tables.NOT_MEASURED, **context)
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
            "method": method,
            "results": figures,
            "tables": tables,
        },
    )
