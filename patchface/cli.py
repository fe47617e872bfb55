"""The command line. Each command parses, calls one function, and prints."""

import logging
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import patchface
from patchface import options as o
from patchface.files.errors import DivergedError, InputError
from patchface.gen.recipes import TITAN_X_GIGABYTES


def _group(purpose: str) -> Typer:
    return Typer(
        help=purpose,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


app = _group("Multi-patch face verification in Caffe: generate, train, evaluate and ship.")
evaluation = _group("Score a model on a benchmark.")
app.add_typer(evaluation, name="eval")


@app.command()
def run(
    architecture: o.Architecture,
    data: Annotated[
        Path | None,
        Option(
            metavar="DIR", help="A folder per person, a list, or an aligned set; else a sample."
        ),
    ] = None,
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
    landmarks: o.Landmarks = None,
    detector: o.Detector = None,
    restart: o.Restart = False,
) -> None:
    """Prepare, generate, train both stages, and report."""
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
        ),
        engine=engine,
        precision=precision,
        gpus=o.indices(gpu, "--gpu"),
        landmarks=landmarks,
        detector=detector,
        restart=restart,
    )
    if result.report:
        print(result.report)
    print(f"The model is {result.model.folder}")


@app.command()
def install_caffe() -> None:
    """Install stock Caffe into the cache, and print its path."""
    print(patchface.install_caffe())


@app.command()
def prepare(
    source: Annotated[
        str,
        Argument(
            metavar="SRC", help="A folder per person, a list of photos and people, or 'sample'."
        ),
    ],
    out: o.OutFolder,
    template: o.Template = "seeta-256",
    landmarks: o.Landmarks = None,
    detector: o.Detector = None,
    hold_out: Annotated[
        int | None, Option(help="People kept out of training. By default a tenth, up to 500.")
    ] = None,
    exclude: Annotated[
        Path | None, Option(metavar="FILE", help="People to drop, one a line.")
    ] = None,
    image_format: Annotated[str, Option("--format", help="png, or jpg to save space.")] = "png",
    threads: o.Threads = None,
) -> None:
    """Detect, align, label and list faces."""
    patchface.prepare(
        source,
        out,
        template=template,
        landmarks=landmarks,
        detector=detector,
        hold_out=hold_out,
        exclude=exclude,
        image_format=image_format,
        threads=threads,
    )


@app.command()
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
    )
    rendering = patchface.generate(
        architecture, out, data=data, settings=settings, relative=relative
    )
    print(f"{out}: {rendering}")


@app.command()
def summary(
    net: Annotated[str, Argument(help="A prototxt, a model folder, or an architecture's name.")],
) -> None:
    """Print a net's layers, sizes, costs and training memory."""
    print(patchface.summarise(net))


@app.command()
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


@app.command("import")
def import_model(
    out: o.OutFolder,
    template: o.Template,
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
    patchface.import_model(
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


@app.command()
def embed(
    model: o.ModelFolder,
    images: Annotated[list[Path], Argument(metavar="IMAGE_OR_FOLDER...")],
    out: Annotated[Path, Option(metavar="F.npz", help="Gets the arrays paths and features.")],
    mirror: o.Mirror = False,
    aligned: o.Aligned = False,
    landmarks: o.Landmarks = None,
    detector: o.Detector = None,
    engine: o.Engine = "openvino",
    precision: o.Precision = "auto",
    gpu: o.OneGpu = None,
    threads: o.Threads = None,
) -> None:
    """Turn photos into embeddings."""
    result = patchface.embed(
        model,
        images,
        out=out,
        mirror=mirror,
        aligned=aligned,
        landmarks=landmarks,
        detector=detector,
        runtime=patchface.Runtime(engine, precision, threads, gpu),
    )
    count, dimensions = result.features.shape
    print(f"{out}: {count:,} × {dimensions} features; {len(result.skipped)} photos skipped.")


@app.command()
def export(
    model: o.ModelFolder,
    out: Annotated[Path, Option(metavar="F.onnx", help="The file to write.")],
    precision: Annotated[str, Option(help="fp32.")] = "fp32",
) -> None:
    """Write a model as ONNX, for any runtime."""
    print(patchface.export(model, out, precision=precision))


@evaluation.command()
def lfw(
    model: o.ModelFolder,
    images: Annotated[
        Path | None, Option(metavar="DIR", help="LFW's photos. By default they are downloaded.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="By default, runs/lfw/NAME.")] = None,
    pairs: Annotated[Path | None, Option(metavar="FILE", help="By default, pairs.txt.")] = None,
    scorer: Annotated[str, Option(help="pca-cosine, cosine or euclidean.")] = "pca-cosine",
    pca: Annotated[
        float, Option(help="The share of the variance, or dimensions, to keep.")
    ] = 0.995,
    mirror: o.Mirror = True,
    aligned: o.Aligned = False,
    landmarks: o.Landmarks = None,
    detector: o.Detector = None,
    engine: o.Engine = "openvino",
    precision: o.Precision = "fp32",
    gpu: o.OneGpu = None,
    threads: o.Threads = None,
) -> None:
    """Labeled Faces in the Wild, View 2."""
    from patchface.model import load_model

    report = patchface.evaluate_lfw(
        model,
        images=images,
        out=out or Path("runs/lfw", load_model(model).label),
        pairs=pairs,
        landmarks=landmarks,
        detector=detector,
        aligned=aligned,
        scorer=scorer,
        pca=pca,
        mirror=mirror,
        runtime=patchface.Runtime(engine, precision, threads, gpu),
    )
    print(report)


@evaluation.command()
def scores(
    file: Annotated[Path, Argument(metavar="FILE.csv", help="With columns fold, score and same.")],
    out: o.OutFolder,
) -> None:
    """The protocol alone, on scores from anywhere."""
    print(patchface.evaluate_scores(file, out=out))


class _ToStandardError(logging.Handler):
    """Looks the stream up for each message, since a progress bar redirects it while it is shown."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)


def main() -> None:
    logger = logging.getLogger("patchface")
    logger.handlers, logger.propagate = [_ToStandardError()], False
    logger.setLevel(logging.INFO)
    try:
        app(prog_name="patchface")
    except (InputError, DivergedError, OSError) as error:
        message = str(error)
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}."
        print(f"patchface: {message}", file=sys.stderr)
        sys.exit(1 if isinstance(error, DivergedError) else 2)
