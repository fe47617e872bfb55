"""Reports read back from their folders, with what a paired test needs of them."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from patchface.eval.datasets.score_file import read_names, read_outcome
from patchface.eval.protocol import Outcome
from patchface.eval.report.measures import FALSE_ACCEPTS, HEADLINE_ALARMS
from patchface.files.errors import InputError
from patchface.files.paths import composed, portable
from patchface.files.text import read_text

_SUFFIX = re.compile(r"(?i)\.(jpe?g|png|bmp|webp|pgm|ppm|tiff?)$")


@dataclass(frozen=True)
class Stored:
    path: Path
    """The report's folder."""
    title: str
    scorer: str
    notes: list[str]


@dataclass(frozen=True)
class StoredPairs(Stored):
    """Of a list of pairs in folds."""

    outcome: Outcome
    names: list[tuple[str, ...]] | None
    """Each pair's photos, by folder and stem, so that a copy of the set elsewhere has the same."""


@dataclass(frozen=True)
class StoredRate:
    mean: float
    replicates: np.ndarray


@dataclass(frozen=True)
class StoredOpenSet(Stored):
    """Of `eval people` or `eval blufr`. A rate that has no standard error is None."""

    command: str
    pairs_digest: str
    galleries_digest: str
    verification: Mapping[float, StoredRate | None]
    identification: StoredRate | None


def read_report(given: Path) -> StoredPairs | StoredOpenSet:
    """From its folder, or a file in it."""
    if not given.exists():
        raise InputError(f"{given} does not exist.")
    is_own_file = given.name in ("report.html", "scores.csv")
    file = given / "report.json" if given.is_dir() else given
    file = file.with_name("report.json") if is_own_file else file
    if not file.is_file():
        inner = given / "report" / "report.json"
        raise InputError(
            f"{file} does not exist. Name {inner.parent if inner.is_file() else 'a report'}."
        )
    try:
        fields = json.loads(read_text(file))
        basics = file.parent, str(fields["title"]), str(fields["scorer"]), list(fields["notes"])
        if "folds" in fields:
            return StoredPairs(*basics, *_scores(file.with_name("scores.csv"), fields["accuracy"]))
        return StoredOpenSet(
            *basics,
            fields["command"],
            fields["pairs_digest"],
            fields["galleries_digest"],
            {rate: _rate(fields["verification"][f"{rate:g}"]) for rate in FALSE_ACCEPTS},
            _rate(fields["identification"][f"{HEADLINE_ALARMS:g}"]),
        )
    except KeyError, ValueError, TypeError:
        raise InputError(f"{file} is not the report.json of one model's evaluation.") from None


def _rate(figures: Mapping[str, Any]) -> StoredRate | None:
    if figures["replicates"] is None:
        return None
    return StoredRate(float(figures["mean"]), np.array(figures["replicates"], float))


def _scores(file: Path, accuracy: float) -> tuple[Outcome, list[tuple[str, ...]] | None]:
    if not file.is_file():
        raise InputError(f"{file} does not exist, and a paired test needs each pair's score.")
    changed = InputError(f"{file} has changed since its report was written. Evaluate again.")
    try:
        outcome, names = read_outcome(file), read_names(file)
    except ValueError:
        raise changed from None
    if abs(outcome.accuracy - accuracy) > 1e-12:
        raise changed
    return outcome, [tuple(sorted(map(_short, pair))) for pair in names] if names else None


def _short(name: str) -> str:
    return _SUFFIX.sub("", "/".join(composed(portable(name)).split("/")[-2:]))
