"""The commands under `patchface eval`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import patchface
from patchface.cli import options as o


def lfw(
    model: o.ModelFolder,
    images: Annotated[
        Path | None, Option(metavar="DIR", help="LFW's photos. By default they are downloaded.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="By default, runs/lfw/NAME.")] = None,
    pairs: Annotated[Path | None, Option(metavar="FILE", help="By default, pairs.txt.")] = None,
    scorer: o.Scorer = None,
    pca: o.Pca = None,
    start: o.Start = "em",
    mirror: o.Mirror = None,
    aligned: o.Aligned = False,
    landmarks: o.Landmarks = None,
    detector: o.Detector = None,
    engine: o.Engine = "openvino",
    precision: o.Precision = "auto",
    gpu: o.OneGpu = None,
    threads: o.Threads = None,
) -> None:
    """Labeled Faces in the Wild, View 2."""
    from patchface.model import label_of

    report = patchface.evaluate_lfw(
        model,
        images=images,
        out=out or Path("runs/lfw", label_of(model)),
        pairs=pairs,
        landmarks=landmarks,
        detector=detector,
        aligned=aligned,
        scorer=scorer,
        pca=pca,
        start=start,
        mirror=mirror,
        runtime=patchface.Runtime(engine, precision, threads, gpu),
    )
    print(report)


def scores(
    file: Annotated[Path, Argument(metavar="FILE.csv", help="With columns fold, score and same.")],
    out: o.OutFolder,
) -> None:
    """The protocol alone, on scores from anywhere."""
    print(patchface.evaluate_scores(file, out=out))
