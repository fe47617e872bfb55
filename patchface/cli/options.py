"""Single options that several commands share, and the parsing of their values."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from patchface.files.errors import InputError
from patchface.gen.architectures import ARCHITECTURES

Architecture = Annotated[
    str, Argument(metavar="ARCH", help=f"{', '.join(ARCHITECTURES)}, or your own .j2 template.")
]
ModelFolder = Annotated[Path, Argument(metavar="MODEL", help="A model folder, or sface.")]
OutFolder = Annotated[Path, Option(metavar="DIR", help="The folder to write.")]
Photos = Annotated[list[Path], Argument(metavar="PHOTO_OR_FOLDER...")]
FaceTable = Annotated[Path, Option(metavar="F.csv", help="Gets a row for each face.")]
Draw = Annotated[
    Path | None, Option(metavar="DIR", help="Gets the photos, with their faces marked.")
]
TEMPLATES = "seeta-256, cascade-125x160, arcface-112 or sphereface-96x112."
Exclude = Annotated[Path | None, Option(metavar="FILE", help="People to drop, one a line.")]
Attributes = Annotated[
    Path | None, Option(metavar="FILE", help="lfw_attributes.txt, for occlusion and expression.")
]
Splits = Annotated[
    Path | None, Option(metavar="FILE", help="By default, the splits.txt beside the frames.")
]
TrainingPrecision = Annotated[
    str, Option(help="fp32; with torch also bf16, or auto for bf16 where the hardware has it.")
]
Batch = Annotated[int | None, Option(help="Images in one step of the solver.")]
Memory = Annotated[
    float | None,
    Option(metavar="GB", help="A batch that needs more is split. By default, the card's."),
]
Seed = Annotated[int, Option(help="The solver's random seed.")]
Detector = Annotated[
    Path | None, Option(metavar="FILE", help="A YuNet ONNX file; also PATCHFACE_DETECTOR.")
]
Face = Annotated[
    Literal["dominant", "main", "central", "largest"],
    Option(help="Which of several faces is meant."),
]
AllowRemovals = Annotated[
    bool, Option("--allow-removals", help="Remove any number of faces whose photos are gone.")
]
Mirror = Annotated[bool | None, Option(help="Append the embedding of each face's mirror image.")]
Threads = Annotated[int | None, Option(help="Cores to use. By default, all.")]


def indices(text: str | None, option: str) -> list[int]:
    parts = [part.strip() for part in text.split(",")] if text else []
    if not all(part.isdecimal() for part in parts):
        raise InputError(f"{option} takes whole numbers between commas, not {text!r}.")
    return [int(part) for part in parts]


def corners(texts: list[str] | None) -> tuple[tuple[int, int], ...] | None:
    points = [indices(text, "--patch") for text in texts or ()]
    if any(len(point) != 2 for point in points):
        raise InputError("--patch takes a corner as X,Y, such as 27,50.")
    return tuple((x, y) for x, y in points) or None


ListImages = Annotated[
    Path | None, Option(metavar="DIR", help="Where a list's photos are. By default, by the list.")
]
