"""`patchface eval`: a model on a benchmark, or the protocol on given scores."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import cv2
import numpy as np

from patchface.eval.datasets.score_file import read_scores
from patchface.eval.protocol import cross_validate
from patchface.eval.report.folder import written
from patchface.eval.report.report import Report
from patchface.eval.scoring.examples import Examples
from patchface.eval.scoring.fitting import ScorerSettings
from patchface.evaluation import benchmark as benchmarks
from patchface.evaluation.assessment import assess
from patchface.evaluation.benchmark import Benchmark
from patchface.evaluation.job import EvaluationOptions, Job, open_job
from patchface.evaluation.pair_lists import kind_of, pairs_benchmark
from patchface.evaluation.subsets import lfw_subsets, measured_subsets
from patchface.files import StrPath
from patchface.files.errors import InputError
from patchface.files.naming import argument
from patchface.model.model import Model


def evaluate_lfw(
    model: StrPath,
    *,
    images: StrPath | None = None,
    pairs: StrPath | None = None,
    variations: bool = False,
    attributes: StrPath | None = None,
    subsets: Sequence[StrPath] = (),
    **options: Unpack[EvaluationOptions],
) -> Report:
    """Score a model on LFW's View 2, or on other `pairs`, such as View 1's pairsDevTest.txt.

    `images` holds a folder per person, or such a folder. Without it, LFW is downloaded.
    The report also has the accuracy under pose and illumination, if `variations`; under occlusion
    and expression, given LFW's file of `attributes`; and on the pairs in each file of `subsets`.
    """
    job = open_job(model, **options)
    if pairs and kind_of(Path(pairs)) == "calfw":  # an edition of LFW, in a layout of its own
        benchmark = pairs_benchmark(Path(pairs), images, job.model.finder)
    else:
        benchmark = benchmarks.lfw_benchmark(images, pairs, job.model.finder)
    masks = lfw_subsets(benchmark, attributes, subsets)
    report = _assess(job, benchmark)
    if variations:
        template = job.model.networks[0].preprocessing.template
        masks = measured_subsets(benchmark, template, job.model.runtime.cores) | masks
    return written(replace(report, subsets=masks), job.out)


def evaluate_ytf(
    model: StrPath,
    *,
    frames: StrPath,
    splits: StrPath | None = None,
    protocol: str = "cascade",
    samples: int | None = None,
    seed: int = 0,
    **options: Unpack[EvaluationOptions],
) -> Report:
    """Score a model on YouTube Faces, by the `protocol` of the "cascade" or the "patch" paper."""
    job = open_job(model, **options)
    videos = benchmarks.ytf_benchmark(
        Path(frames), splits, job.model.finder, protocol, samples, seed
    )
    return written(_assess(job, videos), job.out)


def evaluate_pairs(
    model: StrPath,
    pairs: StrPath,
    *,
    images: StrPath | None = None,
    **options: Unpack[EvaluationOptions],
) -> Report:
    """Score a model on a list of `a, b, same` and perhaps `fold`, or on a published protocol: an
    InsightFace .bin, the pairs of CALFW, CPLFW or LFW, or CFP's folder.

    A list's paths start from `images`, from the folder that it names, or from its own.
    """
    job = open_job(model, **options)
    benchmark = pairs_benchmark(Path(pairs), images, job.model.finder)
    is_default = job.settings and not (options.get("scorer") or options.get("pca"))
    if is_default and benchmark.training is None and _folds_share_most_photos(benchmark):
        note = "The folds share most of their photos, so no PCA was fitted inside them."
        job = replace(job, settings=ScorerSettings("cosine"))
        benchmark = replace(benchmark, notes=[*benchmark.notes, note])
    return written(_assess(job, benchmark), job.out)


def evaluate_held_out(model: Model, benchmark: Benchmark, out: Path, *, mistakes: bool) -> Report:
    """A run's report, with what no learning at all achieves, so that the figure can be read."""
    settings = None if model.scorers else ScorerSettings("cosine")
    report = assess(model, benchmark, settings, mistakes=mistakes)
    small = (cv2.resize(x.read(), (24, 24), interpolation=cv2.INTER_AREA) for x in benchmark.photos)
    pixels = np.array([image.mean(axis=2).ravel() for image in small], np.float32)
    baseline = benchmark.fitted(ScorerSettings("pca-cosine"), pixels, [pixels.shape[1]])
    return written(replace(report, outcomes={**report.outcomes, "raw pixels": baseline}), out)


def evaluate_scores(scores: StrPath, *, out: StrPath | None = None) -> Report:
    """Apply the protocol to a CSV with the columns fold, score and same."""
    path = Path(scores)
    if out is not None and path.resolve() == Path(out, "scores.csv").resolve():
        raise InputError(f"The report would replace {path}. Name another {argument('out')}.")
    fold, values, same = read_scores(path)
    outcome, notes = cross_validate(lambda _: values, same, fold), []
    if outcome.roc.area < 0.4:
        notes = [
            "Same pairs score lower here. Negate distances: a larger score must mean the same."
        ]
    return written(Report(path.name, {"given scores": outcome}, {"scores": str(path)}, notes), out)


def _assess(job: Job, benchmark: Benchmark) -> Report:
    return assess(job.model, benchmark, job.settings, job.mirror, mistakes=job.mistakes)


def _folds_share_most_photos(benchmark: Benchmark) -> bool:
    pairs = benchmark.pairs
    rests = (pairs.fold != fold for fold in np.unique(pairs.fold))
    return any(2 * len(Examples.of_pairs(pairs, x).faces) < len(pairs.faces(x)) for x in rests)
