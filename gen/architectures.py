"""The registry of architectures. Each has a template of its own name in prototxt_templates/."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from patchface.files.errors import InputError
from patchface.gen.recipes import ALEXNET, FACENET, RESNET, Recipe

if TYPE_CHECKING:
    from patchface.gen.sandbox import UserTemplate

PATCH_SIDE = 136
"""At the paper's input size."""

PATCHES = ((0, 0), (42, 0), (45, 25), (27, 50), (26, 75), (45, 88))
"""The (x, y) of the paper's six windows (section 3.1)."""

BEST_PATCHES = ((27, 50), (42, 0))
"""Our reading of the paper's best two: all five landmarks; the eyes and nose."""


@dataclass(frozen=True)
class Architecture:
    name: str
    size: int
    """The height of the paper's input, in pixels."""
    recipe: Recipe
    patches: tuple[tuple[int, int], ...] = ()
    template: str = "seeta-256"
    """How its faces are aligned."""
    aspect: float = 1.0
    """The input's width over its height."""
    scorer: str = "pca-cosine"
    """How its paper compares embeddings."""
    may_crop: bool = False
    """It has one branch, which sees one patch if it is given one, as in Figure 4."""
    own: UserTemplate | None = None
    """A user's template, which is rendered in place of ours."""


_FACENET = partial(
    Architecture,
    size=160,
    recipe=FACENET,
    template="cascade-125x160",
    aspect=125 / 160,
    scorer="large-margin",
)


ARCHITECTURES = {
    architecture.name: architecture
    for architecture in (
        Architecture("alexnet", 227, ALEXNET, may_crop=True),
        Architecture("resnet18", 224, RESNET, may_crop=True),
        Architecture("joint-alex", 227, ALEXNET, BEST_PATCHES),
        Architecture("joint-res", 224, RESNET, BEST_PATCHES),
        Architecture("separate-alex", 227, ALEXNET, BEST_PATCHES),
        Architecture("separate-res", 224, RESNET, BEST_PATCHES),
        Architecture("joint-res-shared", 224, RESNET, BEST_PATCHES),
        _FACENET("mfm-facenet"),
        _FACENET("res-facenet"),
    )
}


def find_architecture(name: str) -> Architecture:
    if name.lower() not in ARCHITECTURES:
        raise InputError(
            f"No architecture is named {name!r}. Choose: {', '.join(ARCHITECTURES)}. A template of "
            "your own ends in .j2."
        )
    return ARCHITECTURES[name.lower()]
