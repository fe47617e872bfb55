"""Caffe's rate policies and update rules."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.optim.sgd import sgd

from patchface.engines.torch.blobs import Learnable, to_array, to_tensor
from patchface.files.errors import InputError
from patchface.nets.schema import Message, choice

_HISTORIES = {"sgd": 1, "nesterov": 1, "adam": 2}
"""How many arrays each type of solver remembers for a blob."""


def learning_rate(settings: Message, iteration: int, drops: int) -> tuple[float, int]:
    """The rate at an iteration, and how often it has dropped by then, given how often before."""
    gamma, power, stepsize = settings.gamma, settings.power, settings.stepsize
    match settings.lr_policy:
        case "fixed":
            factor = 1.0
        case "step" if stepsize > 0:
            drops = iteration // stepsize
            factor = gamma**drops
        case "multistep":
            drops += drops < len(settings.stepvalue) and iteration >= settings.stepvalue[drops]
            factor = gamma**drops
        case "exp":
            factor = gamma**iteration
        case "inv":
            factor = (1 + gamma * iteration) ** -power
        case "poly":
            factor = (1 - iteration / settings.max_iter) ** power
        case "sigmoid":
            factor = (1 + math.tanh(gamma * (iteration - stepsize) / 2)) / 2
        case "step":
            raise InputError('The lr_policy "step" needs a positive stepsize.')
        case other:
            raise InputError(f"patchface does not implement the lr_policy {other!r}.")
    return settings.base_lr * factor, drops


class Updater:
    """Moves the blobs by their gradients, and holds the history that a .solverstate stores."""

    def __init__(self, settings: Message, blobs: Sequence[Learnable]) -> None:
        self._settings, self._blobs = settings, list(blobs)
        named = (
            choice(settings, "solver_type") if settings.HasField("solver_type") else settings.type
        )
        self._kind = named.lower()
        if self._kind not in _HISTORIES:
            raise InputError(f"patchface does not implement the solver type {named!r}.")
        if (regularisation := settings.regularization_type) not in ("L1", "L2"):
            raise InputError(
                f"patchface does not implement regularization_type {regularisation!r}."
            )
        self.history = [torch.zeros_like(x.value) for x in self._blobs * _HISTORIES[self._kind]]
        self._groups: dict[tuple[float, float], list[int]] = defaultdict(list)
        for index, blob in enumerate(self._blobs):
            if blob.spec.lr_mult or self._kind == "adam":  # whose history moves at any rate
                self._groups[blob.spec.lr_mult, blob.spec.decay_mult].append(index)

    def restore(self, arrays: Sequence[np.ndarray]) -> None:
        if [array.size for array in arrays] != [tensor.numel() for tensor in self.history]:
            raise InputError("The snapshot's history belongs to another net or type of solver.")
        for tensor, array in zip(self.history, arrays, strict=True):
            tensor.copy_(to_tensor(array.reshape(tensor.shape), tensor.device))

    def arrays(self) -> list[np.ndarray]:
        return list(map(to_array, self.history))

    @torch.no_grad()
    def step(self, rate: float, iteration: int, passes: int) -> None:
        """Apply and clear the gradients, each of which is a sum over `passes` passes."""
        settings = self._settings
        values = {i: self._blobs[i].value for group in self._groups.values() for i in group}
        # A blob that no loss reaches still decays.
        gradients = {
            i: torch.zeros_like(x) if x.grad is None else x.grad for i, x in values.items()
        }
        divisor = torch.full((), float(passes), device=self.history[0].device)
        if settings.clip_gradients >= 0:
            # Caffe clips the sum over iter_size passes, however many this process made.
            norm = torch.nn.utils.get_total_norm(gradients.values()) * settings.iter_size / passes
            divisor *= (norm / settings.clip_gradients).clamp(min=1)
        for (lr_mult, decay_mult), indices in self._groups.items():
            decay = settings.weight_decay * decay_mult
            if settings.regularization_type == "L1":
                for i in indices:
                    gradients[i].add_(values[i].sign() * (decay * divisor))
                decay = 0
            update = self._adam if self._kind == "adam" else self._sgd
            update(
                indices, [gradients[i] for i in indices], divisor, rate * lr_mult, decay, iteration
            )
        for value in values.values():
            value.grad = None

    def _sgd(
        self,
        indices: list[int],
        gradients: list[Tensor],
        divisor: Tensor,
        rate: float,
        decay: float,
        _: int,
    ) -> None:
        """Caffe keeps the rate inside the momentum: h = μh + rate × (g + decay × w), and w −= h.

        PyTorch's fused kernel computes just that when its own rate is 1, and the true rate is
        moved into the gradient's scale and the decay.
        """
        sgd(
            [_as_stored(self._blobs[i].value) for i in indices],
            [_as_stored(gradient) for gradient in gradients],
            [_as_stored(self.history[i]) for i in indices],
            fused=True,
            grad_scale=divisor / rate,
            weight_decay=rate * decay,
            momentum=self._settings.momentum or 1e-12,  # at 0 the kernel would keep no history
            lr=1.0,
            dampening=0.0,
            nesterov=self._kind == "nesterov",
            maximize=False,
        )

    def _adam(
        self,
        indices: list[int],
        gradients: list[Tensor],
        divisor: Tensor,
        rate: float,
        decay: float,
        iteration: int,
    ) -> None:
        settings, steps = self._settings, iteration + 1
        correction = math.sqrt(1 - settings.momentum2**steps) / (1 - settings.momentum**steps)
        for index, gradient in zip(indices, gradients, strict=True):
            value = self._blobs[index].value
            mean, square = self.history[index :: len(self._blobs)]
            gradient.div_(divisor).add_(value, alpha=decay)
            mean.lerp_(gradient, 1 - settings.momentum)
            square.lerp_(gradient.square_(), 1 - settings.momentum2)
            value.addcdiv_(mean, square.sqrt().add_(settings.delta), value=-rate * correction)


def _as_stored(tensor: Tensor) -> Tensor:
    """A view with the axes in memory order. The fused kernel would copy a channels-last filter."""
    return tensor.permute(0, 2, 3, 1) if tensor.ndim == 4 else tensor
