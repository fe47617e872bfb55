"""BLUFR's configuration for LFW (Liao, Lei, Yi and Li): the photos, and each trial's sets."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat

from patchface.eval.identification import Split
from patchface.files.cache import digest
from patchface.files.errors import InputError

FILE_NAME = "blufr_lfw_config.mat"

_PUBLISHED = "dd33e066a937e312"
"""The digest of that file's content as it is read, so that any copy is recognised."""
_SETS = ("trainIndex", "testIndex", "galIndex", "probIndex")


@dataclass(frozen=True)
class Trial:
    training: np.ndarray
    test: np.ndarray
    split: Split


@dataclass(frozen=True)
class Blufr:
    names: list[str]
    """Each as `Person/Person_0001`."""
    labels: np.ndarray
    trials: list[Trial]

    @property
    def digest(self) -> str:
        sets = [y for x in self.trials for y in (x.training, x.test, *vars(x.split).values())]
        return digest(self.names, [x.tolist() for x in (self.labels, *sets)])[:16]

    @property
    def is_published(self) -> bool:
        return self.digest == _PUBLISHED


def read_blufr(path: Path) -> Blufr:
    with path.open("rb") as file:
        try:
            return _checked(loadmat(file, variable_names=("imageList", "labels", *_SETS)))
        except KeyError as error:
            cause = f"it has no {error}"
        except Exception as error:  # scipy raises many kinds for a damaged file
            cause = str(error)
    raise InputError(f"{path} is not a BLUFR configuration, such as {FILE_NAME}: {cause}.")


def _checked(fields: dict[str, Any]) -> Blufr:
    stems = [Path(cell.item()).stem for cell in fields["imageList"].ravel()]
    labels = fields["labels"].ravel().astype(int)
    columns = [[cell.ravel().astype(int) - 1 for cell in fields[x].ravel()] for x in _SETS]
    if len(labels) != len(stems) or len({len(x) for x in columns}) > 1 or not columns[0]:
        raise ValueError("its lists differ in length")
    trials = []
    for number, sets in enumerate(zip(*columns, strict=True), 1):
        if not all(len(x) and x.min() >= 0 and x.max() < len(stems) for x in sets):
            raise ValueError(f"a set of trial {number} is empty, or names an unknown photo")
        training, test, gallery, probes = sets
        if np.isin(labels[training], labels[np.r_[test, gallery, probes]]).any():
            raise ValueError(f"trial {number} tests people whom it trains on")
        trials.append(Trial(training, test, Split(gallery, probes)))
    return Blufr([f"{stem.rpartition('_')[0]}/{stem}" for stem in stems], labels, trials)
