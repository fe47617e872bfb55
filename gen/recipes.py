"""Training recipes: the patch paper's settings (section 5.2), and ours where a paper gives none."""

from dataclasses import dataclass, replace

from patchface.gen.heads import HEADS, Head

MEAN, SCALE = 127.5, 1 / 128
"""Every generated net takes (pixel − MEAN) × SCALE, in Caffe's BGR order."""

CASIA_PEOPLE, CASIA_IMAGES = 10_575, 494_414
TITAN_X_GIGABYTES = 12.0


@dataclass(frozen=True)
class Stage:
    """One run of the solver."""

    name: str
    file_prefix: str
    rate: float
    iterations: int
    halve_every: int
    centre_loss: float
    """The loss's weight at 512 dimensions, or 0 for softmax alone."""


@dataclass(frozen=True)
class Modern:
    """What the modern recipe adds, beside BatchNorm. pylayers/ explains each number."""

    move: float = 0.03
    light: float = 0.2
    hide: float = 0.25
    dimensions: int = 128
    epochs: int = 30
    """The schedule's length, in passes over the data."""


@dataclass(frozen=True)
class Recipe:
    rate: float
    decay: float
    momentum: float = 0.9
    halve_every: int = 20_000
    """Or 0, for a rate that falls in a straight line to nothing."""
    # The paper gives none of the following.
    batch: int = 128
    iterations: int = 100_000
    finetune_iterations: int = 40_000
    centre_loss: float = 0.008
    clip: float = 0
    """The longest that a step's gradient may be, or 0 for no limit."""
    loss: str = "softmax"
    """That of the first stage, which it names."""
    head: Head = HEADS["softmax"]
    modern: Modern | None = None
    adam: bool = False

    def stages(self, iterations: int | None = None) -> tuple[Stage, ...]:
        """The first, then any centre loss at a tenth of the rate. Another length scales both."""
        stretch = (iterations or self.iterations) / self.iterations
        first, second, halve = (
            steps and max(1, round(steps * stretch))
            for steps in (self.iterations, self.finetune_iterations, self.halve_every)
        )
        main = Stage(self.loss, "", self.rate, first, halve, 0)
        centre = Stage("centre", "finetune_", self.rate / 10, second, halve, self.centre_loss)
        return (main, centre) if self.centre_loss else (main,)

    def with_head(self, head: Head) -> Recipe:
        """Centre loss joins a softmax in a second stage, as in the paper."""
        if head.name == "centre":
            return replace(self, head=head, loss="softmax", centre_loss=Recipe.centre_loss)
        return replace(self, head=head, loss=head.name)

    def taught(self) -> Recipe:
        """With a teacher's embeddings as the targets."""
        return replace(self, loss="teacher", centre_loss=0)


ALEXNET = Recipe(rate=0.01, decay=5e-4)
RESNET = Recipe(rate=0.05, decay=1e-4)
# The cascade paper trains with softmax alone, and gives no schedule. Its nets have no BatchNorm,
# so one steep batch could blow them up.
FACENET = Recipe(rate=0.01, decay=5e-4, centre_loss=0, clip=5)

MODERN = Recipe(rate=0.1, decay=5e-4, halve_every=0, centre_loss=0, modern=Modern())
TEACHER_WEIGHT = 20
"""Gives one minus the cosine about a softmax's gradient, so that the same rates suit it."""


def batch_norm_fraction(passes: int) -> float:
    """Caffe's 0.999 remembers 1,000 passes. A short run remembers its last twentieth instead."""
    return round(1 - 1 / min(max(passes / 20, 2), 1000), 4)
