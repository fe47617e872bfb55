"""The options that several commands share, and the parsing of their values."""

from fractions import Fraction
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from patchface.files.errors import InputError
from patchface.gen.architectures import ARCHITECTURES

Architecture = Annotated[str, Argument(metavar="ARCH", help=f"One of: {', '.join(ARCHITECTURES)}.")]
ModelFolder = Annotated[Path, Argument(metavar="MODEL", help="A model folder.")]
OutFolder = Annotated[Path, Option(metavar="DIR", help="The folder to write.")]
TEMPLATES = "seeta-256, cascade-125x160, arcface-112 or sphereface-96x112."
Template = Annotated[str, Option(help=TEMPLATES)]
Data = Annotated[
    Path | None,
    Option(
        metavar="DIR",
        help="A folder per person, a list, RecordIO or an aligned set; else a sample.",
    ),
]
Exclude = Annotated[Path | None, Option(metavar="FILE", help="People to drop, one a line.")]
Candidates = Annotated[int, Option(help="The cascade's patches to train.")]
Keep = Annotated[int, Option(help="The cascade's patches to keep.")]
Attributes = Annotated[
    Path | None, Option(metavar="FILE", help="lfw_attributes.txt, for occlusion and expression.")
]
Splits = Annotated[
    Path | None, Option(metavar="FILE", help="By default, the splits.txt beside the frames.")
]

Batch = Annotated[int | None, Option(help="Images in one step of the solver.")]
Width = Annotated[float | None, Option(help="A factor on every layer's channels.")]
Size = Annotated[int | None, Option(metavar="PX", help="The height of the net's input.")]
Patch = Annotated[
    list[str] | None,
    Option(metavar="X,Y", help="A window's corner at the paper's input size. Repeat for more."),
]
Iterations = Annotated[
    int | None, Option(help="Steps of the softmax stage. The whole schedule scales with it.")
]
Rate = Annotated[float | None, Option(help="The first learning rate. By default, the paper's.")]
Memory = Annotated[float, Option(metavar="GB", help="A batch that needs more is split in passes.")]
StockLayers = Annotated[
    bool, Option("--stock-layers", help="Use no Python layer, as Caffe on several GPUs demands.")
]
Seed = Annotated[int, Option(help="The solver's random seed.")]
Recipe = Annotated[
    str | None, Option(help="paper, or modern: CosFace, BatchNorm, augmentation, 30 passes.")
]
Jitter = Annotated[
    int, Option(metavar="PX", help="How far patches move in training, at the paper's size.")
]
Teacher = Annotated[
    Path | None,
    Option(metavar="MODEL", help="Learn this model's embeddings, by the modern recipe."),
]
LabelWeight = Annotated[float, Option(help="With a teacher, the weight of the people's labels.")]

TrainingEngine = Annotated[
    str | None, Option(help="caffe or torch. By default Caffe, where it can be had.")
]
TrainingPrecision = Annotated[
    str, Option(help="fp32; with torch also bf16, or auto for bf16 where the hardware has it.")
]
Gpu = Annotated[str | None, Option(metavar="IDS", help="The GPUs to use, such as 0 or 0,1.")]
Restart = Annotated[bool, Option("--restart", help="Delete earlier snapshots and begin again.")]

Landmarks = Annotated[
    Path | None, Option(metavar="FILE", help="Five landmarks for each photo, instead of detecting.")
]
Detector = Annotated[
    Path | None, Option(metavar="FILE", help="A YuNet ONNX file; also PATCHFACE_DETECTOR.")
]
Aligned = Annotated[
    bool, Option("--aligned", help="The images are already aligned to the model's template.")
]
Scorer = Annotated[
    str | None, Option(help="pca-cosine, cosine, euclidean, joint-bayesian or large-margin.")
]
Pca = Annotated[
    float | None, Option(help="The share of the variance (0.995), or dimensions, to keep.")
]
Start = Annotated[str, Option(help="Where large-margin starts: em, or the paper's random.")]
Mirror = Annotated[bool | None, Option(help="Append the embedding of each face's mirror image.")]
Engine = Annotated[str, Option(help="openvino, torch, or caffe for the reference answer.")]
Precision = Annotated[str, Option(help="fp32, bf16, int8, or auto; see docs/models.md.")]
OneGpu = Annotated[int | None, Option(metavar="ID", min=0, help="With torch, the GPU to use.")]
Threads = Annotated[int | None, Option(help="Cores to use. By default, all.")]


def numbers(text: str, option: str) -> list[float]:
    """Numbers or fractions between commas: 127.5, 1/128, or 104,117,123."""
    try:
        return [float(Fraction(part)) for part in text.split(",")]
    except (ValueError, ArithmeticError):
        raise InputError(f"{option} takes numbers, not {text!r}.") from None


def number(text: str, option: str) -> float:
    if "," in text:
        raise InputError(f"{option} takes one number, with a decimal point, not {text!r}.")
    return numbers(text, option)[0]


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
