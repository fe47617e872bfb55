"""Our results, laid beside each table and figure of the two papers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from patchface.eval.comparison import compare
from patchface.eval.datasets.variations import VARIATIONS
from patchface.eval.protocol import Outcome
from patchface.eval.report.plots import accuracies_plot, roc_plot
from patchface.reproduction import papers

HELD_OUT, LFW, YTF = "held-out people", "LFW", "YouTube Faces"
CASCADE = "The cascade"
NOT_MEASURED = "not measured"
FAMILIES = ("Alex", "Res")


@dataclass
class Results:
    """Whatever was measured. The rest is shown as not measured."""

    outcomes: dict[tuple[str, str], Outcome] = field(default_factory=dict)
    """Under a model's name and a benchmark's."""
    corners: Sequence[tuple[int, int]] = ()
    combinations: dict[str, list[int]] = field(default_factory=dict)
    """For each method, the patches in the order in which they were chosen."""
    subsets: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Masks of the pairs of `stills`."""
    cascade: Mapping[str, Any] = field(default_factory=dict)
    pictures: Mapping[str, bytes] = field(default_factory=dict)
    """The cascade's figures and pictures on `stills`."""
    curves: Mapping[str, np.ndarray] = field(default_factory=dict)
    stills: str = HELD_OUT
    """The benchmark of photos that figures are drawn for."""

    def cell(self, model: str, benchmark: str) -> str:
        outcome = self.outcomes.get((model, benchmark))
        return _cell((outcome.accuracy, outcome.standard_error) if outcome else None)

    def verdicts(self, first: str, second: str) -> list[str]:
        return [
            f"On {benchmark}, {compare(a, b).sentence(first, second)}"
            for benchmark in (HELD_OUT, LFW, YTF)
            if (a := self.outcomes.get((first, benchmark)))
            and (b := self.outcomes.get((second, benchmark)))
        ]


@dataclass(frozen=True)
class Section:
    title: str
    caption: str
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    verdicts: Sequence[str] = ()
    picture: bytes | None = None


def single_name(patch: int) -> str:
    return f"Patch {patch + 1}"


def combined_name(method: str, count: int) -> str:
    return f"{method} with {count} {'patch' if count == 1 else 'patches'}"


def finetuned_name(method: str) -> str:
    return f"{method} after centre loss"


def patch_paper(results: Results) -> Iterator[Section]:
    yield _figure_4(results)
    yield _figure_5(results)
    best = {method: combined_name(method, 2) for method in papers.PATCH_TABLE_3}
    yield Section(
        "Table 3: joint against separate training",
        "Softmax alone, with each method's best two patches.",
        ["Method", "Held-out people", LFW, "LFW, the paper", YTF, "YouTube Faces, the paper"],
        [
            [
                method,
                results.cell(name, HELD_OUT),
                results.cell(name, LFW),
                lfw,
                results.cell(name, YTF),
                ytf,
            ]
            for (method, name), (lfw, ytf) in zip(
                best.items(), papers.PATCH_TABLE_3.values(), strict=True
            )
        ],
        [x for f in FAMILIES for x in results.verdicts(best[f"Joint-{f}"], best[f"Separate-{f}"])],
    )
    yield _table_4(results, best)
    finetuned = {f"Joint-{family}": finetuned_name(f"Joint-{family}") for family in FAMILIES}
    gains = [x for method, name in finetuned.items() for x in results.verdicts(name, best[method])]
    caption = "The joint nets after the centre-loss stage."
    yield _ranking(results, "Table 5: LFW", caption, LFW, finetuned, papers.PATCH_TABLE_5, gains)
    yield _ranking(results, "Table 6: YouTube Faces", caption, YTF, finetuned, papers.PATCH_TABLE_6)


def cascade_paper(results: Results) -> Iterator[Section]:
    yield _table_1(results)
    settled = [
        [f"Stage {x['stage']}", f"{100 * x['share']:.1f}", paper]
        for x, paper in zip(results.cascade.get("stages", ()), ("75", "23", "2"), strict=False)
    ]
    if results.cascade:
        settled.append(["ms a face", f"{results.cascade['mean_milliseconds']:.1f}", "20.3"])
    yield Section(
        "Figure 7: the thresholds",
        f"On {results.stills}. The paper's time is from another CPU and its own nets.",
        ["Pairs settled, %", "Ours", "The paper, on LFW"],
        settled,
        picture=results.pictures.get("thresholds"),
    )
    own, caption = {CASCADE: CASCADE}, "By the cascade's own decisions."
    yield _ranking(results, "Table II: LFW", caption, LFW, own, papers.CASCADE_TABLE_2)
    yield _figure_8(results)
    yield Section(
        "Figure 9: wrong verdicts",
        f"On {results.stills}.",
        picture=results.pictures.get("mistakes"),
    )
    yield _ranking(results, "Table III: YouTube Faces", caption, YTF, own, papers.CASCADE_TABLE_3)


def _cell(figure: tuple[float, float] | None) -> str:
    return f"{100 * figure[0]:.2f} ± {100 * figure[1]:.2f}" if figure else NOT_MEASURED


def _figure_4(results: Results) -> Section:
    names = {f"{x}, {y}": single_name(n) for n, (x, y) in enumerate(results.corners)}
    drawn = {at: x for at, n in names.items() if (x := results.outcomes.get((n, results.stills)))}
    across = f"The patch's corner; on {results.stills}"
    return Section(
        "Figure 4: each patch alone",
        "ResNet's CNN-1, with softmax alone. The paper's text gives only two of its six values on "
        "LFW, 94.78 and 93.57, which are those of the two patches that it keeps.",
        ["Patch", "Corner", "Held-out people", LFW],
        [[n, at, results.cell(n, HELD_OUT), results.cell(n, LFW)] for at, n in names.items()],
        picture=accuracies_plot({"": drawn}, across, joined=False) if drawn else None,
    )


def _figure_5(results: Results) -> Section:
    counts, methods = range(len(results.corners) + 1), list(papers.PATCH_TABLE_3)
    drawn = {
        method: {
            str(count): outcome
            for count in counts
            if (outcome := results.outcomes.get((combined_name(method, count), results.stills)))
        }
        for method in results.combinations
    }
    rows = [
        [str(count), *(results.cell(combined_name(x, count), results.stills) for x in methods)]
        for count in counts
    ]
    orders = (results.combinations.get(method, ()) for method in methods)
    rows.append(["Order of choice", *(", ".join(str(n + 1) for n in x) for x in orders)])
    return Section(
        "Figure 5: the whole face with its best patches",
        f"On {results.stills}. Patches are added greedily, on other held-out people than those "
        "reported here. In the paper, accuracy rises up to two patches and then levels off.",
        ["Patches", *methods],
        rows,
        picture=accuracies_plot(drawn, f"Patches; on {results.stills}") if drawn else None,
    )


def _table_4(results: Results, best: Mapping[str, str]) -> Section:
    masks = [results.subsets.get(name) for name in VARIATIONS]
    rows = [["Our pairs", *(NOT_MEASURED if x is None else f"{x.sum():,}" for x in masks)]]
    for method, paper in papers.PATCH_TABLE_4.items():
        outcome = results.outcomes.get((best[method], results.stills))
        ours = (None if mask is None or not outcome else outcome.on(mask) for mask in masks)
        rows += [[method, *map(_cell, ours)], [f"{method}, the paper", *paper]]
    return Section(
        "Table 4: variations",
        f"On {results.stills}, with binomial errors. The subsets are our own, since the paper's "
        "were never published. Occlusion and expression need LFW's attribute file.",
        ["Method", *map(str.capitalize, VARIATIONS)],
        rows,
    )


def _ranking(
    results: Results,
    title: str,
    caption: str,
    benchmark: str,
    ours: Mapping[str, str],
    printed: Mapping[str, str],
    verdicts: Sequence[str] = (),
) -> Section:
    shown = [HELD_OUT, LFW] if benchmark == LFW else [benchmark]
    return Section(
        title,
        caption,
        ["Method", *(x[0].upper() + x[1:] for x in shown), f"{benchmark}, as the paper gives it"],
        [
            [name, *(results.cell(ours[name], x) if name in ours else "" for x in shown), paper]
            for name, paper in printed.items()
        ],
        verdicts,
    )


def _table_1(results: Results) -> Section:
    nets = iter(papers.CASCADE_NETS)
    rows = [
        [
            row["method"],
            _cell((row["accuracy"], row["standard_error"])),
            f"{row['milliseconds']:.1f}",
            *(papers.CASCADE_STAGES.get(row["method"]) or next(nets, ("", ""))),
        ]
        for row in results.cascade.get("table", ())
    ]
    return Section(
        "Table I: each net and stage",
        "Single nets are scored by Euclidean distance, and stages by the large-margin metric. The "
        "paper does not say where its patches lie, so ours differ.",
        ["Method", f"On {results.stills}", "ms", "LFW, the paper", "ms, the paper"],
        rows,
    )


def _figure_8(results: Results) -> Section:
    names = [CASCADE, *(finetuned_name(f"Joint-{family}") for family in FAMILIES)]
    ours = {
        x: results.outcomes[key] for x in names if (key := (x, results.stills)) in results.outcomes
    }
    beside = (
        "Dashed curves are published ones."
        if results.curves
        else "Published curves are shown on LFW, if a folder of them is given."
    )
    picture = roc_plot(ours, results.curves) if ours else None
    return Section("Figure 8: ROC curves", f"On {results.stills}. {beside}", picture=picture)
