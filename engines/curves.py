"""A run's losses and outputs over its iterations, and whether it has diverged."""

import math
from collections import defaultdict
from pathlib import Path

from patchface.engines.events import Event, Loss, Output, Testing, parse_event
from patchface.files.errors import DivergedError
from patchface.nets.solver import Solver

TOTAL = "train loss"

SATURATED_LOSS = 87.3365
"""−log of the smallest float: a softmax that gives every right answer no chance at all."""
_SOUND_LOSS = 20
"""Above chance among ten million people. A loss past this and twice the first has blown up."""


def has_diverged(loss: float) -> bool:
    return not math.isfinite(loss) or math.isclose(loss, SATURATED_LOSS, abs_tol=2e-4)


def check_loss(loss: float, iteration: int) -> None:
    if has_diverged(loss):
        raise divergence(loss, iteration)


def divergence(loss: float, iteration: int) -> DivergedError:
    return DivergedError(
        f"Training diverged at iteration {iteration}: the loss is {loss:g}. The usual cause is "
        "a rate too high for the batch; lower base_lr, or raise the batch."
    )


class Curves:
    def __init__(self) -> None:
        self.values: dict[str, dict[int, float]] = defaultdict(dict)
        self.iteration = 0
        self._test_net = ""

    @classmethod
    def from_log(cls, path: Path) -> Curves:
        curves = cls()
        if path.exists():
            with path.open(encoding="utf-8", errors="replace") as file:
                for line in file:
                    curves.add(parse_event(line))
        return curves

    def add(self, event: Event) -> None:
        if isinstance(event, Loss | Testing):
            if event.iteration < self.iteration:  # the run went back to a snapshot, or began again
                self._forget_from(event.iteration)
            self.iteration = event.iteration
        if isinstance(event, Loss):
            self.values[TOTAL][self.iteration] = event.value
        elif isinstance(event, Testing):
            self._test_net = f" {event.net + 1}" if event.net else ""
        elif isinstance(event, Output):
            phase = "train" if event.phase == "Train" else f"test{self._test_net}"
            weighted = event.value * (event.loss_weight or 1)
            self.values[f"{phase}: {event.name}"][self.iteration] = weighted

    def losses_at(self, iteration: int) -> list[float]:
        """The total, which Caffe averages over several steps, and each of its parts."""
        curves = (
            x for name, x in self.values.items() if name.startswith("train") and "loss" in name
        )
        return [curve[iteration] for curve in curves if iteration in curve]

    @property
    def last_sound(self) -> int:
        """The last iteration at which the weights were seen to work, or −1."""
        total = self.values.get(TOTAL, {})
        for iteration in reversed(total):
            losses = self.losses_at(iteration)
            # Huge weights give exactly 0 on a batch that they happen to get right.
            if total[iteration] and all(x <= self._limit and not has_diverged(x) for x in losses):
                return iteration
        return -1

    @property
    def last_loss(self) -> tuple[float, int]:
        iteration, loss = next(reversed(self.values.get(TOTAL, {}).items()), (0, 0.0))
        return loss, iteration

    def ends_diverged(self, solver: Solver) -> bool:
        """Whether the log ends in a loss that stops a run, or a finished run has blown up.

        A spike can pass, so only the last step is judged by its size. Right answers by chance, and
        Caffe's averaging, leave a saturated softmax at a whole share of its usual loss.
        """
        (loss, iteration), settings = self.last_loss, solver.settings
        if any(map(has_diverged, self.losses_at(iteration))):
            return True
        if iteration < settings.max_iter - 1 or loss <= self._limit:
            return False
        share = SATURATED_LOSS / (max(solver.batch, 1) * settings.average_loss)
        return loss > SATURATED_LOSS / 2 or abs(math.remainder(loss, share)) < 2e-4

    @property
    def _limit(self) -> float:
        return max(_SOUND_LOSS, 2 * next(iter(self.values.get(TOTAL, {}).values()), 0))

    def _forget_from(self, iteration: int) -> None:
        for name, curve in list(self.values.items()):
            self.values[name] = {at: value for at, value in curve.items() if at < iteration}
            if not self.values[name]:
                del self.values[name]
