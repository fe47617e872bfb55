"""The commands that search: galleries, `identify`, `cluster` and `audit`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import patchface
from patchface.cli import groups
from patchface.cli import options as o
from patchface.files.columns import aligned_columns

_embedding = groups.taking(groups.reading, groups.runtime)

_Gallery = Annotated[Path, Argument(metavar="GALLERY", help="Its file.")]
_People = Annotated[
    Path, Argument(metavar="PEOPLE", help="A folder per person, a list, or an aligned set.")
]


@_embedding
def add(
    gallery: _Gallery,
    people: _People,
    model: Annotated[
        Path | None,
        Option("--model", metavar="MODEL", help="For a new gallery: a folder, or sface."),
    ] = None,
    skipped: Annotated[
        Path | None, Option(metavar="F.csv", help="Gets the photos that were not enrolled.")
    ] = None,
    face: o.Face = "dominant",
    **options: Any,
) -> None:
    """Enrol people. Photos that the gallery has already are passed over."""
    result = patchface.enrol(gallery, people, model=model, skipped=skipped, face=face, **options)
    print(f"{gallery}: {result}.")


def remove(gallery: _Gallery, people: Annotated[list[str], Argument(metavar="PERSON...")]) -> None:
    """Erase people from the file."""
    print(f"{gallery}: {patchface.remove_people(gallery, people):,} faces erased.")


def list_people(gallery: _Gallery) -> None:
    """Print each person's number of faces."""
    people = patchface.list_people(gallery)
    rows = [[person, f"{count:,}"] for person, count in people.items()]
    total = [f"{len(people):,} people", f"{sum(people.values()):,}"]
    print(*aligned_columns([["Person", "Faces"], [], *rows, [], total], "<>"), sep="\n")


@_embedding
def identify(
    gallery: _Gallery,
    photos: o.Photos,
    out: o.FaceTable,
    draw: o.Draw = None,
    strangers: Annotated[
        float, Option(metavar="SHARE", help="Of strangers' faces, how many may be named.")
    ] = 0.01,
    model: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="The gallery's, if it has moved.")
    ] = None,
    **options: Any,
) -> None:
    """Give every face in photos a name from a gallery, or none."""
    options |= {"strangers": strangers, "model": model}
    print(f"{out}: {patchface.identify(gallery, photos, out=out, draw=draw, **options)}.")


@_embedding
def cluster(
    model: o.ModelFolder,
    photos: o.Photos,
    out: o.FaceTable,
    draw: o.Draw = None,
    threshold: Annotated[
        float | None,
        Option(help="The mean score at which groups merge. By default, it suits the job's size."),
    ] = None,
    **options: Any,
) -> None:
    """Group the faces in photos by person."""
    options |= {"threshold": threshold}
    print(f"{out}: {patchface.cluster(model, photos, out=out, draw=draw, **options)}.")


@_embedding
def audit(
    model: o.ModelFolder,
    people: _People,
    out: o.OutFolder,
    against: Annotated[
        list[Path] | None,
        Option(
            metavar="PEOPLE", help="A test set, whose people must be left out. May be repeated."
        ),
    ] = None,
    images: o.ListImages = None,
    **options: Any,
) -> None:
    """Find wrong labels, duplicates, unusable photos and test people in a training set."""
    result = patchface.audit(
        model, people, against=against or (), images=images, out=out, **options
    )
    print(f"{out / 'report.html'}: {result}.")
