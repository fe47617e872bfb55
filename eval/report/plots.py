"""The figures, as PNG bytes. They use no pyplot, and so no window and no global state."""

import io
import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter, PercentFormatter

from patchface.eval.cascade_study import Sweep
from patchface.eval.metrics import OperatingPoint
from patchface.eval.protocol import Outcome

_ACROSS = 4
_LONGEST_LABEL = 36


def roc_plot(
    outcomes: Mapping[str, Outcome],
    published: Mapping[str, np.ndarray] | None = None,
    point: OperatingPoint | None = None,
) -> bytes:
    """True against false accepts, down to the smallest rate that the pairs can show."""
    count = len(outcomes) + len(published or ()) + bool(point)
    figure = Figure(figsize=(6.4, 3.9 + 0.22 * count), layout="constrained")
    axes = _tidy(figure.subplots(), "False accepts", "True accepts")
    lowest = 1.0
    for name, outcome in outcomes.items():
        roc = outcome.roc
        label = f"{_plain(name)}: {outcome.accuracy:.2%} ± {outcome.standard_error:.2%}"
        axes.plot(roc.false_accepts, roc.true_accepts, label=label, linewidth=1.6)
        lowest = min(lowest, roc.true_accepts_at(1 / roc.impostors) or 0)
    for name, points in (published or {}).items():
        axes.plot(*points.T, label=f"Published: {_plain(name)}", linewidth=1, linestyle="--")
    left = min(1 / roc.impostors, 0.1)
    if point:
        at = max(point.false_accepts, left), 1 - point.false_rejects
        lowest = min(lowest, at[1])
        axes.plot(*at, "o", color="black", clip_on=False, label=f"Operating point: {point}")
    axes.set_xscale("log")
    axes.set_xlim(left, 1)
    margin = max(1 - lowest, 0.01) / 25
    axes.set_ylim(max(lowest - margin, 0), 1 + margin)
    axes.xaxis.set_major_formatter(_percents())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside lower center", frameon=False, title="Accuracy ± standard error")
    return _png(figure)


def rates_plot(
    curves: Mapping[str, tuple[Sequence[float], np.ndarray]],
    across: str,
    up: str,
    point: tuple[float, float] | None = None,
) -> bytes:
    """Each named curve's rates against its false-accept rates, and perhaps the model's verdicts."""
    figure = Figure(figsize=(6.4, 3.7), layout="constrained")
    axes = _tidy(figure.subplots(), across, up)
    for number, (name, (false_accepts, rates)) in enumerate(curves.items()):
        marker = "o" if np.isfinite(rates).sum() == 1 else ""
        width = 1.2 if number else 2.6  # so that the first shows where others lie on it
        axes.plot(false_accepts, rates, label=_plain(name), linewidth=width, marker=marker)
    if point:
        axes.plot(*point, "o", color="black", label="its verdicts")
    axes.set_xscale("log")
    axes.set_ylim(max(axes.get_ylim()[0], -0.01), min(axes.get_ylim()[1], 1.003))
    axes.xaxis.set_major_formatter(_percents())
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    return _png(figure)


def intervals_plot(names: Sequence[str], panels: Mapping[str, np.ndarray]) -> bytes:
    """Each panel has, for each name, a share and its two limits."""
    figure = Figure(figsize=(7, 0.9 + 0.3 * len(names)), layout="constrained")
    row, places = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0], range(len(names))
    for axes, (title, values) in zip(row, panels.items(), strict=True):
        middle, low, high = values.T
        _tidy(axes, title, "").hlines(places, low, high, linewidth=1.6)
        axes.plot(middle, places, "o", markersize=5, clip_on=False)
        axes.set_xlim(left=0)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.xaxis.set_major_formatter(_percents())
    row[0].set_yticks(places, [_label(name, place) for place, name in enumerate(names, 1)])
    row[0].set_ylim(len(names) - 0.5, -0.5)
    return _png(figure)


def distributions_plot(outcome: Outcome) -> bytes:
    """Genuine and impostor scores, with the threshold or the span of the thresholds."""
    figure = Figure(figsize=(6.4, 3.3), layout="constrained")
    axes = _tidy(figure.subplots(), "Score", "Pairs")
    low, high = np.quantile(outcome.scores, [0.001, 0.999])
    scores, count = outcome.scores.clip(low, high), min(max(len(outcome.scores) // 20, 12), 70)
    edges = np.linspace(low, max(high, low + 1e-6 * max(abs(low), 1)), count + 1).tolist()
    for name, chosen in (("Genuine", outcome.same), ("Impostor", ~outcome.same)):
        axes.hist(scores[chosen], edges, histtype="stepfilled", alpha=0.6, label=f"{name} pairs")
    least, most = outcome.thresholds.min(), outcome.thresholds.max()
    title = f"Threshold, {least:.3g}" if least == most else f"Thresholds, {least:.3g} to {most:.3g}"
    axes.axvline(least, color="black", linewidth=1, label=title)
    axes.axvline(most, color="black", linewidth=1)
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return _png(figure)


def accuracies_plot(
    series: Mapping[str, Mapping[str, Outcome]], across: str, *, joined: bool = True
) -> bytes:
    """The patch paper's Figures 4 and 5: accuracies and their standard errors, by a label."""
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = _tidy(figure.subplots(), across, "Accuracy")
    for name, outcomes in series.items():
        values, errors = np.transpose([(x.accuracy, x.standard_error) for x in outcomes.values()])
        axes.errorbar(
            [*outcomes], values, errors, fmt="o-" if joined else "o", capsize=3, label=name
        )
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    if any(series):
        figure.legend(loc="outside upper center", ncols=len(series), frameon=False, fontsize=9)
    return _png(figure)


def thresholds_plot(sweeps: Sequence[Sweep]) -> bytes:
    """The cascade paper's Figure 7: accuracy, and the share settled, against each threshold."""
    figure = Figure(figsize=(1.6 + 3 * len(sweeps), 4.6), layout="constrained")
    grid = figure.subplots(2, len(sweeps), sharex="col", sharey="row", squeeze=False)
    for number, (sweep, (above, below)) in enumerate(zip(sweeps, grid.T, strict=True), 1):
        first = number == 1
        _tidy(above, "", "The cascade's accuracy" * first).set_title(f"Stage {number}")
        _tidy(below, f"thr{number}, as a log-likelihood ratio", "Pairs that it settles" * first)
        for axes, values in ((above, sweep.accuracies), (below, sweep.shares)):
            axes.plot(sweep.margins, values, linewidth=1.6)
            axes.axvline(sweep.chosen, color="0.35", linestyle=":", label="calibrated")
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        below.set_ylim(0, 1.03)
        below.legend(frameon=False)
    return _png(figure)


def mistakes_plot(groups: Mapping[str, Sequence[tuple[np.ndarray, str]]]) -> bytes:
    """The cascade paper's Figure 9: under each title, BGR pictures of pairs with their captions."""
    heights = [max(math.ceil(len(pairs) / _ACROSS), 0.3) + 0.2 for pairs in groups.values()]
    figure = Figure(figsize=(7, 1.25 * sum(heights)), layout="constrained")
    panels = figure.subfigures(len(groups), height_ratios=heights, squeeze=False)[:, 0]
    for panel, (title, pairs) in zip(panels, groups.items(), strict=True):
        panel.suptitle(title, x=0.01, horizontalalignment="left")
        for index, (image, caption) in enumerate(pairs, 1):
            axes = panel.add_subplot(math.ceil(len(pairs) / _ACROSS), _ACROSS, index)
            axes.imshow(image[..., ::-1])
            axes.set_title(caption, fontsize=8)
            axes.set_axis_off()
    return _png(figure)


def training_plot(curves: Mapping[str, Mapping[int, float]]) -> bytes:
    """Each named curve over the iterations: losses above, and any accuracies below."""
    accuracies = [name for name in curves if "accuracy" in name.lower()]
    panels = {"Loss": [name for name in curves if name not in accuracies], "Accuracy": accuracies}
    panels = {title: names for title, names in panels.items() if names}
    figure = Figure(figsize=(7, 1.6 + 2.4 * len(panels)), layout="constrained")
    column = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    for axes, (title, names) in zip(column, panels.items(), strict=True):
        _tidy(axes, "Iteration" if axes is column[-1] else "", title)
        for name in names:
            steps, values = zip(*sorted(curves[name].items()), strict=True)
            marker = "o" if len(steps) < 25 else ""
            axes.plot(steps, values, label=_plain(name), linewidth=1.3, marker=marker, markersize=3)
        axes.set_ylim(bottom=min(0, axes.dataLim.y0))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend(frameon=False)
    return _png(figure)


def _plain(text: str) -> str:
    """Between dollar signs, matplotlib would read a formula."""
    return text.replace("$", r"\$")


def _label(name: str, place: int) -> str:
    """A user's name for a row, unless the font lacks its letters."""
    font, half = get_font(findfont(FontProperties())), _LONGEST_LABEL // 2
    if not all(font.get_char_index(ord(letter)) for letter in name):
        return f"Group {place} of the table"
    return _plain(name if len(name) <= _LONGEST_LABEL else f"{name[: half - 1]}…{name[-half:]}")


def _percents() -> FuncFormatter:
    return FuncFormatter(lambda rate, _: f"{100 * rate:g}%")


def _tidy(axes: Axes, across: str, up: str) -> Axes:
    axes.set(xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return axes


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130)
    return buffer.getvalue()
