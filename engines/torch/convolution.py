"""A convolution whose weight gradient is one matrix product.

On a CPU in bf16, oneDNN's own kernel for that gradient reaches half of the peak on the wide, small
maps at the end of a net. Unrolling the input there is cheap, and the product runs near the peak.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from patchface.nets.geometry import Window
from patchface.nets.graph import Node


def suits(node: Node, window: Window) -> bool:
    param = node.layer.convolution_param
    is_plain = param.group == 1 and window.dilation == (1, 1)
    return (
        is_plain
        and param.num_output * window.stride[0] >= 384
        and min(window.kernel) > 1
        and node.inputs[0].shape[1] >= 128
    )


class UnrolledConvolution(torch.autograd.Function):
    @staticmethod
    def forward(state: Any, window: Window, x: Tensor, weight: Tensor, *bias: Tensor) -> Tensor:
        state.save_for_backward(x, weight)
        state.window = window
        return functional.conv2d(x, weight, next(iter(bias), None), window.stride, window.pad)

    @staticmethod
    def backward(state: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), window = state.saved_tensors, state.window
        _, needs_x, _, *needs_bias = state.needs_input_grad
        of_x, _, of_bias = torch.ops.aten.convolution_backward(
            *(gradient, x, weight, weight.shape[:1], window.stride, window.pad, window.dilation),
            *(False, (0, 0), 1, (needs_x, False, any(needs_bias))),
        )
        down, across = window.pad
        columns = functional.pad(x, (across, across, down, down)) if down or across else x
        for axis, size, stride in zip((2, 3), window.kernel, window.stride, strict=True):
            columns = columns.unfold(axis, size, stride)
        # Rows are positions; columns are in the order of a channels-last filter.
        columns = columns.permute(0, 2, 3, 4, 5, 1).reshape(-1, weight[0].numel())
        rows = gradient.permute(0, 2, 3, 1).reshape(-1, len(weight))
        of_weight = (rows.T @ columns).view(len(weight), *window.kernel, -1).permute(0, 3, 1, 2)
        return None, of_x, of_weight, *[of_bias] * len(needs_bias)
