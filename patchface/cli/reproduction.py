"""The command that runs both papers' experiments."""

from pathlib import Path
from typing import Annotated

from typer import Option

import patchface
from patchface.cli import options as o
from patchface.gen.recipes import TITAN_X_GIGABYTES


def reproduce(
    data: o.Data = None,
    lfw: Annotated[Path | None, Option(metavar="DIR", help="LFW's photos.")] = None,
    ytf: Annotated[Path | None, Option(metavar="DIR", help="YouTube Faces' frames.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="By default, runs/reproduce.")] = None,
    plan: Annotated[bool, Option("--plan", help="Only print the work and its cost.")] = False,
    only: Annotated[str, Option(help="The experiments to run.")] = "alex,res,cascade",
    most_patches: Annotated[int, Option(help="The largest combination to study.")] = 6,
    shortlist: Annotated[
        int | None, Option(help="Joint nets to train for each further patch. By default, all.")
    ] = None,
    candidates: o.Candidates = 20,
    keep: o.Keep = 8,
    exclude: o.Exclude = None,
    splits: o.Splits = None,
    attributes: o.Attributes = None,
    curves: Annotated[
        Path | None, Option(metavar="DIR", help="Published ROC curves. By default, LFW's roc/.")
    ] = None,
    engine: o.TrainingEngine = None,
    precision: o.TrainingPrecision = "auto",
    gpu: o.Gpu = None,
    batch: o.Batch = None,
    width: o.Width = None,
    size: o.Size = None,
    iterations: o.Iterations = None,
    rate: o.Rate = None,
    memory: o.Memory = TITAN_X_GIGABYTES,
    seed: o.Seed = 1,
    landmarks: o.Landmarks = None,
    detector: o.Detector = None,
    restart: o.Restart = False,
) -> None:
    """Run both papers' experiments, and write one report."""
    result = patchface.reproduce(
        data=data,
        lfw=lfw,
        ytf=ytf,
        out=out,
        settings=patchface.Settings(
            batch=batch,
            width=width,
            size=size,
            iterations=iterations,
            rate=rate,
            memory=memory,
            seed=seed,
        ),
        only=only.split(","),
        most_patches=most_patches,
        shortlist=shortlist,
        candidates=candidates,
        keep=keep,
        exclude=exclude,
        splits=splits,
        attributes=attributes,
        curves=curves,
        engine=engine,
        precision=precision,
        gpus=o.indices(gpu, "--gpu"),
        landmarks=landmarks,
        detector=detector,
        plan=plan,
        restart=restart,
    )
    print(result.plan or f"The report is {result.page}")
