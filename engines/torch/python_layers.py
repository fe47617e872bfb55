"""The layers of pylayers/, each as its file there defines it."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from patchface.engines.torch.layers import LOWERINGS, Context, Forward, lowers
from patchface.engines.torch.windows import cut_windows
from patchface.nets import geometry
from patchface.nets.geometry import LayerError, python_settings, require
from patchface.nets.graph import Node


@lowers("CropData")
def _crop_data(node: Node, context: Context) -> Forward:
    if len(node.inputs) == 1 or not context.training:
        return LOWERINGS["Crop"](node, context)
    (jitter,) = python_settings(node.layer, "jitter")
    start, (*_, height, width) = geometry.crop_box(node.layer, node.input_shapes)
    corner, last = np.array(start[2:]), np.subtract(node.inputs[0].shape[2:], (height, width))
    low = torch.tensor(np.maximum(corner - jitter, 0), device=context.device)
    high = torch.tensor(np.minimum(corner + jitter, last), device=context.device)

    def forward(x: Tensor, draws: Tensor) -> Tensor:
        corners = torch.minimum(low + (draws[: len(x)].double() * (high - low + 1)).long(), high)
        return cut_windows(x.permute(0, 2, 3, 1), corners, (height, width)).permute(0, 3, 1, 2)

    return forward


@lowers("Augment")
def _augment(node: Node, context: Context) -> Forward:
    move, light, hide = python_settings(node.layer, "move", "light", "hide", kind=float)
    if not context.training:
        return lambda x, _: x
    _, channels, height, width = node.inputs[0].shape
    # grid_sample's coordinates run from −1 to 1 between the outer edges of the outer pixels.
    y, x = ((2 * torch.arange(n, device=context.device) + 1) / n - 1 for n in (height, width))
    y, aspect = y[:, None], width / height
    identity = torch.eye(channels, device=context.device)

    def forward(images: Tensor, given: Tensor) -> Tensor:
        draws = given[: len(images)].detach().float().T[..., None, None]
        down, across, zoom, turn = 2 * move * (2 * draws[:4] - 1)
        saturation, contrast, glow = light * (2 * draws[4:7] - 1)
        chance, side, top, left = draws[7:]
        columns = (x + zoom * x) + (across - turn * y / aspect)
        rows = (y + zoom * y) + (down + turn * x * aspect)
        moved = functional.grid_sample(
            images.float(),
            torch.stack([columns, rows], dim=-1),
            padding_mode="border",
            align_corners=False,
        )
        tint = (1 + contrast) * (identity + saturation * (identity - 1 / channels))
        lit = torch.baddbmm(glow, tint, moved.flatten(2)).view_as(moved)
        share = 0.2 + 0.3 * side
        box = ((y + 1 - 2 * top).abs() < share) & (chance < hide)
        box = box & ((x + 1 - 2 * left).abs() < share)
        hidden = lit.masked_fill(box[:, None], 0)
        return hidden.to(context.dtype, memory_format=torch.channels_last)

    return forward


@lowers("LookUp")
def _look_up(node: Node, context: Context) -> Forward:
    (file,) = python_settings(node.layer, "file", kind=str)
    try:
        # PyTorch wants memory that it could write to. On a CPU the table stays on the disk.
        table = torch.from_numpy(np.lib.format.open_memmap(Path(file), mode="c"))
    except ValueError, TypeError:
        raise LayerError(f"{file} is not a whole table of numbers") from None
    shape = tuple(python_settings(node.layer, "rows", "columns"))
    require(table.shape == shape, f"{file} has the shape {tuple(table.shape)}")
    table = table.to(context.device)
    return lambda indices: table[indices.long().ravel()].float()


@lowers("CentreLoss")
def _centre_loss(node: Node, context: Context) -> Forward:
    return lambda x, y: _CentreLoss.apply(x.flatten(1).float(), y.long().ravel(), context.blobs[0])


class _CentreLoss(torch.autograd.Function):
    """The centres get the authors' update, not the loss's gradient."""

    @staticmethod
    def forward(state: Any, features: Tensor, labels: Tensor, centres: Tensor) -> Tensor:
        offsets = features - centres[labels]
        state.save_for_backward(offsets, labels, centres)
        return offsets.square().sum().reshape(1) / (2 * len(labels))

    @staticmethod
    def backward(state: Any, weight: Tensor) -> tuple[Tensor | None, ...]:
        offsets, labels, centres = state.saved_tensors
        counts = (labels[:, None] == labels).sum(1, keepdim=True)
        update = torch.zeros_like(centres).index_add_(0, labels, -offsets / (counts + 1))
        return weight * offsets / len(labels), None, update
