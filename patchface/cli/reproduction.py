"""The command that runs both papers' experiments."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import patchface
from patchface.cli import groups
from patchface.cli import options as o


@groups.taking(groups.running, groups.sizing)
def reproduce(
    lfw: Annotated[Path | None, Option(metavar="DIR", help="LFW's photos.")] = None,
    ytf: Annotated[Path | None, Option(metavar="DIR", help="YouTube Faces' frames.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="By default, runs/reproduce.")] = None,
    plan: Annotated[bool, Option("--plan", help="Only print the work and its cost.")] = False,
    only: Annotated[str, Option(help="The experiments to run.")] = "alex,res,cascade",
    most_patches: Annotated[int, Option(help="The largest combination to study.")] = 6,
    shortlist: Annotated[
        int | None, Option(help="Joint nets to train for each further patch. By default, all.")
    ] = None,
    exclude: o.Exclude = None,
    splits: o.Splits = None,
    attributes: o.Attributes = None,
    curves: Annotated[
        Path | None, Option(metavar="DIR", help="Published ROC curves. By default, LFW's roc/.")
    ] = None,
    **options: Any,
) -> None:
    """Run both papers' experiments, and write one report."""
    options |= {
        "lfw": lfw,
        "ytf": ytf,
        "splits": splits,
        "attributes": attributes,
        "curves": curves,
    }
    options |= {"only": only.split(","), "most_patches": most_patches, "shortlist": shortlist}
    result = patchface.reproduce(out=out, exclude=exclude, plan=plan, **options)
    print(result.plan or f"The report is {result.page}")
