"""`patchface eval`: a model on LFW or on held-out people, or the protocol on given scores."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from patchface.assessment import Benchmark, assess
from patchface.cascade import Cascade, load_cascade
from patchface.eval import lfw
from patchface.eval.fitting import Method
from patchface.eval.pairs import sample_pairs
from patchface.eval.protocol import cross_validate
from patchface.eval.report import Report
from patchface.eval.score_file import read_scores
from patchface.faces.aligned_set import Face
from patchface.faces.detector import NoDetectorError
from patchface.faces.images import read_image
from patchface.faces.locating import Finding
from patchface.files import StrPath
from patchface.files.cache import file_digest
from patchface.files.errors import InputError
from patchface.runtime import Runtime

log = logging.getLogger(__name__)

_LFW_LANDMARKS = "lfw_landmark.txt"


def evaluate_lfw(
    model: StrPath,
    *,
    images: StrPath | None = None,
    out: StrPath | None = None,
    pairs: StrPath | None = None,
    landmarks: StrPath | None = None,
    detector: StrPath | None = None,
    aligned: bool = False,
    scorer: str | None = None,
    pca: float | None = None,
    start: str = "em",
    mirror: bool | None = None,
    runtime: Runtime | None = None,
) -> Report:
    """Score a model on LFW's View 2, and write the report into `out` if given.

    `images` holds a folder per person, or such a folder. Without it, LFW is downloaded.
    A named scorer is fitted inside each fold; by default a calibrated model uses its own.
    """
    loaded, runtime = load_cascade(model), runtime or Runtime()
    uses_own = loaded.judges and not (scorer or pca)
    method = None if uses_own else Method(scorer or "pca-cosine", pca, start)
    folder = Path(images) if images else lfw.download_lfw()
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name the one that holds LFW's photos.")
    pairs_file = Path(pairs) if pairs else lfw.find_pairs_file(folder)
    listed = lfw.read_pairs(pairs_file)
    photos = lfw.find_photos(folder, listed.names)

    finding = Finding(landmarks, detector, "central", aligned, default_crop=True)
    try:
        reader = loaded.reader(photos, finding, runtime.cores)
    except NoDetectorError:
        if not (published := lfw.find_beside(folder, _LFW_LANDMARKS)):
            raise
        log.warning("The detector could not be downloaded, so %s gives the landmarks.", published)
        reader = loaded.reader(photos, replace(finding, landmarks=published), runtime.cores)

    benchmark = "LFW View 2" if file_digest(pairs_file) == lfw.VIEW_2 else pairs_file.name
    report = assess(loaded, Benchmark(photos, listed.pairs, reader), runtime, method, mirror)
    protocol = "restricted, with labelled outside data: no name in LFW is used for fitting"
    report = replace(
        report,
        title=f"{loaded.label} on {benchmark}",
        method={"protocol": protocol, "images": str(folder), **report.method},
    )
    return _written(report, out)


def evaluate_held_out(
    model: Cascade, root: Path, faces: Sequence[Face], method: Method | None, out: Path
) -> Report:
    """Score a model on faces that the aligned set at `root` kept out of training."""
    pairs, runtime = sample_pairs(np.array([face.person for face in faces])), Runtime()
    used, index = np.unique([pairs.first, pairs.second], return_inverse=True)
    photos, pairs = (
        [root / faces[n].file for n in used],
        replace(pairs, first=index[0], second=index[1]),
    )
    benchmark = Benchmark(photos, pairs, model.reader(photos, Finding(), runtime.cores))
    report = assess(model, benchmark, runtime, method)
    # What no learning at all achieves, so that the figure can be read.
    small = (cv2.resize(read_image(x), (24, 24), interpolation=cv2.INTER_AREA) for x in photos)
    pixels = np.array([image.mean(axis=2).ravel() for image in small], np.float32)
    report = replace(
        report,
        title=f"{model.label} on {len({face.person for face in faces})} people it has not seen",
        outcomes={
            **report.outcomes,
            "raw pixels": benchmark.fitted(Method("pca-cosine"), [pixels]),
        },
        method={"protocol": "balanced pairs, in folds that share no person", **report.method},
    )
    return _written(report, out)


def evaluate_scores(scores: StrPath, *, out: StrPath | None = None) -> Report:
    """Apply the protocol to a CSV with the columns fold, score and same."""
    path = Path(scores)
    if out is not None and path.resolve() == Path(out, "scores.csv").resolve():
        raise InputError(f"The report would replace {path}. Name another --out.")
    fold, values, same = read_scores(path)
    outcome = cross_validate(lambda _: values, same, fold)
    notes = ["Same pairs score lower here. Negate distances: a larger score must mean the same."]
    report = Report(
        path.name,
        {"given scores": outcome},
        {"scores": str(path)},
        notes * (outcome.roc.area < 0.4),
    )
    return _written(report, out)


def _written(report: Report, out: StrPath | None) -> Report:
    if out is not None:
        report.write(Path(out))
        log.info("The report is %s", Path(out, "report.html"))
    return report
