"""PyTorch's global switches, set for a job and put back for the program around it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch
from torch import backends


@contextmanager
def computing_on(device: torch.device, threads: int) -> Iterator[None]:
    with ExitStack() as restore:
        restore.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(threads)
        restore.enter_context(_true_fp32())
        if device.type == "cuda":
            restore.enter_context(torch.cuda.device(device))
            restore.callback(setattr, backends.cudnn, "benchmark", backends.cudnn.benchmark)
            backends.cudnn.benchmark = True
        yield


@contextmanager
def _true_fp32() -> Iterator[None]:
    """cuDNN by default, and other libraries if a program allows it, would round fp32 first."""
    # PyTorch has a switch for each operation. It still reads its older ones, and refuses to where
    # they disagree.
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    newer: list[Any] = [cudnn.conv, cudnn.rnn, backends.cuda.matmul, mkldnn.conv, mkldnn.matmul]  # type: ignore[attr-defined]
    precisions, allows_tf32, of_products = [x.fp32_precision for x in newer], True, "highest"
    with suppress(RuntimeError):
        allows_tf32 = backends.cudnn.allow_tf32
    with suppress(RuntimeError):
        of_products = torch.get_float32_matmul_precision()

    def switch(allows_tf32: bool, of_products: str, precisions: list[str]) -> None:
        backends.cudnn.allow_tf32 = allows_tf32
        torch.set_float32_matmul_precision(of_products)
        for operation, precision in zip(newer, precisions, strict=True):
            operation.fp32_precision = precision

    switch(False, "highest", ["ieee"] * len(newer))
    try:
        yield
    finally:
        switch(allows_tf32, of_products, precisions)
