"""What a user may choose about a generated net."""

from dataclasses import dataclass
from pathlib import Path

from patchface.files.errors import InputError
from patchface.gen.recipes import TITAN_X_GIGABYTES

_LIMITS = {
    "classes": (2, 10_000_000),
    "batch": (1, 65_536),
    "width": (0.01, 8),
    "size": (16, 2048),
    "iterations": (1, 100_000_000),
    "rate": (1e-8, 100),
    "memory": (0.1, 4096),
    "seed": (0, 2**31 - 1),
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A field left at None takes the value of the paper, or of its recipe."""

    classes: int | None = None
    batch: int | None = None
    """The images in one step of the solver, however many passes they take."""
    width: float | None = None
    """A factor on every layer's channels."""
    size: int | None = None
    patches: tuple[tuple[int, int], ...] | None = None
    """The (x, y) of each window at the paper's input size. They scale with `size`."""
    iterations: int | None = None
    """The length of the softmax stage; the rest of the schedule scales with it."""
    rate: float | None = None
    """The first rate of the softmax stage."""
    memory: float = TITAN_X_GIGABYTES
    """Gigabytes that Caffe may use. A batch that needs more is split with `iter_size`."""
    stock_layers: bool = False
    """Use no Python layer, as multi-GPU `caffe train` demands."""
    seed: int = 1

    def __post_init__(self) -> None:
        for name, (low, high) in _LIMITS.items():
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                raise InputError(f"--{name} must be from {low} to {high:,}, not {value}.")


@dataclass(frozen=True)
class Data:
    """The image lists that a training net reads. The defaults are those of solvers/."""

    root: Path = Path("data/train")
    people: int | None = None
    validation_images: int = 1000
