"""How a run trains and embeds. It is settled once, and passed down to every step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from patchface.files.errors import InputError
from patchface.files.naming import argument
from patchface.gen.recipes import Recipe
from patchface.gen.settings import Settings
from patchface.inference.runtime import Runtime
from patchface.training.engine_choice import choose_engine
from patchface.training.train import train


@dataclass(frozen=True)
class Trainer:
    engine: str | None = None
    """As the user named it."""
    precision: str = "auto"
    gpus: Sequence[int] = ()
    threads: int | None = None

    @cached_property
    def chosen_engine(self) -> str:
        return choose_engine(self.engine)

    @cached_property
    def runtime(self) -> Runtime:
        """For teachers, choosing patches, calibrating and evaluating: on PyTorch's card, if any."""
        if self.gpus and self.chosen_engine == "torch":
            return Runtime("torch", threads=self.threads, gpu=self.gpus[0])
        return Runtime(threads=self.threads)

    def adapted(self, settings: Settings) -> Settings:
        """On several GPUs, Caffe gives each a whole batch, and aborts on a Python layer."""
        if self.chosen_engine != "caffe" or (cards := len(self.gpus)) < 2:
            return settings
        if (batch := settings.batch or Recipe.batch) % cards:
            raise InputError(
                f"{cards} GPUs cannot share a batch of {batch}. Change {argument('batch')}."
            )
        return replace(settings, batch=batch // cards, stock_layers=True)

    def train(self, solver: Path, weights: Sequence[Path]) -> Path:
        trained = train(
            solver,
            # Only a Caffe that the user asked for by name may run another's Python layers.
            engine="torch" if self.chosen_engine == "torch" else self.engine,
            precision=self.precision,
            gpus=self.gpus,
            weights=weights,
            keep_last=True,
            threads=self.threads,
        )
        if trained is None:
            raise InputError(f"{solver} saves no last snapshot. Remove snapshot_after_train.")
        return trained
