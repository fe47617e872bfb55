"""The processes that torchrun starts, and how they share a batch. One process is a group too."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, distributed

from patchface.engines.job import process_position
from patchface.engines.torch.blobs import as_stored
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

    def average(self, tensors: Sequence[Tensor]) -> None:
        """Replace each by its mean over the processes, in one exchange."""
        if self.size > 1 and tensors:
            stored = list(map(as_stored, tensors))
            flat = torch.cat([tensor.ravel() for tensor in stored])
            distributed.all_reduce(flat)
            parts = flat.div_(self.size).split([tensor.numel() for tensor in stored])
            torch._foreach_copy_(stored, list(map(Tensor.view_as, parts, stored, strict=True)))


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
            distributed.destroy_process_group()
