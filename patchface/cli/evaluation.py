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
    variations: Annotated[
        bool, Option("--variations", help="Add the accuracy under pose and illumination.")
    ] = False,
    attributes: o.Attributes = None,
    subset: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Add the accuracy on these pairs.")
    ] = None,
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
        variations=variations,
        attributes=attributes,
        subsets=subset or (),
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


def ytf(
    model: o.ModelFolder,
    frames: Annotated[Path, Option(metavar="DIR", help="frame_images_DB, or the folder above it.")],
    splits: o.Splits = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="By default, runs/ytf/NAME.")] = None,
    protocol: Annotated[str, Option(help="Which paper's: cascade or patch.")] = "cascade",
    samples: Annotated[
        int | None, Option(help="Frames a video (50); under patch, pairs of frames (100).")
    ] = None,
    seed: Annotated[int, Option(help="Decides the sampled frames.")] = 0,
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
    """YouTube Faces."""
    from patchface.model import label_of

    report = patchface.evaluate_ytf(
        model,
        frames=frames,
        splits=splits,
        out=out or Path("runs/ytf", label_of(model)),
        protocol=protocol,
        samples=samples,
        seed=seed,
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


def pairs(
    model: o.ModelFolder,
    file: Annotated[
        Path, Argument(metavar="PAIRS", help="Lines of a,b,same and perhaps fold; or a .bin.")
    ],
    out: o.OutFolder,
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
    """Your own pairs, or an InsightFace .bin."""
    report = patchface.evaluate_pairs(
        model,
        file,
        out=out,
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
