"""From a photo's file to its embedding on one core, with default settings."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import patchface
from benchmarks.bench import HEADLINE, Bench, brief, seconds
from benchmarks.pages import Table
from benchmarks.plain import PlainAligner
from patchface.faces.alignment import Crop
from patchface.inference.network import Network
from patchface.inference.runtime import Runtime

_ROUNDS, _EACH = 5, 20


def tables(bench: Bench) -> list[Table]:
    names = [
        "OpenCV and Caffe",
        "patchface",
        "patchface in fp32",
        "patchface with `--engine caffe`",
    ]
    rows = [["ms a photo", *names]]
    cv2.setNumThreads(1)
    for name in (x for x in HEADLINE if x in bench.architectures):
        plain, *ours = _timed(bench.network(name), bench.lfw.paths)
        rows.append([name, brief(plain), *(f"{brief(ms)} ({plain / ms:.1f}×)" for ms in ours)])
    cv2.setNumThreads(-1)
    return [rows]


def _timed(model: Network, photos: list[Path]) -> list[float]:
    """The mean, since some photos cost several detections. The four ways take turns."""
    template = model.preprocessing.template
    aligner, caffe = PlainAligner(template), Runtime("caffe", threads=1)
    runtimes = Runtime(threads=1), Runtime(precision="fp32", threads=1), caffe
    models = [patchface.load(model.folder, face="main", runtime=runtime) for runtime in runtimes]
    with caffe.open(model) as net:

        def plain(photo: Path) -> None:
            net(model.preprocessing([Crop(aligner(photo), np.array(template.points))]))

        ways: list[Callable[[Path], object]] = [plain, *(partial(_embed, x) for x in models)]
        totals = [0.0] * len(ways)
        for turn in range(_ROUNDS):
            for index, way in enumerate(ways):
                way(photos[-1])
                chosen = photos[turn * _EACH :][:_EACH]
                totals[index] += sum(seconds(partial(way, photo)) for photo in chosen)
    for loaded in models:
        loaded.close()
    return [1000 * total / (_ROUNDS * _EACH) for total in totals]


def _embed(model: patchface.Model, photo: Path) -> None:
    model.embed([photo])
