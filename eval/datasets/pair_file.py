"""A user's own pairs: two photos, whether they show one person, and perhaps a fold."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from patchface.eval.pairs import FOLDS, PairList
from patchface.files.errors import InputError
from patchface.files.tables import Table, read_table

_EXPECTED = "two photos, then 0 or 1, and perhaps a fold"


def read_pair_file(path: Path, is_photo: Callable[[str], bool]) -> PairList:
    """Names are as the file has them, with forward slashes."""
    table = read_table(path, _EXPECTED, lambda x: len(x) > 2 and sum(map(is_photo, x)) == 2)
    for row in table.preamble:
        if any(map(is_photo, row.cells)):
            raise table.error(row, f"expected {_EXPECTED}")
    photos = [n for n, cell in enumerate(table.records[0].cells) if is_photo(cell)]
    same_at, fold_at = _columns(table, photos)
    rows = []
    for row in table.records:
        is_whole = len(row.cells) > max(*photos, same_at, fold_at or 0)
        if not (is_whole and all(is_photo(row.cells[column]) for column in photos)):
            raise table.error(row, f"expected {_EXPECTED}, as in line {table.records[0].line}")
        a, b = (row.cells[column].replace("\\", "/") for column in photos)
        fold = 0 if fold_at is None else table.integer(row, fold_at)
        rows.append((a, b, table.truth(row, same_at), fold))
    listed = PairList.of(rows)
    if fold_at is not None:
        return listed
    return replace(listed, pairs=replace(listed.pairs, fold=_folds(listed.pairs.same, path)))


def _columns(table: Table, photos: list[int]) -> tuple[int, int | None]:
    """Where `same` and any `fold` are: as a header says, or else in that order."""
    header = [cell.lower() for cell in table.preamble[-1].cells] if table.preamble else []
    if "same" in header:
        return header.index("same"), header.index("fold") if "fold" in header else None
    widest = max(table.records, key=lambda row: len(row.cells))
    others = [column for column, cell in enumerate(widest.cells) if cell and column not in photos]
    if len(others) == 1:
        return others[0], None
    if len(others) > 2 or others[0] < photos[1] or "fold" in header[: others[1]]:
        raise table.error(widest, "give its columns a header that names `same`, and any `fold`")
    return others[0], others[1]


def _folds(same: np.ndarray, path: Path) -> np.ndarray:
    """Each kind of pair is cut into consecutive runs, so a sorted list gives balanced folds too."""
    count = min(FOLDS, same.sum(), (~same).sum())
    if count < 2:
        raise InputError(f"{path} needs two pairs of the same person, and two of different people.")
    fold = np.empty(len(same), int)
    for kind in (same, ~same):
        fold[kind] = 1 + np.arange(kind.sum()) * count // kind.sum()
    return fold
