"""What every training engine is asked to do, and the log through which it answers."""

import math
import os
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from patchface.files.errors import DivergedError
from patchface.nets.solver import Solver

STARTED = "Starting Optimization"
TOTAL = "train loss"

SATURATED_LOSS = 87.3365
"""−log of the smallest float: a softmax that gives every right answer no chance at all."""
_ITERATION = re.compile(r"\] Iteration (\d+)(?:.*, loss = (\S+)|, Testing net \(#(\d+))")
_OUTPUT = re.compile(r"\] +(Train|Test) net output #\d+: (.+?) = (\S+)(?: \(\* \S+ = (\S+))?")


@dataclass(frozen=True)
class Job:
    solver: Solver
    weights: tuple[Path, ...] = ()
    snapshot: Path | None = None
    iteration: int = 0
    """That of the snapshot."""
    gpus: tuple[int, ...] = ()
    precision: str = "fp32"
    threads: int | None = None
    compile: bool = False


def team_position() -> tuple[int, int]:
    """This process's rank, and the number of processes, as torchrun announces them."""
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


def check_loss(loss: float, iteration: int) -> None:
    if not math.isfinite(loss) or math.isclose(loss, SATURATED_LOSS, abs_tol=2e-4):
        raise DivergedError(
            f"Training diverged at iteration {iteration}: the loss is {loss:g}. The usual cause is "
            "a rate too high for the batch; lower base_lr, or raise the batch."
        )


class Curves:
    """The numbers in a log in Caffe's wording, which every engine writes."""

    def __init__(self) -> None:
        self.values: dict[str, dict[int, float]] = defaultdict(dict)
        self.iteration = 0
        self._test_net = ""

    def read(self, line: str) -> tuple[str, float] | None:
        """Take in one line. Return the name and value that it gave, if any."""
        if match := _ITERATION.search(line):
            if int(match[1]) < self.iteration:  # the run went back to a snapshot, or began again
                self._forget_from(int(match[1]))
            self.iteration = int(match[1])
            if match[2] is None:
                self._test_net = f" {int(match[3]) + 1}" if int(match[3]) else ""
                return None
            name, value = TOTAL, float(match[2])
        elif match := _OUTPUT.search(line):
            phase = "train" if match[1] == "Train" else f"test{self._test_net}"
            name, value = f"{phase}: {match[2]}", float(match[4] or match[3])
        else:
            return None
        self.values[name][self.iteration] = value
        return name, value

    def _forget_from(self, iteration: int) -> None:
        for name, curve in list(self.values.items()):
            self.values[name] = {at: value for at, value in curve.items() if at < iteration}
            if not self.values[name]:
                del self.values[name]
