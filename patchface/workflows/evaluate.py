"""`patchface eval`: a model on a benchmark, or the protocol on given scores."""

import logging
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from patchface import benchmark as benchmarks
from patchface.assessment import assess
from patchface.benchmark import Benchmark
from patchface.cascade import Cascade, load_cascade
from patchface.eval.examples import Examples
from patchface.eval.fitting import Method
from patchface.eval.protocol import cross_validate
from patchface.eval.report import Report, check_destination
from patchface.eval.score_file import read_scores
from patchface.faces.aligned_set import Face
from patchface.faces.images import read_image
from patchface.faces.locating import Finding
from patchface.files import StrPath
from patchface.files.errors import InputError
from patchface.runtime import Runtime
from patchface.subsets import lfw_subsets, measured_subsets

log = logging.getLogger(__name__)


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
    variations: bool = False,
    attributes: StrPath | None = None,
    subsets: Sequence[StrPath] = (),
    runtime: Runtime | None = None,
) -> Report:
    """Score a model on LFW's View 2, and write the report into `out` if given.

    `images` holds a folder per person, or such a folder. Without it, LFW is downloaded.
    A named scorer is fitted inside each fold; by default a calibrated model uses its own.
    The report also has the accuracy under pose and illumination, if `variations`; under occlusion
    and expression, given LFW's file of `attributes`; and on the pairs in each file of `subsets`.
    """
    loaded, runtime = load_cascade(model), runtime or Runtime()
    method = _method(loaded, scorer, pca, start)
    _check_out(out)
    finding = Finding(landmarks, detector, aligned=aligned)
    benchmark = benchmarks.lfw_benchmark(_path(images), _path(pairs), finding)
    masks = lfw_subsets(benchmark, _path(attributes), list(map(Path, subsets)))
    if variations:
        template = loaded.nets[0].preprocessing.template
        masks = measured_subsets(benchmark, template, runtime.cores) | masks
    return _written(replace(assess(loaded, benchmark, runtime, method, mirror), subsets=masks), out)


def evaluate_ytf(
    model: StrPath,
    *,
    frames: StrPath,
    splits: StrPath | None = None,
    out: StrPath | None = None,
    protocol: str = "cascade",
    samples: int | None = None,
    seed: int = 0,
    landmarks: StrPath | None = None,
    detector: StrPath | None = None,
    aligned: bool = False,
    scorer: str | None = None,
    pca: float | None = None,
    start: str = "em",
    mirror: bool | None = None,
    runtime: Runtime | None = None,
) -> Report:
    """Score a model on YouTube Faces, by the `protocol` of the "cascade" or the "patch" paper."""
    loaded, finding = load_cascade(model), Finding(landmarks, detector, aligned=aligned)
    method = _method(loaded, scorer, pca, start)
    _check_out(out)
    videos = benchmarks.ytf_benchmark(Path(frames), _path(splits), finding, protocol, samples, seed)
    return _written(assess(loaded, videos, runtime or Runtime(), method, mirror), out)


def evaluate_pairs(
    model: StrPath,
    pairs: StrPath,
    *,
    out: StrPath | None = None,
    landmarks: StrPath | None = None,
    detector: StrPath | None = None,
    aligned: bool = False,
    scorer: str | None = None,
    pca: float | None = None,
    start: str = "em",
    mirror: bool | None = None,
    runtime: Runtime | None = None,
) -> Report:
    """Score a model on a list of `a, b, same` and perhaps `fold`, or on an InsightFace .bin."""
    loaded, path = load_cascade(model), Path(pairs)
    method = _method(loaded, scorer, pca, start)
    _check_out(out)
    with tempfile.TemporaryDirectory() as scratch:
        if path.suffix.lower() == ".bin":
            benchmark = benchmarks.bin_benchmark(path, Path(scratch))
        else:
            finding = Finding(landmarks, detector, aligned=aligned)
            benchmark = benchmarks.list_benchmark(path, finding)
        if method and not (scorer or pca) and _folds_share_most_photos(benchmark):
            note = "The folds share most of their photos, so no PCA was fitted inside them."
            method, benchmark = Method("cosine"), replace(benchmark, notes=[note])
        return _written(assess(loaded, benchmark, runtime or Runtime(), method, mirror), out)


def evaluate_held_out(
    model: Cascade, root: Path, faces: Sequence[Face], method: Method | None, out: Path
) -> Report:
    """Score a model on faces that the aligned set at `root` kept out of training."""
    benchmark = benchmarks.held_out_benchmark(root, faces)
    report = assess(model, benchmark, Runtime(), method)
    # What no learning at all achieves, so that the figure can be read.
    images = map(read_image, benchmark.photos)
    small = (cv2.resize(image, (24, 24), interpolation=cv2.INTER_AREA) for image in images)
    pixels = np.array([image.mean(axis=2).ravel() for image in small], np.float32)
    baseline = {"raw pixels": benchmark.fitted(Method("pca-cosine"), [pixels])}
    return _written(replace(report, outcomes={**report.outcomes, **baseline}), out)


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


def _method(model: Cascade, scorer: str | None, pca: float | None, start: str) -> Method | None:
    """None for a calibrated model's own scorer."""
    uses_own = model.judges and not (scorer or pca)
    return None if uses_own else Method(scorer or "pca-cosine", pca, start)


def _folds_share_most_photos(benchmark: Benchmark) -> bool:
    pairs = benchmark.pairs
    rests = (pairs.fold != fold for fold in np.unique(pairs.fold))
    return any(2 * len(Examples.of_pairs(pairs, x).faces) < len(pairs.faces(x)) for x in rests)


def _check_out(out: StrPath | None) -> None:
    """Before the work, as well as after it."""
    if out is not None:
        check_destination(Path(out))


def _path(path: StrPath | None) -> Path | None:
    return Path(path) if path else None
