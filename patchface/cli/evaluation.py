"""The commands under `patchface eval`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import patchface
from patchface.cli import groups
from patchface.cli import options as o

_benchmark = groups.taking(groups.scoring, groups.reporting, groups.reading, groups.runtime)
_LfwImages = Annotated[
    Path | None, Option(metavar="DIR", help="LFW's photos. By default they are downloaded.")
]


@_benchmark
def lfw(
    model: o.ModelFolder,
    images: _LfwImages = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="By default, runs/lfw/NAME.")] = None,
    pairs: Annotated[
        Path | None, Option(metavar="FILE", help="pairs.txt, or pairsDevTest.txt for View 1.")
    ] = None,
    variations: Annotated[
        bool, Option("--variations", help="Add the accuracy under pose and illumination.")
    ] = False,
    attributes: o.Attributes = None,
    subset: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Add the accuracy on these pairs.")
    ] = None,
    **options: Any,
) -> None:
    """Labeled Faces in the Wild."""
    options |= {"variations": variations, "attributes": attributes, "subsets": subset or ()}
    out = out or _default_folder("lfw", model)
    print(patchface.evaluate_lfw(model, images=images, pairs=pairs, out=out, **options))


@_benchmark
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
    **options: Any,
) -> None:
    """YouTube Faces."""
    options |= {"protocol": protocol, "samples": samples, "seed": seed}
    out = out or _default_folder("ytf", model)
    print(patchface.evaluate_ytf(model, frames=frames, splits=splits, out=out, **options))


@_benchmark
def pairs(
    model: o.ModelFolder,
    file: Annotated[
        Path,
        Argument(
            metavar="PAIRS",
            help="Lines of a,b,same and perhaps fold; a .bin; a set's file of pairs; CFP's folder.",
        ),
    ],
    out: o.OutFolder,
    images: o.ListImages = None,
    **options: Any,
) -> None:
    """Your own pairs, an InsightFace .bin, CALFW, CPLFW or CFP."""
    print(patchface.evaluate_pairs(model, file, images=images, out=out, **options))


@groups.taking(groups.reporting, groups.reading, groups.runtime)
def people(
    model: o.ModelFolder,
    data: Annotated[
        Path, Argument(metavar="PEOPLE", help="A folder per person, a list, or an aligned set.")
    ],
    out: o.OutFolder,
    images: o.ListImages = None,
    group_by: Annotated[
        str | None, Option(metavar="COLUMN", help="The list's groups. By default, its `group`.")
    ] = None,
    far: Annotated[
        float | None,
        Option(help="Give the groups the threshold for this false-accept rate, not the model's."),
    ] = None,
    gallery_size: Annotated[
        int | None, Option(help="People in each gallery. By default half, up to 1,000.")
    ] = None,
    seed: Annotated[int, Option(help="Decides the galleries.")] = 0,
    all_people: Annotated[
        bool, Option("--all-people", help="Of an aligned set, not only those it holds out.")
    ] = False,
    scorer: Annotated[
        str | None, Option(help="cosine or euclidean. By default, the model's own.")
    ] = None,
    mirror: o.Mirror = None,
    **options: Any,
) -> None:
    """All pairs of labelled photos, open-set identification, and each group's error rates."""
    options |= {"group_by": group_by, "far": far, "gallery_size": gallery_size, "seed": seed}
    options |= {"all_people": all_people, "scorer": scorer, "mirror": mirror}
    print(patchface.evaluate_people(model, data, images=images, out=out, **options))


@_benchmark
def blufr(
    model: o.ModelFolder,
    images: _LfwImages = None,
    config: Annotated[
        Path | None,
        Option(metavar="FILE", help="By default, the blufr_lfw_config.mat beside the photos."),
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="By default, runs/blufr/NAME.")] = None,
    **options: Any,
) -> None:
    """BLUFR: verification and open-set identification on all of LFW."""
    out = out or _default_folder("blufr", model)
    print(patchface.evaluate_blufr(model, images=images, config=config, out=out, **options))


def scores(
    file: Annotated[Path, Argument(metavar="FILE.csv", help="With columns fold, score and same.")],
    out: o.OutFolder,
) -> None:
    """The protocol alone, on scores from anywhere."""
    print(patchface.evaluate_scores(file, out=out))


def compare(
    reports: Annotated[
        list[Path], Argument(metavar="REPORT...", help="Reports' folders, or their report.json.")
    ],
    far: Annotated[
        float | None,
        Option(help="For reports of people or blufr, the false-accept rate (0.001) to compare at."),
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Also write a report here.")] = None,
) -> None:
    """The differences between reports on the same pairs, with paired tests."""
    print(patchface.compare_reports(reports, far=far, out=out))


def _default_folder(benchmark: str, model: Path) -> Path:
    from patchface.inference.network import label_of

    return Path("runs", benchmark, label_of(model))
