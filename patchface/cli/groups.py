"""Groups of options that several commands take. Each gives keyword arguments for the library."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import patchface
from patchface.cli import options as o
from patchface.gen.heads import HEADS

Arguments = dict[str, Any]


def taking[T](*groups: Callable[..., Arguments]) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """Give a command the groups' options, and pass it their results as `**options`."""

    def decorate(command: Callable[..., T]) -> Callable[..., T]:
        @wraps(command)
        def expanded(**values: Any) -> T:
            for group in groups:
                values |= group(**{name: values.pop(name) for name in signature(group).parameters})
            return command(**values)

        parameters = [
            parameter.replace(kind=Parameter.KEYWORD_ONLY)
            for function in (command, *groups)
            for parameter in signature(function).parameters.values()
            if parameter.kind != Parameter.VAR_KEYWORD
        ]
        vars(expanded)["__signature__"] = signature(command).replace(parameters=parameters)
        expanded.__annotations__ = {x.name: x.annotation for x in parameters}
        return expanded

    return decorate


def detecting(
    landmarks: Annotated[
        Path | None,
        Option(metavar="FILE", help="Five landmarks for each photo, instead of detecting."),
    ] = None,
    detector: o.Detector = None,
) -> Arguments:
    return {"landmarks": landmarks, "detector": detector}


@taking(detecting)
def reading(
    aligned: Annotated[
        bool, Option("--aligned", help="The images are already aligned to the template.")
    ] = False,
    **options: Any,
) -> Arguments:
    return {"aligned": aligned, **options}


def runtime(
    engine: Annotated[
        str, Option(help="openvino, torch, or caffe for the reference answer.")
    ] = "openvino",
    precision: Annotated[
        str, Option(help="fp32, bf16, int8, or auto; see docs/models.md.")
    ] = "auto",
    gpu: Annotated[
        int | None, Option(metavar="ID", min=0, help="With torch, the GPU to use.")
    ] = None,
    threads: o.Threads = None,
) -> Arguments:
    return {"runtime": patchface.Runtime(engine, precision, threads, gpu)}


def scoring(
    scorer: Annotated[
        str | None, Option(help="pca-cosine, cosine, euclidean, joint-bayesian or large-margin.")
    ] = None,
    pca: Annotated[
        float | None, Option(help="The share of the variance (0.995), or dimensions, to keep.")
    ] = None,
    start: Annotated[
        str, Option(help="Where large-margin starts: em, or the paper's random.")
    ] = "em",
    mirror: o.Mirror = None,
) -> Arguments:
    return {"scorer": scorer, "pca": pca, "start": start, "mirror": mirror}


def reporting(
    mistakes: Annotated[
        bool, Option("--mistakes", help="Put the faces of the worst mistakes into the report.")
    ] = False,
) -> Arguments:
    return {"mistakes": mistakes}


def training(
    engine: Annotated[
        str | None, Option(help="caffe or torch. By default Caffe, where it can be had.")
    ] = None,
    gpu: Annotated[
        str | None, Option(metavar="IDS", help="The GPUs to use, such as 0 or 0,1.")
    ] = None,
    threads: o.Threads = None,
    restart: Annotated[
        bool, Option("--restart", help="Delete earlier snapshots and begin again.")
    ] = False,
) -> Arguments:
    return {
        "engine": engine,
        "gpus": o.indices(gpu, "--gpu"),
        "threads": threads,
        "restart": restart,
    }


@taking(training, detecting)
def running(
    data: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="A folder per person, a list, RecordIO or an aligned set; else a sample.",
        ),
    ] = None,
    precision: o.TrainingPrecision = "auto",
    candidates: Annotated[int, Option(help="The cascade's patches to train.")] = 20,
    keep: Annotated[int, Option(help="The cascade's patches to keep.")] = 8,
    allow_removals: o.AllowRemovals = False,
    **options: Any,
) -> Arguments:
    options |= {"candidates": candidates, "keep": keep, "allow_removals": allow_removals}
    return {"data": data, "precision": precision, **options}


def sizing(
    batch: o.Batch = None,
    width: Annotated[float | None, Option(help="A factor on every layer's channels.")] = None,
    size: Annotated[int | None, Option(metavar="PX", help="The height of the net's input.")] = None,
    iterations: Annotated[
        int | None, Option(help="Steps of the softmax stage. The whole schedule scales with it.")
    ] = None,
    rate: Annotated[
        float | None, Option(help="The initial learning rate. By default, the paper's.")
    ] = None,
    memory: o.Memory = None,
    seed: o.Seed = 1,
) -> Arguments:
    schedule: Arguments = {"iterations": iterations, "rate": rate, "memory": memory, "seed": seed}
    return {"settings": patchface.Settings(batch=batch, width=width, size=size, **schedule)}


def head(
    loss: Annotated[
        str | None, Option(help=f"The head: {', '.join(HEADS)}. By default, cosface.")
    ] = None,
    margin: Annotated[
        float | None,
        Option(
            help="What cosface subtracts, arcface adds in radians, or sphereface multiplies by."
        ),
    ] = None,
    scale: Annotated[float | None, Option(help="What their cosines are multiplied by.")] = None,
) -> Arguments:
    return {"head": {"loss": loss, "margin": margin, "scale": scale}}


@taking(sizing, head)
def designing(
    patch: Annotated[
        list[str] | None,
        Option(metavar="X,Y", help="A window's corner at the paper's input size. Repeat for more."),
    ] = None,
    stock_layers: Annotated[
        bool,
        Option("--stock-layers", help="Use no Python layer, as Caffe on several GPUs demands."),
    ] = False,
    recipe: Annotated[
        str | None, Option(help="paper, or modern: a --loss, BatchNorm, augmentation, 30 passes.")
    ] = None,
    jitter: Annotated[
        int, Option(metavar="PX", help="How far patches move in training, at the paper's size.")
    ] = 0,
    teacher: Annotated[
        Path | None,
        Option(metavar="MODEL", help="Learn this model's embeddings, or sface's."),
    ] = None,
    label_weight: Annotated[
        float, Option(help="With a teacher, the weight of the people's labels.")
    ] = 0,
    **options: Any,
) -> Arguments:
    settings = replace(
        options["settings"],
        patches=o.corners(patch),
        stock_layers=stock_layers,
        recipe=recipe,
        jitter=jitter,
        label_weight=label_weight,
        **options["head"],
    )
    return {"settings": settings, "teacher": teacher}
