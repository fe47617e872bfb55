"""The processes that torchrun starts, and how they share a batch. One process is a group too."""

import gc
import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, distributed

from patchface.engines.job import process_position
from patchface.files.errors import InputError


@dataclass(frozen=True)
class ProcessGroup:
    rank: int
    size: int

    def share(self, iter_size: int) -> tuple[int, int]:
        """The passes that each process makes in a step, and the parts that a batch is cut into.

        Whole passes are shared out first, since that leaves BatchNorm's batch as it was.
        """
        common = math.gcd(iter_size, self.size)
        return iter_size // common, self.size // common

    def cut(self, batch: int, iter_size: int) -> int:
        """The images in one pass of one process."""
        _, parts = self.share(iter_size)
        if batch % parts:
            raise InputError(
                f"{self.size} processes cannot share {iter_size} × {batch} images equally. Change "
                "batch_size, iter_size or the number of processes."
            )
        return batch // parts

    def follow_leader(self, tensors: Iterable[Tensor]) -> None:
        """Give every process the first one's values, so that only it needs the snapshot."""
        if self.size > 1:
            for tensor in tensors:
                copy = tensor.detach().contiguous()
                distributed.broadcast(copy, 0)
                tensor.detach().copy_(copy)

    def average(self, tensor: Tensor) -> Tensor:
        if self.size > 1:
            distributed.all_reduce(tensor)
            tensor /= self.size
        return tensor


def local_rank() -> int:
    return int(os.environ.get("LOCAL_RANK", 0))


def local_size() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


@contextmanager
def joined(device: torch.device) -> Iterator[ProcessGroup]:
    group = ProcessGroup(*process_position())
    if group.size > 1:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield group
    finally:
        if group.size > 1:
            # The group's threads must end now: if an unreachable DistributedDataParallel kept
            # them until Python exits, they would abort the process.
            gc.collect()
            distributed.destroy_process_group()
