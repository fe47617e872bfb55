"""The report on all pairs and on open-set identification, of a user's people or of BLUFR."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from patchface.eval.error_rates import ErrorRate, ErrorRates
from patchface.eval.rates import Rates, finite
from patchface.eval.report import plots
from patchface.eval.report.folder import write_report
from patchface.eval.report.measures import (
    FALSE_ACCEPTS,
    FALSE_ALARMS,
    HEADLINE_ACCEPTS,
    HEADLINE_ALARMS,
    accepts_title,
    alarms_title,
)
from patchface.eval.report.page import render_page
from patchface.files.columns import aligned_columns
from patchface.files.naming import command

_MOST_GROUPS_SHOWN = 30
"""In the plot and on the terminal. The page and the JSON have them all."""


@dataclass(frozen=True)
class Result:
    verification: Rates
    identification: Rates


@dataclass(frozen=True)
class Impostors:
    """Two photos of two people."""

    score: float
    photos: tuple[str, str]
    people: tuple[str, str]


@dataclass(frozen=True)
class AtThreshold:
    rule: str
    """How the pairs were decided, in words."""
    threshold: float
    everybody: ErrorRates
    groups: Mapping[str, ErrorRates]
    unsure: int | None
    """A count of pairs, if these are the model's own verdicts."""


@dataclass(frozen=True)
class OpenSetReport:
    title: str
    protocol: Literal["people", "blufr"]
    results: Mapping[str, Result]
    """By scorer. The first is the result, and the others stand beside it."""
    impostors: Sequence[Impostors]
    """The highest pairs."""
    method: Mapping[str, object]
    notes: Sequence[str] = ()
    warning: str = ""
    """What stands above the result."""
    verdicts: AtThreshold | None = None
    """A calibrated model's own."""
    common: AtThreshold | None = None
    """At the threshold for one false-accept rate among all pairs."""
    pictures: Mapping[str, bytes] = field(default_factory=dict)

    @property
    def result(self) -> Result:
        return next(iter(self.results.values()))

    @property
    def verification_rate(self) -> float | None:
        """True accepts at 0.1% false accepts; None if that is not measurable."""
        return self._reported_at(self.result.verification, HEADLINE_ACCEPTS)

    @property
    def identification_rate(self) -> float | None:
        """Members who are named rightly at 1% false alarms; None if that is not measurable."""
        return self._reported_at(self.result.identification, HEADLINE_ALARMS)

    @property
    def true_accepts(self) -> dict[float, float | None]:
        return {x: self._reported_at(self.result.verification, x) for x in FALSE_ACCEPTS}

    @property
    def groups(self) -> Mapping[str, ErrorRates]:
        decided = self.common or self.verdicts
        return decided.groups if decided else {}

    def __str__(self) -> str:
        verification, identification = self._tables()
        rows = [["", *self.results], *verification, *identification]
        counts = self.result.verification
        pairs = f"{counts.genuine:,.0f} genuine and {counts.impostors:,.0f} impostor pairs"
        if self.protocol == "blufr":
            pairs = f"the mean less one standard deviation of {len(counts.trials)} trials"
        lines = [self.warning, f"{self.title}: {pairs}"]
        lines += [f"  {x}" for x in aligned_columns(rows, "<" + ">" * len(self.results))]
        for decided in filter(None, [self.verdicts, self.common]):
            rows = [
                ["", "false accepts", "false rejects"],
                *(x[:1] + x[-2:] for x in _rows(decided)),
            ]
            lines.append(f"{decided.rule}, with 95% intervals:")
            lines += [f"  {x}" for x in aligned_columns(rows[: _MOST_GROUPS_SHOWN + 2], "<<<")]
            if (more := len(decided.groups) - _MOST_GROUPS_SHOWN) > 0:
                lines.append(f"  and {more:,} more groups")
        for pair in self.impostors[:1]:
            lines.append(
                f"The highest impostor pair is {' and '.join(pair.photos)}, at {pair.score:.3g}. "
                f"Such pairs are often wrong labels, which {command('audit')} finds."
            )
        return "\n".join(filter(None, [*lines, *self.notes]))

    def write(self, folder: Path) -> None:
        pictures = self._plots() | dict(self.pictures)
        page = render_page(
            Path(__file__).with_name("open_set.html.j2"),
            pictures,
            report=self,
            tables=self._tables(),
            decided=[(x, _rows(x)) for x in (self.verdicts, self.common) if x],
        )
        figures = {name: self._figures(result) for name, result in self.results.items()}
        scorer, *others = figures
        fields = {
            "title": self.title,
            "command": f"eval {self.protocol}",
            "scorer": scorer,
            **figures[scorer],
            "verdicts": self.verdicts and asdict(self.verdicts),
            "common_threshold": self.common and asdict(self.common),
            "groups": {name: asdict(x) for name, x in self.groups.items()},
            "highest_impostors": list(map(asdict, self.impostors)),
            **self.method,
            "notes": list(filter(None, [self.warning, *self.notes])),
            "beside": {name: figures[name] for name in others},
        }
        write_report(folder, page, pictures, fields)

    def _reported(self, rates: Rates) -> np.ndarray:
        if self.protocol == "blufr":
            return np.maximum(rates.mean - rates.deviation, 0)
        return rates.mean

    def _reported_at(self, rates: Rates, rate: float) -> float | None:
        return finite(self._reported(rates)[rates.false_accepts.index(rate)])

    def _figures(self, result: Result) -> dict[str, Any]:
        pairs, search = result.verification, result.identification
        return {
            "verification_rate": self._reported_at(pairs, HEADLINE_ACCEPTS),
            "identification_rate": self._reported_at(search, HEADLINE_ALARMS),
            "true_accepts": {f"{x:g}": self._reported_at(pairs, x) for x in FALSE_ACCEPTS},
            "genuine_pairs": round(pairs.genuine),
            "impostor_pairs": round(pairs.impostors),
            "members": round(search.genuine),
            "strangers": round(search.impostors),
            "verification": {f"{x:g}": pairs.figures(x) for x in FALSE_ACCEPTS},
            "identification": {f"{x:g}": search.figures(x) for x in FALSE_ALARMS},
        }

    def _tables(self) -> tuple[list[list[str]], list[list[str]]]:
        """The rows of verification and of identification: a title, and a cell for each scorer."""

        def cell(rates: Rates, rate: float) -> str:
            if (value := self._reported_at(rates, rate)) is None:
                return "not measurable"
            error = rates.figures(rate)["standard_error"] if self.protocol == "people" else None
            return f"{value:.2%}" + ("" if error is None else f" ± {error:.2%}")

        results = self.results.values()
        verification = [
            [accepts_title(rate), *(cell(x.verification, rate) for x in results)]
            for rate in FALSE_ACCEPTS
        ]
        identification = [
            [alarms_title(rate), *(cell(x.identification, rate) for x in results)]
            for rate in FALSE_ALARMS
        ]
        return verification, identification

    def _plots(self) -> dict[str, bytes]:
        point, own = None, self.verdicts and self.verdicts.everybody
        if own and own.false_accepts and own.false_rejects and own.false_accepts.errors:
            point = own.false_accepts.rate, 1 - own.false_rejects.rate
        pictures = {}
        for name, kind, across, up, marked in (
            ("roc", "verification", "False accepts", "True accepts", point),
            ("identification", "identification", "Strangers named", "Members named rightly", None),
        ):
            found: dict[str, Rates] = {key: getattr(x, kind) for key, x in self.results.items()}
            curves = {key: (x.false_accepts, self._reported(x)) for key, x in found.items()}
            if any(np.isfinite(values).any() for _, values in curves.values()):
                pictures[name] = plots.rates_plot(curves, across, up, marked)
        if groups := list(self.groups.items())[:_MOST_GROUPS_SHOWN]:
            panels = {
                "False accepts": np.array([_limits(x.false_accepts) for _, x in groups]),
                "False rejects": np.array([_limits(x.false_rejects) for _, x in groups]),
            }
            pictures["groups"] = plots.intervals_plot([name for name, _ in groups], panels)
        return pictures


def _rows(decided: AtThreshold) -> list[list[str]]:
    """A name, its people, photos and photos without a face, and both rates."""
    return [
        [
            name,
            *(f"{count:,}" for count in (x.people, x.photos, x.unusable)),
            *map(_with_interval, (x.false_accepts, x.false_rejects)),
        ]
        for name, x in [("All pairs", decided.everybody), *decided.groups.items()]
    ]


def _with_interval(found: ErrorRate | None) -> str:
    if found is None:
        return "no pairs"
    rate, low, high = (
        np.format_float_positional(100 * x, 3, fractional=False, trim="-") for x in _limits(found)
    )
    return f"{rate}% ({low} to {high})"


def _limits(found: ErrorRate | None) -> tuple[float, float, float]:
    return (found.rate, found.low, found.high) if found else (np.nan, np.nan, np.nan)
