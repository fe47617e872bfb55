"""The report of a comparison: each two of several reports, with their paired tests."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from patchface.eval.comparison import LEVEL, Comparison, RateComparison, finding
from patchface.eval.report.folder import write_report
from patchface.eval.report.page import render_page
from patchface.files.columns import aligned_columns


@dataclass(frozen=True)
class Entry:
    title: str
    scorer: str
    figures: Mapping[str, float]
    """By measure."""


@dataclass(frozen=True)
class Difference:
    measure: str
    first: str
    second: str
    test: Comparison | RateComparison
    adjusted_p: float
    """By Holm's method, over all of a comparison's differences."""

    @property
    def is_significant(self) -> bool:
        return self.adjusted_p < LEVEL

    def __str__(self) -> str:
        adjusted = f"; adjusted, p = {self.adjusted_p:.2g}" if self.adjusted_p > self.test.p else ""
        tests = self.test.tests + adjusted
        return finding(self.first, self.second, self.test, self.is_significant, tests)


@dataclass(frozen=True)
class ComparisonReport:
    entries: Mapping[str, Entry]
    """By the report's folder."""
    differences: Sequence[Difference]
    notes: Sequence[str]

    @property
    def measures(self) -> list[str]:
        return list(dict.fromkeys(x.measure for x in self.differences))

    def __str__(self) -> str:
        lines = list(self.notes)
        for measure in self.measures:
            table = aligned_columns(self._rows(measure), "<<<>")
            findings = [str(x) for x in self.differences if x.measure == measure]
            lines += [f"{measure}:", *(f"  {line}" for line in table + findings)]
        return "\n".join(lines)

    def write(self, folder: Path) -> None:
        tables = {measure: self._rows(measure) for measure in self.measures}
        template = Path(__file__).with_name("differences.html.j2")
        differences = [
            {"measure": x.measure, "first": x.first, "second": x.second, **asdict(x.test)}
            | {"p": x.test.p, "adjusted_p": x.adjusted_p, "significant": x.is_significant}
            for x in self.differences
        ]
        fields = {
            "command": "eval compare",
            "reports": {name: asdict(x) for name, x in self.entries.items()},
            "differences": differences,
            "notes": list(self.notes),
        }
        write_report(folder, render_page(template, {}, report=self, tables=tables), {}, fields)

    def _rows(self, measure: str) -> list[list[str]]:
        ranked = sorted(self.entries.items(), key=lambda item: -item[1].figures[measure])
        return [[name, x.title, x.scorer, f"{x.figures[measure]:.2%}"] for name, x in ranked]
