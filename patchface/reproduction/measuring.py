"""A model's report on a benchmark, made once and read back afterwards."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from patchface.assessment import assess
from patchface.benchmark import Benchmark
from patchface.cascade import Cascade
from patchface.eval.fitting import Method
from patchface.eval.protocol import Outcome
from patchface.eval.score_file import read_outcome
from patchface.files.cache import digest
from patchface.files.text import read_text
from patchface.runtime import Runtime


@dataclass(frozen=True)
class Measuring:
    benchmark: Benchmark
    folder: Path
    runtime: Runtime

    @cached_property
    def key(self) -> str:
        """Changes with the pairs, with any photo, and with how faces are found."""
        benchmark, pairs = self.benchmark, self.benchmark.pairs
        finding = benchmark.finding
        files = [*benchmark.photos, *map(Path, filter(None, (finding.landmarks, finding.detector)))]
        arrays = [x.tolist() for x in (pairs.first, pairs.second, pairs.same, pairs.fold)]
        return digest(stamps(files), arrays, dict(benchmark.facts), list(finding.boxes.values()))

    def __call__(self, model: Cascade) -> tuple[Outcome, dict[str, Any], Path]:
        """The result, all figures, and the report's folder. A single net is scored after PCA."""
        folder = self.folder / model.label
        method = None if len(model.stages) > 1 else Method("pca-cosine")
        gates = [(judge.gate, judge.slope, judge.offset) for judge in model.judges]
        inputs = digest(self.key, [(net.digest, net.int8) for net in model.nets], gates)[:16]
        if _figures(folder).get("inputs") != inputs:
            report = assess(model, self.benchmark, self.runtime, method)
            replace(report, method={**report.method, "inputs": inputs}).write(folder)
        return read_outcome(folder / "scores.csv"), _figures(folder), folder


def stamps(files: list[Path]) -> list[tuple[str, int, int]]:
    return [(str(x), (status := x.stat()).st_size, status.st_mtime_ns) for x in files]


def _figures(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(read_text(folder / "report.json")))
    except (FileNotFoundError, ValueError):
        return {}
