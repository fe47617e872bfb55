"""The benchmarks of a reproduction. Each scores a model once, and later reads the report back."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from patchface.eval.datasets.lfw import find_beside
from patchface.eval.datasets.score_file import read_outcome
from patchface.eval.datasets.ytf import PROTOCOLS
from patchface.eval.protocol import Outcome
from patchface.eval.scoring.fitting import ScorerSettings
from patchface.evaluation.assessment import assess
from patchface.evaluation.benchmark import Benchmark, lfw_benchmark, ytf_benchmark
from patchface.evaluation.subsets import lfw_subsets
from patchface.faces.reader import FaceFinder
from patchface.files import StrPath
from patchface.files.cache import digest
from patchface.files.errors import InputError
from patchface.files.naming import argument
from patchface.files.text import read_text
from patchface.model.model import Model
from patchface.reproduction.curves import read_curves
from patchface.reproduction.paper_tables import HELD_OUT, LFW, YTF
from patchface.training.record import Record


class Scored(NamedTuple):
    outcome: Outcome
    figures: dict[str, Any]
    folder: Path


@dataclass(frozen=True)
class RecordedBenchmark:
    benchmark: Benchmark
    name: str
    """Of its folder in results/."""

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the pairs, with any photo, and with how faces are found."""
        pairs, photos = self.benchmark.pairs, self.benchmark.photos
        arrays = [x.tolist() for x in (pairs.first, pairs.second, pairs.same, pairs.fold)]
        searches = [(photo.search_key, photo.box) for photo in photos]
        return digest(stamps(self.benchmark.paths), arrays, searches)

    def score(self, model: Model, record: Record) -> Scored:
        """A single network is scored after PCA."""
        folder = record.root / "results" / self.name / model.label
        scorers = [(x.thresholds, x.slope, x.offset) for x in model.scorers]
        variant = digest(model.digest, [network.int8 for network in model.networks], scorers)
        inputs = {"benchmark": self.fingerprint, "model": variant}
        if not record.is_done(report := folder / "report.json", inputs):
            settings = None if len(model.stages) > 1 else ScorerSettings("pca-cosine")
            assess(model, self.benchmark, settings).write(folder)
            record.finish(report, inputs)
        return Scored(read_outcome(folder / "scores.csv"), json.loads(read_text(report)), folder)


@dataclass(frozen=True)
class Benchmarks:
    """Those that the user named."""

    lfw: RecordedBenchmark | None = None
    ytf: Mapping[str, RecordedBenchmark] = field(default_factory=dict)
    """By the paper whose protocol it follows."""
    subsets: Mapping[str, np.ndarray] = field(default_factory=dict)
    curves: Mapping[str, np.ndarray] = field(default_factory=dict)

    def of(self, paper: str, held_out: Benchmark) -> dict[str, RecordedBenchmark]:
        own = RecordedBenchmark(held_out, "held-out")
        offered = {HELD_OUT: own, LFW: self.lfw, YTF: self.ytf.get(paper)}
        return {title: benchmark for title, benchmark in offered.items() if benchmark}


def open_benchmarks(
    finder: FaceFinder,
    lfw: StrPath | None,
    ytf: StrPath | None,
    splits: StrPath | None,
    attributes: StrPath | None,
    curves: StrPath | None,
) -> Benchmarks:
    if ((attributes or curves) and not lfw) or (splits and not ytf):
        raise InputError(
            f"{argument('attributes')} and {argument('curves')} go with {argument('lfw')}, and "
            f"{argument('splits')} with {argument('ytf')}."
        )
    videos = {}
    if ytf:
        for paper in PROTOCOLS:
            benchmark = ytf_benchmark(Path(ytf), splits, finder, paper)
            videos[paper] = RecordedBenchmark(benchmark, f"ytf-{paper}")
    if not lfw:
        return Benchmarks(ytf=videos)
    stills = lfw_benchmark(lfw, None, finder)
    subsets = lfw_subsets(stills, attributes or find_beside(Path(lfw), "lfw_attributes.txt"))
    curves = curves or find_beside(Path(lfw), "roc")
    published = read_curves(Path(curves)) if curves else {}
    return Benchmarks(RecordedBenchmark(stills, "lfw"), videos, subsets, published)


def stamps(files: Iterable[Path]) -> list[tuple[tuple[str, ...], int, int]]:
    """By the ends of their paths, so that a move changes nothing."""
    return [(x.parts[-2:], (status := x.stat()).st_size, status.st_mtime_ns) for x in files]
