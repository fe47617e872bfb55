"""What a cascade adds to a report: its own decisions, Table I, and Figure 7."""

from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np

from patchface.eval.cascade_study import CascadeStudy, TableRow
from patchface.eval.report.plots import thresholds_plot
from patchface.eval.report.report import Report
from patchface.eval.scoring.fitting import plain_scorer
from patchface.evaluation.benchmark import Benchmark
from patchface.inference.cache import milliseconds
from patchface.model.model import Model


def with_cascade(
    report: Report, model: Model, benchmark: Benchmark, features: np.ndarray, settled_by: np.ndarray
) -> Report:
    """`features` are every network's of every face, since each stage is also shown alone."""
    pairs, ends = benchmark.pairs, list(accumulate(map(len, model.stages)))
    times = [milliseconds(x, model.runtime, mirror=model.mirror) for x in model.networks]
    scores = [scorer.score(features, pairs) for scorer in model.scorers]
    columns = model.scorers[-1].scorer.by_net(features)

    def row(method: str, scorer: str, values: np.ndarray, networks: slice) -> TableRow:
        outcome, cost = benchmark.outcome(values), sum(times[networks])
        return TableRow(method, scorer, outcome.accuracy, outcome.standard_error, cost)

    table = []
    for n, (network, column) in enumerate(zip(model.networks, columns, strict=True)):
        values = plain_scorer("euclidean", column.shape[1:]).score(column, pairs)
        table.append(row(network.title, "euclidean", values, slice(n, n + 1)))
    for number, (scorer, end) in enumerate(zip(model.without_first, ends[1:], strict=True), 2):
        later = slice(ends[0], end)
        values = scorer.score(np.hstack(columns[later]), pairs)
        table.append(row(f"Stage {number} without stage 1's features", scorer.name, values, later))
    for number, (own, values, end) in enumerate(zip(model.scorers, scores, ends, strict=True), 1):
        table.append(row(f"Stage {number}", own.scorer.name, values, slice(end)))

    costs = [sum(times[start:end]) for start, end in pairwise([0, *ends])]
    thresholds = [x.thresholds for x in model.scorers]
    study = CascadeStudy(pairs, scores, thresholds, costs, table, settled_by)
    sweeps = [study.sweep(stage) for stage in range(len(ends) - 1)]
    pictures = {"thresholds": thresholds_plot(sweeps)}
    outcomes = {"cascade": study.outcome(study.decisions), "last stage alone": study.alone(-1)}
    return replace(report, outcomes=outcomes, cascade=study.figures(), pictures=pictures)
