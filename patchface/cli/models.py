"""The commands that make, use and ship a model folder."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import patchface
from patchface.cli import groups
from patchface.cli import options as o
from patchface.files.errors import InputError, described


def import_model(
    out: o.OutFolder,
    template: Annotated[str, Option(help=o.TEMPLATES)],
    channels: Annotated[str, Option(help="The order that the net takes: rgb, bgr or gray.")],
    mean: Annotated[str, Option(metavar="M", help="One number, or one a channel: 104,117,123.")],
    scale: Annotated[str, Option(metavar="S", help="The input is (pixel - M) * S. May be 1/128.")],
    net: Annotated[Path | None, Option(metavar="FILE", help="A deploy prototxt.")] = None,
    weights: Annotated[Path | None, Option(metavar="FILE", help="Its .caffemodel.")] = None,
    onnx: Annotated[Path | None, Option(metavar="FILE", help="Or an ONNX file.")] = None,
    feature: Annotated[
        str | None, Option(help="The embedding's blob. By default, the last before any classifier.")
    ] = None,
) -> None:
    """Wrap anybody's face model as a model folder."""
    model = patchface.import_model(
        out,
        net=net,
        weights=weights,
        onnx=onnx,
        template=template,
        channels=channels,
        mean=o.numbers(mean, "--mean"),
        scale=o.number(scale, "--scale"),
        feature=feature,
    )
    print(f"{out}: a model whose embedding is {model.networks[0].feature!r}.")


@groups.taking(groups.scoring, groups.reading, groups.runtime)
def calibrate(
    models: Annotated[
        list[Path], Argument(metavar="MODEL...", help="Several, cheapest first, make a cascade.")
    ],
    data: Annotated[
        Path,
        Option(
            metavar="DIR", help="People the nets have not seen: folders, a list, or an aligned set."
        ),
    ],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder, or the one model itself.")],
    far: Annotated[float | None, Option(help="A false-accept rate to keep, such as 0.001.")] = None,
    loss: Annotated[
        float, Option(help="Accuracy that early stages may cost, such as 0.002.")
    ] = 0.0,
    all_people: Annotated[
        bool, Option("--all-people", help="Use an aligned set's training people too.")
    ] = False,
    **options: Any,
) -> None:
    """Fit a scorer and thresholds, so that a model can give verdicts."""
    patchface.calibrate(models, data, out, far=far, loss=loss, all_people=all_people, **options)
    print(f"The model is {out}")


@groups.taking(groups.reading, groups.runtime)
def verify(
    model: o.ModelFolder,
    a: Annotated[Path, Argument(help="A photo.")],
    b: Annotated[Path, Argument(help="Another.")],
    as_json: Annotated[
        bool, Option("--json", help="Print the verdict, or any error, as JSON.")
    ] = False,
    face: o.Face = "dominant",
    **options: Any,
) -> None:
    """Say whether two photos show the same person, or are too poor to tell."""
    try:
        with patchface.load(model, face=face, **options) as loaded:
            verdict = loaded.verify(a, b)
    except (InputError, OSError) as error:
        if as_json:
            print(json.dumps({"error": described(error)}))
        raise
    print(json.dumps({"same": verdict.same, **asdict(verdict)}) if as_json else verdict)


@groups.taking(groups.reading, groups.runtime)
def embed(
    model: o.ModelFolder,
    images: Annotated[list[Path], Argument(metavar="IMAGE_OR_FOLDER...")],
    out: Annotated[Path, Option(metavar="F.npz", help="Gets the paths, features and boxes.")],
    mirror: o.Mirror = None,
    face: o.Face = "dominant",
    **options: Any,
) -> None:
    """Turn photos into embeddings."""
    result = patchface.embed(model, images, out=out, mirror=mirror, face=face, **options)
    count, dimensions = result.features.shape
    print(f"{out}: {count:,} × {dimensions} features; {len(result.skipped)} photos skipped.")


def detect(
    photos: Annotated[list[Path], Argument(metavar="PHOTO_OR_FOLDER...")],
    out: Annotated[Path, Option(metavar="F.csv", help="Gets a row for each face.")],
    draw: Annotated[
        Path | None, Option(metavar="DIR", help="Gets the photos, with their faces marked.")
    ] = None,
    detector: o.Detector = None,
    threads: o.Threads = None,
) -> None:
    """Find every face in photos."""
    found = patchface.detect(photos, out=out, draw=draw, detector=detector, threads=threads)
    print(f"{out}: {found}.")


def export(
    model: o.ModelFolder,
    out: Annotated[Path, Option(metavar="F.onnx", help="The file to write.")],
    precision: Annotated[str, Option(help="fp32, or int8 once calibrated in it.")] = "fp32",
) -> None:
    """Write a model as ONNX, for any runtime."""
    print(*patchface.export(model, out, precision=precision), sep="\n")
