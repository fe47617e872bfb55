"""Local response normalisation across channels, which PyTorch's own does slowly."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


class LocalResponse(torch.autograd.Function):
    """x / (k + conv(x², band))^β. Written out, its gradient needs only two saved tensors."""

    @staticmethod
    def forward(state: Any, x: Tensor, band: Tensor, k: float, beta: float) -> Tensor:
        base = functional.conv2d(x * x, band).add_(k)
        state.save_for_backward(x, base, band)
        state.beta = beta
        return x * _inverse_power(base, beta)

    @staticmethod
    def backward(state: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, base, band = state.saved_tensors
        direct = _inverse_power(base, state.beta).mul_(gradient)
        shared = functional.conv2d((direct * x).div_(base), band)
        return direct.addcmul_(x, shared, value=-2 * state.beta), None, None, None


def _inverse_power(base: Tensor, beta: float) -> Tensor:
    if beta == 0.75:  # nearly every net's, and square roots are several times faster than `pow`
        root = base.rsqrt()
        return root.sqrt().mul_(root)
    return base**-beta
