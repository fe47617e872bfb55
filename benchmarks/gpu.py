"""`patchface train` on a GPU, beside a plain eager mixed-precision loop on the same files."""

import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from benchmarks.bench import Bench
from benchmarks.pages import Table
from benchmarks.training import measure, set_for, timed_solver
from patchface.engines.torch.blobs import Blobs
from patchface.engines.torch.hardware import DTYPES, find_device, settle_precision
from patchface.engines.torch.net import Net
from patchface.files.parallel import thread_count
from patchface.gen.recipes import MEAN, SCALE
from patchface.nets.graph import build_graph
from patchface.nets.image_list import read_image_list
from patchface.nets.schema import Message
from patchface.nets.solver import read_solver

_BATCH, _WARM_UP, _STEPS = 128, 15, 45


def tables(bench: Bench) -> list[Table]:
    return [[*_rows(bench.architectures, bench.scratch)]]


def _rows(architectures: list[str], scratch: Path) -> Iterator[list[str]]:
    device = find_device(0)
    precision = settle_precision("auto", device)
    title = f"images/s at batch {_BATCH}, {precision}, {torch.cuda.get_device_name(device)}"
    yield [title, "plain loop", "patchface", "with --compile"]
    options = ("--engine=torch", "--gpu=0", f"--precision={precision}")
    for name in architectures:
        faces = set_for(name, scratch, 2 * _BATCH * (_WARM_UP + _STEPS))
        solver = timed_solver(name, faces, scratch / name, _BATCH, _WARM_UP + _STEPS)
        plain = plain_loop(solver, device, DTYPES[precision], _WARM_UP, _STEPS)
        ours = [measure(solver, _BATCH, _WARM_UP, *options, *more) for more in ((), ("--compile",))]
        cells = [f"{x.images_a_second:.0f} ({x.images_a_second / plain:.2f}×)" for x in ours]
        yield [name, f"{plain:.0f}", *cells]


class _Faces(Dataset[tuple[Tensor, int]]):
    def __init__(self, layer: Message) -> None:
        self._paths, self._labels = read_image_list(layer)
        self._size = (layer.image_data_param.new_width, layer.image_data_param.new_height)

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        decoded = cv2.imread(self._paths[index])
        assert decoded is not None
        image = torch.from_numpy(cv2.resize(decoded, self._size)).permute(2, 0, 1)
        image = image.flip(2) if torch.rand(()) < 0.5 else image
        return (image.contiguous() - MEAN) * SCALE, self._labels[index]


def plain_loop(
    solver: Path, device: torch.device, dtype: torch.dtype, warm_up: int, steps: int
) -> float:
    """Images a second as a tutorial would train: a DataLoader, NCHW layers, and torch.optim.SGD."""
    graph, blobs = build_graph(read_solver(solver).train_layers), Blobs(device)
    blobs.add(graph, {})
    blobs.require_gradients(graph)
    for blob in blobs.learnable:
        blob.value.data = blob.value.data.contiguous()
    net, data = Net(graph, blobs, [], dtype, training=True), graph.nodes[0]
    optimiser = torch.optim.SGD(net.parameters(), lr=1e-3, momentum=0.9, weight_decay=1e-4)
    batch = data.outputs[0].shape[0]
    loader = DataLoader(
        _Faces(data.layer), batch, shuffle=True, num_workers=thread_count(), pin_memory=True
    )
    times = []
    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        for _, tensors in zip(range(warm_up + steps), loader, strict=False):
            loss, _ = net(*(tensor.to(device, non_blocking=True) for tensor in tensors))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            loss.item()
            times.append(time.perf_counter())
    return batch * steps / (times[-1] - times[warm_up - 1])
