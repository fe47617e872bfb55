"""A model on any pairs of photos: the part that every benchmark shares."""

from dataclasses import replace

import numpy as np

from patchface.eval.report.report import Report
from patchface.eval.scoring.cascade import decide_pairs
from patchface.eval.scoring.fitting import ScorerSettings
from patchface.evaluation.benchmark import Benchmark
from patchface.evaluation.cascade import with_cascade
from patchface.evaluation.features import embed_photos, fitting_fact, template_names
from patchface.evaluation.mistakes import mistakes_picture
from patchface.model.model import Model
from patchface.model.provenance import overlap_warning


def assess(
    model: Model,
    benchmark: Benchmark,
    settings: ScorerSettings | None = None,
    mirror: bool | None = None,
    *,
    mistakes: bool = False,
) -> Report:
    """With a scorer fitted inside each fold or, if `settings` is None, the model's own.

    The report shows the faces of its worst `mistakes` if asked to, and always for a cascade.
    """
    embedded = embed_photos(model, benchmark.photos, mirror, is_own=settings is None)
    features, widths = embedded.features, embedded.widths
    facts = {**benchmark.facts, **embedded.facts, "fitting": _fitting(model, settings, benchmark)}
    notes = [*model.notes, *benchmark.notes, *embedded.notes]
    templates = template_names(model)
    if (given := benchmark.photos[0].warp_from) and given.name != templates:
        notes.append(
            f"The faces came aligned to {given.name}, and were warped to {templates}. Where that "
            "reaches past their edge, the edge was repeated, which can cost accuracy."
        )
    report = Report(f"{model.label} on {benchmark.title}", {}, facts, notes, benchmark.pair_names)

    if settings:
        outcome = benchmark.fitted(settings, features, widths)
        report = replace(report, outcomes={settings.name: outcome})
    else:
        report = _as_it_ships(report, model, benchmark, features)
    if mistakes or report.cascade:
        picture = mistakes_picture(report, benchmark, model.networks[0].preprocessing.template)
        report = replace(report, pictures={**report.pictures, "mistakes": picture})
    if "cosine" in report.outcomes:
        return report
    cosine = benchmark.fitted(ScorerSettings("cosine"), features, widths)
    return replace(report, outcomes={**report.outcomes, "cosine": cosine})


def _as_it_ships(
    report: Report, model: Model, benchmark: Benchmark, features: np.ndarray
) -> Report:
    warning = benchmark.warning or overlap_warning(model, benchmark.photos, benchmark.people)
    decisions = decide_pairs(model.scorers, features, benchmark.pairs)
    report = replace(report, decisions=decisions, warning=warning)
    if len(model.stages) > 1:
        return with_cascade(report, model, benchmark, features, decisions.stage)
    scores = decisions.scores
    if benchmark.training is not None:
        scores = np.r_[scores, decide_pairs(model.scorers, features, benchmark.training).scores]
    outcome = benchmark.outcome(scores)
    fixed = replace(outcome, thresholds=decisions.thresholds)
    name = model.scorers[0].scorer.name
    return replace(report, outcomes={name: outcome, "at its own threshold": fixed})


def _fitting(model: Model, settings: ScorerSettings | None, benchmark: Benchmark) -> str:
    source = (
        "for each fold on the others" if benchmark.training is None else "on the training pairs"
    )
    return fitting_fact(model, settings, source)
