"""Where a set's decoded images are kept, so that each is decoded once."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import psutil
import torch
from torch import Tensor

from patchface.engines.torch import uses_fast_gpu_paths
from patchface.engines.torch.process_group import local_size
from patchface.engines.torch.transfers import staging, upload
from patchface.files.cache import cache_folder

_SHARE_OF_MEMORY, _SHARE_OF_FREE_DISK = 1 / 8, 1 / 2
_FOLDER = "decoded"


@dataclass(frozen=True)
class Room:
    """The bytes that decoded images may take in each place."""

    card: float = 0
    memory: float = 0
    disk: float = 0

    @classmethod
    def for_training(cls, device: torch.device, step_bytes: int) -> Room:
        memory = cls.for_testing().memory
        # One thread decodes as fast as a CPU trains.
        if device.type != "cuda" or not uses_fast_gpu_paths():
            return cls(memory=memory)
        try:
            disk = shutil.disk_usage(cache_folder(_FOLDER)).free
        except OSError:
            disk = 0
        card = torch.cuda.mem_get_info(device)[0] - step_bytes
        return cls(card, memory, disk * _SHARE_OF_FREE_DISK / local_size())

    @classmethod
    def for_testing(cls) -> Room:
        return cls(memory=psutil.virtual_memory().total * _SHARE_OF_MEMORY / local_size())


type Decode = Callable[[int], tuple[np.ndarray, bool]]
"""From a row of a batch to its image, and whether that may be kept."""

type Delivery = Callable[[], Tensor]
"""Puts a gathered batch on the device. Call each in turn, from the thread that trains."""


class Store:
    """Keeps nothing."""

    place = "decoded as they are needed"

    def __init__(self, first: np.ndarray, count: int, device: torch.device) -> None:
        self._shape, self._dtype = first.shape, torch.tensor(first).dtype
        self._device, self._held = device, np.zeros(count, bool)

    def gather(self, indices: np.ndarray, decode: Decode) -> Delivery:
        """The host's share of the work. Safe to call from several threads."""
        pixels = self._staging(len(indices))
        _decode_into(pixels.numpy(), range(len(indices)), decode)
        return lambda: upload([pixels], self._device)[0]

    def _staging(self, count: int) -> Tensor:
        return staging((count, *self._shape), self._dtype, self._device)


class _OnHost(Store):
    def __init__(self, images: np.ndarray, place: str, device: torch.device) -> None:
        super().__init__(images[0], len(images), device)
        self._images, self.place = images, place

    def gather(self, indices: np.ndarray, decode: Decode) -> Delivery:
        pixels, held = self._staging(len(indices)), self._held[indices]
        batch = pixels.numpy()
        if held.any():  # in one call, which lets other threads run; any other mode copies twice
            self._images.take(np.where(held, indices, 0), axis=0, out=batch, mode="clip")
        for row in np.flatnonzero(~held).tolist():
            batch[row], keep = decode(row)
            if keep:
                self._images[indices[row]] = batch[row]
                self._held[indices[row]] = True
        return lambda: upload([pixels], self._device)[0]


class _OnCard(Store):
    place = "kept on the card"

    def __init__(self, first: np.ndarray, count: int, device: torch.device) -> None:
        super().__init__(first, count, device)
        self._images = torch.empty((count, *self._shape), dtype=self._dtype, device=device)

    def gather(self, indices: np.ndarray, decode: Decode) -> Delivery:
        rows = np.flatnonzero(~self._held[indices])
        if not rows.size:
            return lambda: self._images[upload([indices], self._device)[0]]
        pixels = self._staging(len(rows))
        kept = rows[_decode_into(pixels.numpy(), rows, decode)]

        def deliver() -> Tensor:
            wanted, fresh_rows, fresh = upload([indices, rows, pixels], self._device)
            batch = self._images[wanted]
            batch[fresh_rows] = self._images[wanted[fresh_rows]] = fresh
            self._held[indices[kept]] = True
            return batch

        return deliver


def _decode_into(images: np.ndarray, rows: Iterable[int], decode: Decode) -> np.ndarray:
    may_keep = np.zeros(len(images), bool)
    for number, row in enumerate(rows):
        images[number], may_keep[number] = decode(row)
    return may_keep


def open_store(first: np.ndarray, count: int, device: torch.device, room: Room) -> Store:
    """The nearest place with room for `count` images like the first."""
    size, shape = first.nbytes * count, (count, *first.shape)
    if size <= room.card:
        return _OnCard(first, count, device)
    if size <= room.memory:
        return _OnHost(np.empty(shape, first.dtype), "kept in memory", device)
    if size <= room.disk:
        folder = cache_folder(_FOLDER)
        # The file has no name, so no faces stay behind, however the process ends.
        with suppress(OSError), tempfile.TemporaryFile(dir=folder) as file:
            if sys.platform == "linux":  # else a disk that fills later would kill the process
                os.posix_fallocate(file.fileno(), 0, size)
            images = np.memmap(file, first.dtype, "w+", shape=shape)
            return _OnHost(np.asarray(images), f"kept in a file in {folder}", device)
    return Store(first, count, device)
