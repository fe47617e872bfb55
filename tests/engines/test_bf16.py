"""The paths that only bf16 takes."""

import numpy as np
import pytest
import torch
from layer_cases import batch_norm, conv, image_data, layer, training_net

import patchface
from patchface.engines.torch.convolution import UnrolledConvolution, suits
from patchface.nets.geometry import convolution_window
from patchface.nets.graph import build_graph
from patchface.nets.prototxt import parse_net
from patchface.nets.snapshots import read_snapshot

from support import noise_list, write_solver


@pytest.mark.parametrize(
    "settings", ["kernel_size: 3 stride: 2", "kernel_h: 2 kernel_w: 3 pad_h: 1 pad_w: 2"]
)
@pytest.mark.parametrize("blobs", [1, 2])
def test_the_unrolled_gradient_is_the_convolutions(settings, blobs):
    text = layer("Input", "input_param { shape { dim: 2 dim: 3 dim: 8 dim: 5 } }", "", "x")
    node = build_graph(parse_net(text + conv(settings)).layer).nodes[1]
    window = convolution_window(node.layer, node.inputs[0].shape)
    shapes = [node.inputs[0].shape, *node.weight_shapes[:blobs]]
    tensors = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    assert torch.autograd.gradcheck(lambda *x: UnrolledConvolution.apply(window, *x), tensors)


@pytest.mark.parametrize(
    "gpus", [(), (0,)][: 1 + torch.cuda.is_available()], ids=lambda x: "gpu" if x else "cpu"
)
def test_a_bf16_step_is_near_the_fp32_step(gpus, tmp_path):
    body = (
        conv("kernel_size: 1", top="a", outputs=128)
        + layer("LRN", "", "a", "b")
        + conv("kernel_size: 3 stride: 2", "b", "c", outputs=192)
        + batch_norm("c", "d")
        + layer("TanH", "", "d")
    )
    net = training_net(image_data(noise_list(tmp_path, 8, 9, 7), 8), body)
    wide = build_graph(parse_net(net).layer, lambda _: (3, 9, 7)).nodes[4]
    assert suits(wide, convolution_window(wide.layer, wide.inputs[0].shape))
    steps = {}
    for precision in ("fp32", "bf16"):
        solver = write_solver(tmp_path / precision, net, max_iter=1, weight_decay=0)
        weights = patchface.train(solver, engine="torch", precision=precision, gpus=gpus)
        history = read_snapshot(weights.with_suffix(".solverstate")).history
        steps[precision] = np.concatenate([array.ravel() for array in history])
    error = np.linalg.norm(steps["bf16"] - steps["fp32"]) / np.linalg.norm(steps["fp32"])
    assert 1e-4 < error < 0.05
