"""scores.csv: every pair's fold, score and truth."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from patchface.eval.protocol import Outcome
from patchface.files.errors import InputError
from patchface.files.tables import read_table, write_csv

_COLUMNS = ("fold", "score", "same")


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


def read_scores(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The columns fold, score and same. A header says which is which; others are passed over."""

    def is_record(cells: list[str]) -> bool:
        return len(cells) >= 3 and sum(bool(re.match(r"[-+.−]*\d", cell)) for cell in cells) >= 2

    table = read_table(path, "a fold, a score, and 0 or 1", is_record)
    headers = [[cell.lower() for cell in row.cells] for row in table.preamble]
    header = next((cells for cells in headers[::-1] if set(_COLUMNS) <= set(cells)), None)
    if header is None:
        raise InputError(f"{path} needs a header that names the columns fold, score and same.")
    if repeated := [name for name in _COLUMNS if header.count(name) > 1]:
        raise InputError(f"{path} has two columns named {repeated[0]}.")
    fold_at, score_at, same_at = map(header.index, _COLUMNS)
    for row in table.preamble[headers.index(header) + 1 :]:
        raise table.error(row, "expected a fold, a score, and 0 or 1")
    rows = []
    for row in table.records:
        if not max(fold_at, score_at, same_at) < len(row.cells) <= len(header):
            raise table.error(row, f"it has {len(row.cells)} cells under {len(header)} columns")
        same = table.truth(row, same_at)
        rows.append((table.integer(row, fold_at), table.number(row, score_at), same))
    fold, scores, truth = np.array(rows).T
    return fold.astype(int), scores, truth.astype(bool)
