"""The options of every evaluation of a model, checked before the work."""

from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from patchface.eval.report.folder import check_destination
from patchface.eval.scoring.fitting import ScorerSettings
from patchface.faces.reader import FaceOptions
from patchface.files import StrPath
from patchface.inference.runtime import Runtime
from patchface.model.loading import load
from patchface.model.model import Model


class PlainOptions(FaceOptions, total=False):
    """The keyword arguments that every evaluation of a model takes."""

    out: StrPath | None
    """The folder into which the report is written."""
    scorer: str | None
    """By default, a calibrated model uses its own."""
    mirror: bool | None
    mistakes: bool
    """Put the faces of the worst mistakes into the report."""
    runtime: Runtime | None


class EvaluationOptions(PlainOptions, total=False):
    """Those of a benchmark, which fits a scorer inside each fold or trial."""

    pca: float | None
    start: str


@dataclass(frozen=True)
class Job:
    model: Model
    settings: ScorerSettings | None
    """None for a calibrated model's own scorer."""
    mirror: bool | None
    mistakes: bool
    out: StrPath | None


def open_job(
    folder: StrPath,
    default_scorer: str = "pca-cosine",
    *,
    out: StrPath | None = None,
    scorer: str | None = None,
    pca: float | None = None,
    start: str = "em",
    mirror: bool | None = None,
    mistakes: bool = False,
    runtime: Runtime | None = None,
    **face_options: Unpack[FaceOptions],
) -> Job:
    """Whatever can be refused before the work."""
    model = load(folder, runtime=runtime, **face_options)
    uses_own = model.scorers and not (scorer or pca)
    settings = None if uses_own else ScorerSettings(scorer or default_scorer, pca, start)
    if out is not None:
        check_destination(Path(out))
    return Job(model, settings, mirror, mistakes, out)
