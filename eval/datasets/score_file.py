"""scores.csv: every pair's fold, score and truth."""

import csv
import logging
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from patchface.eval.datasets.truth import headed_truth
from patchface.eval.protocol import Outcome
from patchface.files.errors import InputError
from patchface.files.tables import read_table, write_csv

log = logging.getLogger(__name__)

_COLUMNS = ("fold", "score", "same")
_EXPECTED = "a fold, a score, and 0 or 1"
_SIGNS = {"score": 1, "similarity": 1, "distance": -1, "dist": -1, "dissimilarity": -1}


def write_scores(
    path: Path,
    outcome: Outcome,
    names: Sequence[tuple[str, str]] | None,
    unsure: np.ndarray | None = None,
) -> None:
    arrays = [outcome.fold, outcome.scores, outcome.same.astype(int), outcome.thresholds]
    columns = {title: x.tolist() for title, x in zip([*_COLUMNS, "threshold"], arrays, strict=True)}
    if names:
        columns |= {"a": [a for a, _ in names], "b": [b for _, b in names]}
    if unsure is not None:
        columns["unsure"] = unsure.astype(int).tolist()
    write_csv(path, list(columns), zip(*columns.values(), strict=True))


def read_outcome(path: Path) -> Outcome:
    """From a file that `write_scores` wrote."""
    columns = np.loadtxt(
        path, delimiter=",", skiprows=1, usecols=range(4), comments=None, quotechar='"'
    )
    fold, scores, same, thresholds = columns.T
    return Outcome(fold.astype(int), same.astype(bool), scores, thresholds)


def read_names(path: Path) -> list[tuple[str, str]]:
    """Each pair's two photos, from a file that `write_scores` wrote; none if it names none."""
    with path.open(encoding="utf-8", newline="") as file:
        return [(row["a"], row["b"]) for row in csv.DictReader(file) if row.get("b")]


def read_scores(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The columns fold, score and same. A header says which is which; others are passed over.

    Without a column of scores, one of distances is negated.
    """

    def is_record(cells: list[str]) -> bool:
        return len(cells) >= 3 and sum(bool(re.match(r"[-+.−]*\d", cell)) for cell in cells) >= 2

    table = read_table(path, _EXPECTED, is_record)
    for title in reversed(table.preamble):
        header = [cell.lower() for cell in title.cells]
        measure, truth = next((x for x in _SIGNS if x in header), None), headed_truth(header)
        if measure and truth and "fold" in header:
            break
    else:
        raise InputError(f"{path} needs a header that names the columns fold, score and same.")
    if repeated := [name for name in (*_COLUMNS, measure) if header.count(name) > 1]:
        raise InputError(f"{path} has two columns named {repeated[0]}.")
    fold_at, score_at, sign = header.index("fold"), header.index(measure), _SIGNS[measure]
    for row in table.preamble[table.preamble.index(title) + 1 :]:
        raise table.error(row, f"expected {_EXPECTED}")
    if sign < 0:
        log.info("%s has distances, so each score is the negated distance.", path)
    rows = []
    for row in table.records:
        table.check_width(row, len(header))
        if len(row.cells) <= max(fold_at, score_at, truth.column):
            raise table.error(row, f"expected {_EXPECTED}, found {len(row.cells)} cells")
        same = truth.same(table, row)
        rows.append((table.integer(row, fold_at), sign * table.number(row, score_at), same))
    fold, scores, are_same = np.array(rows).T
    return fold.astype(int), scores, are_same.astype(bool)
