"""The report of a fine-tuning: the original and the tuned model, on the same pairs."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from patchface.eval.comparison import Comparison, compare
from patchface.eval.report.page import render_page
from patchface.eval.report.plots import roc_plot
from patchface.eval.report.report import Report, figures_of
from patchface.files.naming import argument
from patchface.files.text import write_json
from patchface.files.writing import write_file

_SAME_PEOPLE = (
    "The choice was made on these same held-out people, so a gain that only just passes the tests "
    "is likely to be overstated."
)


@dataclass(frozen=True)
class BeforeAndAfter:
    title: str
    people: int
    original: Report
    tuned: Report

    @cached_property
    def comparison(self) -> Comparison:
        return compare(self.tuned.outcome, self.original.outcome)

    @property
    def is_better(self) -> bool:
        return self.comparison.difference > 0 and self.comparison.is_shown

    @property
    def reports(self) -> dict[str, Report]:
        return {"original": self.original, "tuned": self.tuned}

    @property
    def finding(self) -> str:
        found = self.comparison
        change = "better" if found.difference > 0 else "worse"
        if not found.is_shown:
            return f"The two do not differ significantly ({found.tests})."
        points = f"{abs(100 * found.difference):.2f} ± {100 * found.standard_error:.2f} points"
        return f"The tuned model is {change} by {points} ({found.tests})."

    def fields(self) -> dict[str, Any]:
        models = {
            name: figures_of(x.outcome)
            | {
                "scorer": next(iter(x.outcomes)),
                "precision": x.method["precision"],
                "verdicts": asdict(x.operating_point) if x.decisions else None,
                "warning": x.warning,
            }
            for name, x in self.reports.items()
        }
        return {"title": self.title, "people": self.people, **models, **asdict(self.comparison)}

    def __str__(self) -> str:
        before, after = (
            f"{1 - x.accuracy:.2%} ± {x.standard_error:.2%}" for x in self.reports.values()
        )
        counts = f"{self.people:,} people, {len(self.original.outcome.same):,} pairs"
        verdicts = [
            f"the {name} model's verdicts have {x.operating_point}"
            for name, x in self.reports.items()
            if x.decisions
        ]
        errors = f"error {before} before, and {after} after"
        return "\n  ".join([counts, errors, *verdicts, self.finding])


@dataclass(frozen=True)
class TuningReport:
    title: str
    chosen: Literal["tuned", "original"]
    held_out: BeforeAndAfter
    good: BeforeAndAfter | None
    """None if no good photos could be had."""
    method: Mapping[str, object]
    notes: Sequence[str] = ()

    @property
    def decision(self) -> str:
        if self.chosen == "original":
            fault = "got no threshold" if self.held_out.is_better else "was not shown to be better"
            return f"The original model is kept: the tuned one {fault}."
        kept = "The tuned model is kept: it beats the original on held-out people."
        if self.good and self.good.comparison.is_shown and not self.good.is_better:
            return f"{kept} On good photos it is worse, so use the original for those."
        return kept

    @property
    def caveats(self) -> list[str]:
        unmeasured = f"The cost on good photos was not measured. Name some with {argument('good')}."
        return [_SAME_PEOPLE, *([] if self.good else [unmeasured]), *self.notes]

    def __str__(self) -> str:
        lines = [f"{self.title}, on held-out photos: {self.held_out}"]
        if self.good:
            lines.append(f"On good photos, from {self.good.title}: {self.good}")
        return "\n".join([*lines, *self.caveats, self.decision])

    def write(self, folder: Path) -> None:
        parts = {"held_out": self.held_out} | ({"good": self.good} if self.good else {})
        pictures = {
            key: roc_plot({name: x.outcome for name, x in part.reports.items()})
            for key, part in parts.items()
        }
        template = Path(__file__).with_name("tuning.html.j2")
        fields = {key: part.fields() for key, part in parts.items()}
        page = render_page(template, pictures, report=self, parts=parts, fields=fields)
        (folder / "report.json").unlink(missing_ok=True)  # it vouches for the page
        write_file(folder / "report.html", page)
        summary = {"title": self.title, "chosen": self.chosen, "good": None} | fields
        write_json(folder / "report.json", {**summary, **self.method, "notes": self.caveats})
