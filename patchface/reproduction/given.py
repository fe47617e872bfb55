"""The benchmarks that a reproduction was given."""

from dataclasses import dataclass
from pathlib import Path

from patchface import benchmark as benchmarks
from patchface.eval import lfw as lfw_files
from patchface.eval.curves import read_curves
from patchface.eval.paper_tables import HELD_OUT, LFW, YTF, Results
from patchface.eval.ytf import PROTOCOLS
from patchface.faces.locating import Finding
from patchface.files import StrPath
from patchface.files.errors import InputError
from patchface.reproduction.measuring import Measuring
from patchface.runtime import Runtime
from patchface.subsets import lfw_subsets


@dataclass(frozen=True)
class Given:
    """The benchmarks that were given, and what is known before any model is scored."""

    lfw: Measuring | None
    ytf: dict[str, Measuring]
    """By the paper whose protocol it follows."""
    results: Results

    @classmethod
    def open(
        cls,
        root: Path,
        finding: Finding,
        lfw: StrPath | None,
        ytf: StrPath | None,
        splits: StrPath | None,
        attributes: StrPath | None,
        curves: StrPath | None,
    ) -> "Given":
        if ((attributes or curves) and not lfw) or (splits and not ytf):
            raise InputError("--attributes and --curves go with --lfw, and --splits with --ytf.")
        stills, videos, results = None, {}, Results()
        if lfw:
            benchmark = benchmarks.lfw_benchmark(Path(lfw), None, finding)
            stills = Measuring(benchmark, root / "results/lfw", Runtime())
            attributes = attributes or lfw_files.find_beside(Path(lfw), "lfw_attributes.txt")
            curves = curves or lfw_files.find_beside(Path(lfw), "roc")
            results = Results(
                subsets=lfw_subsets(benchmark, Path(attributes) if attributes else None, ()),
                curves=read_curves(Path(curves)) if curves else {},
                stills=LFW,
            )
        for paper in PROTOCOLS if ytf else ():
            listed = Path(splits) if splits else None
            benchmark = benchmarks.ytf_benchmark(Path(ytf or ""), listed, finding, paper)
            videos[paper] = Measuring(benchmark, root / f"results/ytf-{paper}", Runtime())
        return cls(stills, videos, results)

    def of(self, paper: str, held_out: benchmarks.Benchmark, root: Path) -> dict[str, Measuring]:
        own = Measuring(held_out, root / "results/held-out", Runtime())
        offered = {HELD_OUT: own, LFW: self.lfw, YTF: self.ytf.get(paper)}
        return {name: measuring for name, measuring in offered.items() if measuring}
