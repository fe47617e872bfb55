"""`patchface eval compare`: whether the models of several reports differ."""

from collections.abc import Callable, Iterable, Sequence
from itertools import combinations
from os import PathLike
from pathlib import Path

from patchface.eval.comparison import Comparison, RateComparison, compare, compare_rates, holm
from patchface.eval.report.differences import ComparisonReport, Difference, Entry
from patchface.eval.report.folder import written
from patchface.eval.report.measures import (
    FALSE_ACCEPTS,
    HEADLINE_ACCEPTS,
    HEADLINE_ALARMS,
    accepts_title,
    alarms_title,
    check_rate,
)
from patchface.eval.report.stored import Stored, StoredOpenSet, StoredPairs, StoredRate, read_report
from patchface.files import StrPath
from patchface.files.errors import InputError
from patchface.files.naming import argument

type _Test = Callable[[int, int], Comparison | RateComparison]
type _Measures = dict[str, tuple[list[float], _Test]]
"""By title: each report's figure, and the paired test of any two reports."""


def compare_reports(
    reports: Iterable[StrPath], *, far: float | None = None, out: StrPath | None = None
) -> ComparisonReport:
    """Test each two of the reports, which are folders or their report.json, on the same pairs.

    Reports of `evaluate_people` or `evaluate_blufr` are compared by their true accepts at the
    false-accept rate `far`, 0.001 by default, and by their identification rate.
    """
    given = [reports] if isinstance(reports, str | PathLike) else list(reports)
    stored = [read_report(Path(path)) for path in given]
    folders = {x.path.resolve() for x in stored}
    if len(folders) < max(len(stored), 2):
        raise InputError("Name two reports or more, each once, and each in a folder of its own.")
    if out is not None and Path(out).resolve() in folders:
        raise InputError(f"The comparison would replace {out}. Name another {argument('out')}.")
    listed = [x for x in stored if isinstance(x, StoredPairs)]
    open_sets = [x for x in stored if isinstance(x, StoredOpenSet)]
    if listed and open_sets:
        raise _not_the_same(listed[0], open_sets[0], "one has a list of pairs, and one all pairs")
    if listed and far is not None:
        raise InputError(f"These reports are compared by accuracy, and take no {argument('far')}.")
    measures, notes = _of_lists(listed) if listed else _of_open_sets(open_sets, far)

    names = [str(x.path) for x in stored]
    tested = [
        (measure, names[a], names[b], test(a, b))
        for measure, (_, test) in measures.items()
        for a, b in combinations(range(len(stored)), 2)
    ]
    adjusted = holm([test.p for *_, test in tested])
    differences = [Difference(*x, p) for x, p in zip(tested, adjusted, strict=True)]
    entries = {
        names[n]: Entry(x.title, x.scorer, {key: found[n] for key, (found, _) in measures.items()})
        for n, x in enumerate(stored)
    }
    return written(ComparisonReport(entries, differences, [*_own_notes(stored), *notes]), out)


def _of_lists(reports: Sequence[StoredPairs]) -> tuple[_Measures, list[str]]:
    for a, b in combinations(reports, 2):
        first, second = a.outcome, b.outcome
        if len(first.same) != len(second.same):
            raise _not_the_same(a, b, f"they have {len(first.same):,} and {len(second.same):,}")
        differs = (first.same != second.same) | (first.fold != second.fold)
        if a.names and b.names:
            differs |= [x != y for x, y in zip(a.names, b.names, strict=True)]
        if differs.any():
            cause = f"pair {differs.argmax() + 1} differs in its photos, its label or its fold"
            raise _not_the_same(a, b, cause)
    notes = [
        f"{x.path} names no photos, so its pairs were matched by order, fold and label alone."
        for x in reports
        if not x.names
    ]
    outcomes = [x.outcome for x in reports]
    figures = [x.accuracy for x in outcomes]
    return {"Accuracy": (figures, lambda a, b: compare(outcomes[a], outcomes[b]))}, notes


def _of_open_sets(
    reports: Sequence[StoredOpenSet], far: float | None
) -> tuple[_Measures, list[str]]:
    first, notes = reports[0], []
    for other in reports:
        if other.pairs_digest != first.pairs_digest:
            raise _not_the_same(first, other, "their photos, their labels or their trials differ")
    check_rate(far)
    rate = far or HEADLINE_ACCEPTS
    if far is None and not all(x.verification[rate] for x in reports):
        rate = max(FALSE_ACCEPTS)
    wanted = {accepts_title(rate): [x.verification[rate] for x in reports]}
    if all(x.galleries_digest == first.galleries_digest for x in reports):
        wanted[alarms_title(HEADLINE_ALARMS)] = [x.identification for x in reports]
    else:
        notes.append("Identification is not compared, since the galleries' seeds or sizes differ.")
    measures, lacking = {}, []
    for title, rates in wanted.items():
        if None in rates:
            lacking.append(
                f"{title} cannot be compared: {reports[rates.index(None)].path} has no standard "
                "error for it, which needs at least 10 / FAR impostors."
            )
        else:
            measures[title] = _of_rates(list(filter(None, rates)))
    if not measures:
        raise InputError(lacking[0])
    if first.command == "eval blufr":
        notes.append("These are the trials' means, with no standard deviation taken off.")
    return measures, notes + lacking


def _of_rates(rates: Sequence[StoredRate]) -> tuple[list[float], _Test]:
    def test(a: int, b: int) -> RateComparison:
        first, second = rates[a], rates[b]
        return compare_rates(first.mean - second.mean, first.replicates - second.replicates)

    return [x.mean for x in rates], test


def _own_notes(reports: Sequence[Stored]) -> list[str]:
    """What the reports say of themselves, such as that a model was calibrated on these people."""
    shared = [note for note in reports[0].notes if all(note in x.notes for x in reports)]
    return shared + [f"{x.path}: {note}" for x in reports for note in x.notes if note not in shared]


def _not_the_same(a: Stored, b: Stored, cause: str) -> InputError:
    return InputError(
        f"{a.path} and {b.path} are not on the same pairs: {cause}. A paired test needs the same."
    )
