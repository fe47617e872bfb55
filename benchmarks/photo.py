"""From a photo's file to its embedding on one core, with default settings."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import patchface
from benchmarks.bench import HEADLINE, Bench, brief, seconds
from benchmarks.pages import Table
from benchmarks.phone_photos import portraits
from benchmarks.plain import PlainAligner
from patchface.eval.scoring.scorers import dot, unit
from patchface.faces.alignment import Crop
from patchface.faces.images import read_image
from patchface.inference.network import ONNX, Network
from patchface.inference.runtime import Runtime

_ROUNDS, _PHOTOS = 5, 100

type Way = Callable[[Path], object]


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
        rows.append([name, *_against_first(_timed(bench.network(name), bench.lfw.paths[:_PHOTOS]))])
    published = [*_with_sface(bench)]
    cv2.setNumThreads(-1)
    return [rows, published]


def _with_sface(bench: Bench) -> Iterator[list[str]]:
    model = patchface.load("sface", face="main", runtime=Runtime(threads=1))
    # OpenCV 5 cannot run the published file, which lists its weights among its inputs.
    recogniser = cv2.FaceRecognizerSF.create(str(model.folder / ONNX), "")
    template, small = model.networks[0].preprocessing.template, bench.lfw.paths[:_PHOTOS]

    def script(flags: int) -> Way:
        aligner = PlainAligner(template, flags)
        return lambda photo: recogniser.feature(aligner(photo))

    titles = ["OpenCV", "patchface", "Without the mirror image", "OpenCV, told to decode a quarter"]
    yield ["ms a photo, with SFace", *titles, "Cosine to a whole decoding: median, least"]
    ours = (partial(_embed, x) for x in (model, replace(model, mirror=False)))
    ways: list[Way] = [script(cv2.IMREAD_COLOR), *ours, script(cv2.IMREAD_REDUCED_COLOR_4)]
    yield ["LFW's", *_against_first(_means(ways[:3], small)), "", ""]
    for title, share in (("Head and shoulders", 1), ("Half as large", 1 / 2)):
        photos = portraits(small[::2], bench.scratch / title, share)
        whole = np.vstack([model.embed([read_image(photo)]) for photo in photos])
        cosines = dot(unit(model.embed(photos)), unit(whole))
        likeness = f"{np.median(cosines):.3f}, {cosines.min():.3f}"
        yield [f"12 megapixels: {title.lower()}", *_against_first(_means(ways, photos)), likeness]


def _timed(model: Network, photos: list[Path]) -> list[float]:
    template = model.preprocessing.template
    aligner, caffe = PlainAligner(template), Runtime("caffe", threads=1)
    runtimes = Runtime(threads=1), Runtime(precision="fp32", threads=1), caffe
    models = [patchface.load(model.folder, face="main", runtime=runtime) for runtime in runtimes]
    with caffe.open(model) as net:

        def plain(photo: Path) -> None:
            net(model.preprocessing([Crop(aligner(photo), np.array(template.points))]))

        times = _means([plain, *(partial(_embed, x) for x in models)], photos)
    for loaded in models:
        loaded.close()
    return times


def _means(ways: list[Way], photos: list[Path]) -> list[float]:
    """Milliseconds. The mean, since some photos cost several detections. The ways take turns."""
    totals = [0.0] * len(ways)
    for turn in range(_ROUNDS):
        for index, way in enumerate(ways):
            way(photos[-1])
            totals[index] += sum(seconds(partial(way, photo)) for photo in photos[turn::_ROUNDS])
    return [1000 * total / len(photos) for total in totals]


def _against_first(times: list[float]) -> list[str]:
    return [brief(times[0]), *(f"{brief(ms)} ({times[0] / ms:.1f}×)" for ms in times[1:])]


def _embed(model: patchface.Model, photo: Path) -> None:
    model.embed([photo])
