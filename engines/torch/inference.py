"""Embeddings from PyTorch, which is the engine for a GPU."""

import threading
from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from patchface.engines.torch.blobs import Blobs
from patchface.engines.torch.hardware import DTYPES, find_device, settle_precision
from patchface.engines.torch.net import Net
from patchface.engines.torch.replay import Work, replayed
from patchface.engines.torch.switches import computing_on
from patchface.engines.torch.transfers import download, staging, upload
from patchface.nets.graph import Blob, Graph
from patchface.nets.weights import Weights

if TYPE_CHECKING:
    from onnx import ModelProto

type Loader = Callable[[torch.device, torch.dtype], Callable[[Tensor], Tensor]]

_CARD_BATCHES = (2, 16, 64)
"""A CUDA graph has one shape, so a batch is filled up to the next of these sizes."""

_TURN = threading.Lock()
"""PyTorch's switches belong to the process, and a capture wants the card to itself."""


def caffe_loader(graph: Graph, weights: Weights, feature: Blob) -> Loader:
    def load(device: torch.device, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
        blobs = Blobs(device)
        blobs.add(graph, weights)
        net = Net(graph, blobs, [feature], dtype, training=False)
        return lambda faces: net(faces)[1][0]

    return load


def onnx_loader(model: ModelProto) -> Loader:
    from patchface.engines.torch.onnx_net import OnnxNet

    return lambda device, dtype: OnnxNet(model, device, dtype)


class TorchNet:
    """Maps (N, C, H, W) faces to (N, D) embeddings.

    Calls from several threads take turns. On a GPU a turn only queues the work.
    """

    def __init__(self, load: Loader, precision: str, gpu: int | None, threads: int) -> None:
        with _TURN:
            device = find_device(gpu)
            net = load(device, DTYPES[settle_precision(precision, device)])

        def embed(faces: Tensor) -> list[Tensor]:
            features = net(faces.contiguous(memory_format=torch.channels_last))
            return [features.reshape(len(faces), -1).float()]

        self._device, self._threads = device, threads
        self._of_size: dict[int, Work] = defaultdict(lambda: replayed(embed, device, is_pure=True))

    def __call__(self, faces: np.ndarray) -> np.ndarray:
        most = _CARD_BATCHES[-1]
        queued = [self._queue(faces[at : at + most]) for at in range(0, len(faces), most)]
        return np.concatenate([features() for features in queued])[: len(faces)]

    def close(self) -> None:
        with _TURN:
            del self._of_size

    def _queue(self, faces: np.ndarray) -> Callable[[], np.ndarray]:
        if self._device.type == "cuda":
            size = next(size for size in _CARD_BATCHES if size >= len(faces))
            batch = staging((size, *faces.shape[1:]), torch.float32, self._device)
            batch.numpy()[: len(faces)], batch.numpy()[len(faces) :] = faces, 0
        else:
            batch = torch.from_numpy(faces)
        with _TURN, computing_on(self._device, self._threads), torch.no_grad():
            return download(*self._of_size[len(batch)](*upload([batch], self._device)))
