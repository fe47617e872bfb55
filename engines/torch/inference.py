"""Embeddings from PyTorch, which is the engine for a GPU."""

import threading

import numpy as np
import torch

from patchface.engines.torch.blobs import Blobs
from patchface.engines.torch.hardware import DTYPES, computing_on, find_device, settle_precision
from patchface.engines.torch.net import Net
from patchface.nets.graph import Blob, Graph
from patchface.nets.weights import Weights


class TorchNet:
    """Maps (N, C, H, W) faces to (N, D) embeddings. Calls from several threads take turns."""

    def __init__(
        self,
        graph: Graph,
        weights: Weights,
        feature: Blob,
        precision: str,
        gpu: int | None,
        threads: int,
    ) -> None:
        self._device, self._threads = find_device(gpu), threads
        blobs = Blobs(self._device)
        blobs.add(graph, weights)
        dtype = DTYPES[settle_precision(precision, self._device)]
        self._net = Net(graph, blobs, [feature], dtype, training=False)
        self._turn = threading.Lock()

    def __call__(self, faces: np.ndarray) -> np.ndarray:
        with self._turn, computing_on(self._device, self._threads), torch.inference_mode():
            batch = torch.from_numpy(faces).to(self._device, memory_format=torch.channels_last)
            _, (features,) = self._net(batch)
            return features.reshape(len(faces), -1).float().cpu().numpy()

    def close(self) -> None:
        del self._net
