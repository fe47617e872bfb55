"""A model on any pairs of photos: the part that every benchmark shares."""

from dataclasses import replace
from itertools import accumulate

import numpy as np

from patchface.benchmark import Benchmark
from patchface.cascade import Cascade
from patchface.embedding import Embedding, embed_cached, features_of, milliseconds
from patchface.eval.cascade_study import CascadeStudy, TableRow
from patchface.eval.fitting import PLAIN, Method, plain_scorer
from patchface.eval.plots import mistakes_plot, thresholds_plot
from patchface.eval.report import Report
from patchface.faces.reader import FaceReader
from patchface.files.errors import InputError
from patchface.runtime import Runtime

_MISTAKES_SHOWN = 8


def assess(
    model: Cascade,
    benchmark: Benchmark,
    runtime: Runtime,
    method: Method | None = None,
    mirror: bool | None = None,
) -> Report:
    """With a scorer fitted inside each fold or, if `method` is None, the model's own."""
    if method is None and mirror not in (None, model.mirror):
        raise InputError(
            "Mirroring is part of a model's calibration. Name a --scorer to change it."
        )
    mirror = model.mirror if method is None else mirror is not False
    # A threshold is the best of many near-equals, so for a weak model even a harmless change in
    # the scores can move the accuracy by tenths of a point. Hence fp32, unless it was calibrated.
    runtimes = [runtime.settled(net, exact=True) for net in model.nets]
    reader = benchmark.reader(model, runtime.cores)
    columns, default_crops = [], 0
    for net, settled in zip(model.nets, runtimes, strict=True):
        results = embed_cached(net, benchmark.photos, reader, settled, mirror=mirror)
        columns.append(features_of(results))
        default_crops = sum(isinstance(x, Embedding) and x.default_crop for x in results)
        del results  # as large as the features, which for videos is gigabytes

    templates = ", ".join(dict.fromkeys(net.preprocessing.template.name for net in model.nets))
    facts = {
        **benchmark.facts,
        "model": str(model.folder),
        "model_digest": " ".join(net.digest[:8] for net in model.nets),
        "engine": runtime.engine,
        "precision": ", ".join(dict.fromkeys(settled.precision for settled in runtimes)),
        "photos": len(benchmark.photos),
        "alignment": f"{templates}: {reader.description}",
        "default_crops": default_crops,
        "mirror": mirror,
        "dimensions": sum(column.shape[1] for column in columns),
        "fitting": _fitting(model, method),
    }
    missed = [f"No face was found in {default_crops} photos, so their middle was used."]
    notes = [*model.notes, *benchmark.notes, *missed * bool(default_crops)]
    if method is None:
        notes += dict.fromkeys(filter(None, map(runtime.caveat, model.nets)))
    if (given := benchmark.finding.realign_from) and given.name != templates:
        notes.append(
            f"The faces came aligned to {given.name}, and were warped to {templates}. Where that "
            "reaches past their edge, the edge was repeated, which can cost accuracy."
        )
    report = Report(f"{model.label} on {benchmark.title}", {}, facts, notes, benchmark.pair_names)

    if method is None and len(model.stages) > 1:
        times = [
            milliseconds(n, x, mirror=mirror) for n, x in zip(model.nets, runtimes, strict=True)
        ]
        report = _with_cascade(report, model, benchmark, reader, columns, times)
    elif method is None:
        (judge,) = model.judges
        own = benchmark.judged(judge.score(np.hstack(columns), benchmark.pairs))
        fixed = replace(own, thresholds=np.full(len(own.scores), judge.gate.threshold))
        report = replace(report, outcomes={judge.scorer.name: own, "at its own threshold": fixed})
    else:
        report = replace(report, outcomes={method.name: benchmark.fitted(method, columns)})
    cosine = report.outcomes.get("cosine") or benchmark.fitted(Method("cosine"), columns)
    return replace(report, outcomes={**report.outcomes, "cosine": cosine})


def _fitting(model: Cascade, method: Method | None) -> str:
    if method is None:
        what = "scorers and thresholds" if len(model.stages) > 1 else "scorer"
        return f"the model's own {what}, from {model.calibration.get('people')} outside people"
    if method.name in PLAIN:
        return "only the threshold"
    kept = (
        f"{method.keep:.0f} dimensions" if method.keep > 1 else f"{method.keep:.1%} of the variance"
    )
    return f"for each fold on the others, with PCA to {kept}"


def _with_cascade(
    report: Report,
    model: Cascade,
    benchmark: Benchmark,
    reader: FaceReader,
    columns: list[np.ndarray],
    times: list[float],
) -> Report:
    """Every net is run on every face here, since each stage is also shown alone."""
    pairs, ends = benchmark.pairs, list(accumulate(map(len, model.stages)))
    starts = [0, *ends[:-1]]
    scores = [
        x.score(np.hstack(columns[:end]), pairs) for x, end in zip(model.judges, ends, strict=True)
    ]

    def row(method: str, scorer: str, values: np.ndarray, nets: slice) -> TableRow:
        outcome = benchmark.judged(values)
        return TableRow(method, scorer, outcome.accuracy, outcome.standard_error, sum(times[nets]))

    table = [
        row(
            net.title,
            "euclidean",
            plain_scorer("euclidean", x.shape[1:]).score(x, pairs),
            slice(n, n + 1),
        )
        for n, (net, x) in enumerate(zip(model.nets, columns, strict=True))
    ]
    for number, (scorer, end) in enumerate(zip(model.without_first, ends[1:], strict=True), 2):
        later = slice(ends[0], end)
        values = scorer.score(np.hstack(columns[later]), pairs)
        table.append(row(f"Stage {number} without stage 1's features", scorer.name, values, later))
    for number, (judge, values, end) in enumerate(zip(model.judges, scores, ends, strict=True), 1):
        table.append(row(f"Stage {number}", judge.scorer.name, values, slice(end)))

    costs = [sum(times[start:end]) for start, end in zip(starts, ends, strict=True)]
    study = CascadeStudy(pairs, scores, [judge.gate for judge in model.judges], costs, table)
    outcome = study.outcome(study.decisions)
    pictures = {
        "thresholds": thresholds_plot([study.sweep(stage) for stage in range(len(ends) - 1)]),
        "mistakes": _mistakes(model, benchmark, reader, study),
    }
    outcomes = {"cascade": outcome, "last stage alone": study.alone(-1)}
    return replace(report, outcomes=outcomes, cascade=study.figures(), pictures=pictures)


def _mistakes(
    model: Cascade, benchmark: Benchmark, reader: FaceReader, study: CascadeStudy
) -> bytes:
    """Figure 9: the wrong verdicts of each kind, the most confident first."""
    pairs, decisions, rows = benchmark.pairs, study.decisions, {}
    template = model.nets[0].preprocessing.template
    for title, same in (("False rejects", True), ("False accepts", False)):
        wrong = np.flatnonzero((pairs.same == same) & (decisions.same != same))
        worst = wrong[np.argsort(decisions.scores[wrong] * (1 if same else -1))][:_MISTAKES_SHOWN]
        rows[f"{title}: {len(worst)} of {len(wrong)}"] = [
            (
                np.hstack(
                    [
                        reader(benchmark.photos[x[n]], template).image
                        for x in (pairs.first, pairs.second)
                    ]
                ),
                f"{decisions.scores[n]:.1f} at stage {decisions.stage[n] + 1}",
            )
            for n in worst
        ]
    return mistakes_plot(rows)
