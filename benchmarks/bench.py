"""What the benchmarks share: photos, paper-size models, and ways to time."""

import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from statistics import median

import torch

import patchface
from patchface.engines.onnx.ranges import Quantiser
from patchface.engines.onnx.runtime import has
from patchface.engines.torch.blobs import Blobs
from patchface.evaluation.benchmark import Benchmark, lfw_benchmark
from patchface.faces.reader import FaceFinder
from patchface.files.writing import write_file
from patchface.gen.architectures import ARCHITECTURES
from patchface.gen.recipes import MEAN, SCALE
from patchface.inference.network import Network
from patchface.nets.graph import build_graph
from patchface.nets.prototxt import read_net
from patchface.nets.weights import write_weights

HEADLINE = ("joint-res", "res-facenet", "mfm-facenet")

_CALLS, _SECONDS_A_TURN = 3, 0.05

# A process inherits its parent's peak, so the measured one gets a small parent.
_WATCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass(frozen=True, eq=False)
class Bench:
    scratch: Path
    chosen: list[str]
    """The architectures that were named."""
    lfw_folder: Path | None
    data: Path | None

    @property
    def architectures(self) -> list[str]:
        return self.chosen or [*ARCHITECTURES]

    @cached_property
    def lfw(self) -> Benchmark:
        return lfw_benchmark(self.lfw_folder, None, FaceFinder())

    def photo_list(self, count: int) -> Path:
        """A list of the first so many of LFW's photos, with their people."""
        lines = (f'"{x.absolute()}",{x.parent.name}\n' for x in self.lfw.paths[:count])
        write_file(path := self.scratch / f"photos-{count}.csv", "".join(lines))
        return path

    def network(self, architecture: str) -> Network:
        return _untrained(architecture, self.scratch / "models" / architecture)


@cache
def _untrained(architecture: str, folder: Path) -> Network:
    """Of the paper's size, with random weights, and in int8 if this CPU has that.

    Such a net has no decisions that could hold, so it is quantised without the check.
    """
    patchface.generate(architecture, folder)
    graph = build_graph(read_net(folder / "deploy.prototxt").layer)
    (blobs := Blobs(torch.device("cpu"))).add(graph, {})
    weights = blobs.weights()
    for node in graph.nodes:
        if node.kind == "BatchNorm":  # unit variance, where a new layer has none
            weights[node.name][1][:] = weights[node.name][2][:] = 1
    write_weights(folder / "random.caffemodel", graph, weights)
    (network,) = patchface.import_model(
        folder / "model",
        net=folder / "deploy.prototxt",
        weights=folder / "random.caffemodel",
        template=ARCHITECTURES[architecture].template,
        channels="bgr",
        mean=MEAN,
        scale=SCALE,
    ).networks
    if not has("int8"):
        return network
    quantiser = Quantiser(network.to_onnx(), network.preprocessing.synthetic(8), 1)
    network = network.in_int8(quantiser.quantised(quantiser.layers))
    write_file(network.folder / str(network.int8), network.unsaved_int8)
    network.write_manifest()
    return replace(network, unsaved_int8=b"")


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def side_by_side(calls: Mapping[str, Callable[[], object]], rounds: int = 7) -> dict[str, float]:
    """Median milliseconds. The calls take turns, so that a busy moment slows them all alike."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            count = max(_CALLS, int(_SECONDS_A_TURN / seconds(call)))  # that call warms it up
            samples[name] += [seconds(call) for _ in range(count)]
    return {name: 1000 * median(times) for name, times in samples.items()}


def in_new_process(*arguments: object, cwd: Path | None = None) -> tuple[float, float]:
    """The seconds that Python takes with these arguments, and its peak gigabytes."""
    command = [sys.executable, "-c", _WATCHER, sys.executable, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, cwd=cwd)
    if result.returncode:
        raise RuntimeError(result.stderr)
    taken, peak = map(float, result.stdout.split()[-2:])
    return taken, peak * (1 if sys.platform == "darwin" else 1024) / 1e9


def brief(number: float) -> str:
    return f"{number:.{2 if number < 3 else 1 if number < 100 else 0}f}"
