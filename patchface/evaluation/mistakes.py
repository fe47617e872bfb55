"""A report's worst mistakes as pictures, which is the cascade paper's Figure 9."""

import numpy as np

from patchface.eval.report.plots import mistakes_plot
from patchface.eval.report.report import Report
from patchface.evaluation.benchmark import Benchmark
from patchface.faces.alignment import Template

_SHOWN = 8


def mistakes_picture(report: Report, benchmark: Benchmark, template: Template) -> bytes:
    """The wrong verdicts of each kind, the most confident first, and any that are unsure."""
    pairs, decisions, accepted = benchmark.pairs, report.decisions, report.accepted
    scores, unsure = report.outcome.scores, np.zeros(len(accepted), bool)
    if decisions:
        scores, unsure = decisions.scores, decisions.unsure
    kinds = {
        "False rejects": (pairs.same & ~accepted & ~unsure, scores),
        "False accepts": (~pairs.same & accepted, -scores),
    }
    if unsure.any():
        kinds["Unsure"] = unsure, -scores

    def shown(pair: int) -> tuple[np.ndarray, str]:
        photos = (benchmark.photos[side[pair]] for side in (pairs.first, pairs.second))
        caption = f"{scores[pair]:.3g}"
        if decisions and report.cascade:
            caption += f" at stage {decisions.stage[pair] + 1}"
        if unsure[pair]:
            caption += ", genuine" if pairs.same[pair] else ", impostors"
        return np.hstack([photo.crop(template).image for photo in photos]), caption

    rows = {}
    for title, (is_kind, rank) in kinds.items():
        found = np.flatnonzero(is_kind)
        worst = found[np.argsort(rank[found])][:_SHOWN]
        rows[f"{title}: {len(worst)} of {len(found)}"] = list(map(shown, worst))
    return mistakes_plot(rows)
