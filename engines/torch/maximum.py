"""The larger of two tensors, without the boolean masks that a CPU handles slowly."""

from typing import Any

import torch
from torch import Tensor


class Maximum(torch.autograd.Function):
    """Of equals, the first gets the whole gradient."""

    @staticmethod
    def forward(state: Any, first: Tensor, second: Tensor) -> Tensor:
        if any(state.needs_input_grad):
            state.save_for_backward(second - first)
        return torch.maximum(first, second)

    @staticmethod
    def backward(state: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        of_second = torch.ops.aten.threshold_backward(gradient, *state.saved_tensors, 0)
        return gradient - of_second, of_second
