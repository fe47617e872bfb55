"""The commands that lead from photos to trained weights."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import patchface
from patchface.cli import options as o
from patchface.gen.recipes import TITAN_X_GIGABYTES


def run(
    architecture: Annotated[
        str, Argument(metavar="ARCH", help="An architecture of `gen`, or cascade.")
    ],
    data: o.Data = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="By default, runs/ARCH.")] = None,
    engine: o.TrainingEngine = None,
    precision: o.TrainingPrecision = "auto",
    gpu: o.Gpu = None,
    batch: o.Batch = None,
    width: o.Width = None,
    size: o.Size = None,
    patch: o.Patch = None,
    iterations: o.Iterations = None,
    rate: o.Rate = None,
    memory: o.Memory = TITAN_X_GIGABYTES,
    stock_layers: o.StockLayers = False,
    seed: o.Seed = 1,
    recipe: o.Recipe = None,
    jitter: o.Jitter = 0,
    teacher: o.Teacher = None,
    label_weight: o.LabelWeight = 0,
    landmarks: o.Landmarks = None,
    detector: o.Detector = None,
    candidates: o.Candidates = 20,
    keep: o.Keep = 8,
    restart: o.Restart = False,
) -> None:
    """Prepare, generate, train, calibrate, and report."""
    result = patchface.run(
        architecture,
        data=data,
        out=out,
        settings=patchface.Settings(
            batch=batch,
            width=width,
            size=size,
            patches=o.corners(patch),
            iterations=iterations,
            rate=rate,
            memory=memory,
            stock_layers=stock_layers,
            seed=seed,
            recipe=recipe,
            jitter=jitter,
            label_weight=label_weight,
        ),
        teacher=teacher,
        engine=engine,
        precision=precision,
        gpus=o.indices(gpu, "--gpu"),
        landmarks=landmarks,
        detector=detector,
        candidates=candidates,
        keep=keep,
        restart=restart,
    )
    if result.report:
        print(result.report)
    print(f"The model is {result.model.folder}")


def install_caffe() -> None:
    """Install stock Caffe into the cache, and print its path."""
    print(patchface.install_caffe())


def prepare(
    source: Annotated[
        str,
        Argument(metavar="SRC", help="A folder per person, a list, a RecordIO set, or 'sample'."),
    ],
    out: o.OutFolder,
    template: Annotated[str | None, Option(help=f"{o.TEMPLATES} By default, seeta-256.")] = None,
    aligned: Annotated[
        bool, Option("--aligned", help="The images are already aligned to --template.")
    ] = False,
    unlabelled: Annotated[
        bool, Option("--unlabelled", help="Take every photo in the folder, for --teacher.")
    ] = False,
    landmarks: o.Landmarks = None,
    detector: o.Detector = None,
    hold_out: Annotated[
        int | None, Option(help="People kept out of training. By default a tenth, up to 500.")
    ] = None,
    exclude: o.Exclude = None,
    image_format: Annotated[str, Option("--format", help="png, or jpg to save space.")] = "png",
    threads: o.Threads = None,
) -> None:
    """Detect, align, label and list faces."""
    patchface.prepare(
        source,
        out,
        template=template,
        aligned=aligned,
        unlabelled=unlabelled,
        landmarks=landmarks,
        detector=detector,
        hold_out=hold_out,
        exclude=exclude,
        image_format=image_format,
        threads=threads,
    )


def gen(
    architecture: o.Architecture,
    out: o.OutFolder,
    data: Annotated[Path | None, Option(metavar="DIR", help="The aligned set to train on.")] = None,
    classes: Annotated[int | None, Option(help="By default, the data's people.")] = None,
    batch: o.Batch = None,
    width: o.Width = None,
    size: o.Size = None,
    patch: o.Patch = None,
    iterations: o.Iterations = None,
    rate: o.Rate = None,
    memory: o.Memory = TITAN_X_GIGABYTES,
    stock_layers: o.StockLayers = False,
    seed: o.Seed = 1,
    recipe: o.Recipe = None,
    jitter: o.Jitter = 0,
    teacher: o.Teacher = None,
    label_weight: o.LabelWeight = 0,
    relative: Annotated[bool, Option("--relative", help="Keep paths as typed.")] = False,
) -> None:
    """Write an architecture's nets and solvers."""
    settings = patchface.Settings(
        classes=classes,
        batch=batch,
        width=width,
        size=size,
        patches=o.corners(patch),
        iterations=iterations,
        rate=rate,
        memory=memory,
        stock_layers=stock_layers,
        seed=seed,
        recipe=recipe,
        jitter=jitter,
        label_weight=label_weight,
    )
    rendering = patchface.generate(
        architecture, out, data=data, settings=settings, teacher=teacher, relative=relative
    )
    print(f"{out}: {rendering}")


def summary(
    net: Annotated[str, Argument(help="A prototxt, a model folder, or an architecture's name.")],
) -> None:
    """Print a net's layers, sizes, costs and training memory."""
    print(patchface.summarise(net))


def train(
    solver: Annotated[Path, Option(metavar="FILE", help="A Caffe solver.")],
    engine: o.TrainingEngine = None,
    precision: o.TrainingPrecision = "fp32",
    gpu: o.Gpu = None,
    weights: Annotated[
        str | None, Option(metavar="FILE", help="A .caffemodel to fine-tune; several with commas.")
    ] = None,
    snapshot: Annotated[
        Path | None, Option(metavar="FILE", help="A .solverstate to continue.")
    ] = None,
    restart: o.Restart = False,
    threads: o.Threads = None,
    compile: Annotated[bool, Option("--compile", help="With torch, use torch.compile.")] = False,
) -> None:
    """Train a solver, or continue it from its last snapshot."""
    trained = patchface.train(
        solver,
        engine=engine,
        precision=precision,
        gpus=o.indices(gpu, "--gpu"),
        weights=weights.split(",") if weights else (),
        snapshot=snapshot,
        restart=restart,
        threads=threads,
        compile=compile,
    )
    if trained:
        print(trained)
