"""A report's folder. A report may replace an earlier report, and nothing else."""

import base64
import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol

from filelock import FileLock

from patchface.files import StrPath
from patchface.files.cache import cache_folder, digest
from patchface.files.errors import InputError
from patchface.files.naming import argument
from patchface.files.text import write_json
from patchface.files.writing import write_file

log = logging.getLogger(__name__)

_MARKS = {
    "scores.csv": (b"fold,score,same,threshold",),
    "report.html": (b"Mean accuracy and its standard error", b'content="patchface eval"'),
    "report.json": (b'"equal_error_rate"', b'"command": "eval '),
}
"""A file of that name is a report's if it holds one of these."""
_PICTURES = ("roc", "distributions", "thresholds", "mistakes", "identification", "groups")


class _Writable(Protocol):
    def write(self, folder: Path) -> None: ...


def written[R: _Writable](report: R, out: StrPath | None) -> R:
    if out is not None:
        report.write(Path(out))
        log.info("The report is %s", Path(out, "report.html"))
    return report


def write_report(
    folder: Path,
    page: bytes,
    pictures: Mapping[str, bytes],
    fields: dict[str, Any],
    write_scores: Callable[[Path], None] | None = None,
) -> None:
    check_destination(folder)
    with FileLock(cache_folder("locks") / digest(str(folder.resolve()))):
        # An earlier report's pictures go too, since they may show faces that were not asked for.
        for name in _own_pictures(folder) - pictures.keys():
            (folder / f"{name}.png").unlink()
        # report.json goes first and comes back last, so that it always vouches for the others.
        (folder / "report.json").unlink(missing_ok=True)
        if write_scores:
            write_scores(folder / "scores.csv")
        else:
            (folder / "scores.csv").unlink(missing_ok=True)
        for name, png in pictures.items():
            write_file(folder / f"{name}.png", png)
        write_file(folder / "report.html", page)
        write_json(folder / "report.json", fields)


def check_destination(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name another {argument('out')}.")
    present = [name for name in _MARKS if (folder / name).exists()]
    foreign = [name for name in present if not _is_marked(folder / name)]
    pictures = [x.name for x in folder.glob("*.png") if x.stem in _PICTURES and not present]
    for name in foreign + pictures:
        raise InputError(
            f"The report would replace {folder / name}. Name another {argument('out')}."
        )


def _is_marked(file: Path) -> bool:
    content = file.read_bytes()
    return any(mark in content for mark in _MARKS[file.name])


def _own_pictures(folder: Path) -> set[str]:
    """Those that the folder's page shows."""
    page = (folder / "report.html").read_bytes() if (folder / "report.html").is_file() else b""
    files = (x for name in _PICTURES if (x := folder / f"{name}.png").is_file())
    return {x.stem for x in files if base64.b64encode(x.read_bytes()) in page}
