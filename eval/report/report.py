"""A report: the figures as JSON, every score, the ROC curve, and one page that needs no other."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from patchface.eval.datasets.score_file import write_scores
from patchface.eval.metrics import OperatingPoint
from patchface.eval.protocol import Outcome
from patchface.eval.report.folder import write_report
from patchface.eval.report.page import render_page
from patchface.eval.report.plots import distributions_plot, roc_plot
from patchface.eval.scoring.cascade import Decisions

FALSE_ACCEPT_RATES = (0.1, 0.01, 0.001, 0.0001)


@dataclass(frozen=True)
class Report:
    title: str
    outcomes: Mapping[str, Outcome]
    """By scorer. The first is the result, and the others stand beside it."""
    method: Mapping[str, object] = field(default_factory=dict)
    notes: Sequence[str] = ()
    names: Sequence[tuple[str, str]] | None = None
    """The two photos of each pair."""
    cascade: Mapping[str, Any] = field(default_factory=dict)
    """A cascade's own figures: `stages`, `mean_milliseconds` and `table`."""
    pictures: Mapping[str, bytes] = field(default_factory=dict)
    subsets: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Masks of the pairs, on which the result is given too."""
    decisions: Decisions | None = None
    """The model's verdicts as it ships, if it is scored by its own scorer."""
    warning: str = ""
    """What stands above the result."""

    @property
    def accepted(self) -> np.ndarray:
        """By the model's verdicts if there are any, and else by the protocol's thresholds."""
        if self.decisions:
            return self.decisions.same
        return self.outcome.scores >= self.outcome.thresholds

    @property
    def operating_point(self) -> OperatingPoint:
        return OperatingPoint.of(self.accepted, self.outcome.same)

    @property
    def unsure(self) -> int | None:
        return int(self.decisions.unsure.sum()) if self.decisions else None

    @property
    def subset_figures(self) -> dict[str, dict[str, Any]]:
        figures = {}
        for name, mask in self.subsets.items():
            accuracy, error = self.outcome.on(mask) or (None, None)
            figures[name] = {
                "pairs": int(mask.sum()),
                "accuracy": accuracy,
                "standard_error": error,
            }
        return figures

    @property
    def outcome(self) -> Outcome:
        return next(iter(self.outcomes.values()))

    @property
    def accuracy(self) -> float:
        return self.outcome.accuracy

    @property
    def standard_error(self) -> float:
        return self.outcome.standard_error

    def __str__(self) -> str:
        width = max(map(len, self.outcomes))
        lines = [
            f"  {name:<{width}}  {x.accuracy:.2%} ± {x.standard_error:.2%}"
            f"   AUC {x.roc.area:.4f}   equal error rate {x.roc.equal_error_rate:.2%}"
            for name, x in self.outcomes.items()
        ]
        if self.decisions:
            point, unsure = self.operating_point, f"{self.unsure:,} pairs unsure"
            lines.append(f"  its verdicts are {point.accuracy:.2%} right: {point}, {unsure}")
        lines += [
            f"  stage {x['stage']} settles {x['share']:.1%} of the pairs; alone it is "
            f"{x['accuracy']:.2%} accurate; its nets take {x['milliseconds']:.1f} ms"
            for x in self.cascade.get("stages", ())
        ]
        if self.cascade:
            lines.append(f"  a face takes {self.cascade['mean_milliseconds']:.1f} ms on one core")
        lines += [
            f"  {name}: {x['pairs']:,} pairs"
            + (f", {x['accuracy']:.2%} ± {x['standard_error']:.2%}" if x["pairs"] else "")
            for name, x in self.subset_figures.items()
        ]
        counts = f"{len(self.outcome.same):,} pairs in {len(self.outcome.fold_accuracies)} folds"
        return "\n".join(
            filter(None, [self.warning, f"{self.title}: {counts}", *lines, *self.notes])
        )

    def write(self, folder: Path) -> None:
        figures = {name: figures_of(outcome) for name, outcome in self.outcomes.items()}
        shown, own = self.outcome, self.decisions
        if own:
            shown = replace(shown, scores=own.scores, thresholds=own.thresholds)
        curves: dict[str, Outcome] = {}
        for name, outcome in self.outcomes.items():
            if not any(np.array_equal(outcome.scores, x.scores) for x in curves.values()):
                curves[name] = outcome
        pictures = {
            "roc": roc_plot(curves, point=self.operating_point),
            "distributions": distributions_plot(shown),
            **self.pictures,
        }
        page = render_page(
            Path(__file__).with_name("report.html.j2"),
            pictures,
            report=self,
            figures=figures,
            main=next(iter(figures.values())),
        )
        scorer, *others = figures
        fields = {
            "title": self.title,
            "scorer": scorer,
            **figures[scorer],
            "operating_point": asdict(self.operating_point),
            "unsure": self.unsure,
            **self.cascade,
            **({"subsets": self.subset_figures} if self.subsets else {}),
            **self.method,
        } | {
            "notes": list(filter(None, [self.warning, *self.notes])),
            "beside": {name: figures[name] for name in others},
        }
        unsure = own.unsure if own else None
        scores = partial(write_scores, outcome=self.outcome, names=self.names, unsure=unsure)
        write_report(folder, page, pictures, fields, scores)


def figures_of(outcome: Outcome) -> dict[str, Any]:
    roc = outcome.roc
    return {
        "accuracy": outcome.accuracy,
        "standard_error": outcome.standard_error,
        "pairs": len(outcome.same),
        "auc": roc.area,
        "equal_error_rate": roc.equal_error_rate,
        "true_accepts": {f"{rate:g}": roc.true_accepts_at(rate) for rate in FALSE_ACCEPT_RATES},
        "folds": [
            {
                "fold": fold,
                "pairs": int((outcome.fold == fold).sum()),
                "accuracy": accuracy,
                "threshold": _sole(outcome.thresholds[outcome.fold == fold]),
            }
            for fold, accuracy in outcome.fold_accuracies.items()
        ],
    }


def _sole(thresholds: np.ndarray) -> float | None:
    """A fold's one threshold. Under a cascade, each pair has that of the stage that settled it."""
    return float(thresholds[0]) if (thresholds == thresholds[0]).all() else None
