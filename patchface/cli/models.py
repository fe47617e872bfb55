"""The commands that make, use and ship a model folder."""

import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import patchface
from patchface.cli import groups
from patchface.cli import options as o
from patchface.files.errors import InputError, described


@groups.taking(groups.reading)
def import_model(
    out: o.OutFolder,
    net: Annotated[Path | None, Option(metavar="FILE", help="A deploy prototxt.")] = None,
    weights: Annotated[Path | None, Option(metavar="FILE", help="Its .caffemodel.")] = None,
    onnx: Annotated[Path | None, Option(metavar="FILE", help="Or an ONNX file.")] = None,
    feature: Annotated[
        str | None, Option(help="The embedding's name. By default, the last before any classifier.")
    ] = None,
    template: Annotated[str | None, Option(help=o.TEMPLATES)] = None,
    channels: Annotated[
        str | None, Option(help="The order that the net takes: rgb, bgr or gray.")
    ] = None,
    mean: Annotated[
        str | None, Option(metavar="M", help="One number, or one a channel: 104,117,123.")
    ] = None,
    scale: Annotated[
        str | None,
        Option(metavar="S", help="The same. The input is (pixel - M) * S. May be 1/128."),
    ] = None,
    data: Annotated[
        Path | None,
        Option(
            metavar="DIR", help="Photos of about 20 people, to find those of the four left out."
        ),
    ] = None,
    threads: o.Threads = None,
    **options: Any,
) -> None:
    """Wrap anybody's face model as a model folder."""
    model = patchface.import_model(
        out,
        net=net,
        weights=weights,
        onnx=onnx,
        template=template,
        channels=channels,
        mean=_numbers(mean, "--mean"),
        scale=_numbers(scale, "--scale"),
        feature=feature,
        data=data,
        threads=threads,
        **options,
    )
    (network,) = model.networks
    print(
        f"{out}: a model whose embedding is {network.feature!r}. It takes {network.preprocessing}."
    )


def _numbers(text: str | None, option: str) -> list[float] | None:
    """Numbers or fractions between commas: 127.5, 1/127.5, or 104,117,123."""
    if text is None:
        return None
    try:
        fractions = (part.partition("/") for part in text.split(","))
        return [float(above) / float(below if bar else 1) for above, bar, below in fractions]
    except ValueError, ZeroDivisionError:
        raise InputError(f"{option} takes numbers, not {text!r}.") from None


def summary(
    net: Annotated[
        str,
        Argument(help="A prototxt, a solver, an ONNX file, a model, or an architecture's name."),
    ],
    size: Annotated[
        str | None, Option(metavar="WxH", help="The size of the images, such as 96x112.")
    ] = None,
) -> None:
    """Print a net's layers, sizes, costs and training memory."""
    print(patchface.summarise(net, size=None if size is None else _size(size)))


def _size(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"(\d{1,9})[xX×](\d{1,9})", text.strip())):
        raise InputError(f"--size takes a width and a height, such as 96x112, not {text!r}.")
    return int(found[1]), int(found[2])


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
    photos: o.Photos,
    out: o.FaceTable,
    draw: o.Draw = None,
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
