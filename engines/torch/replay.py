"""A function's work on a card, captured once as a CUDA graph and then replayed."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from patchface.engines.torch import uses_fast_gpu_paths

type Work = Callable[..., Sequence[Tensor]]


def replayed(work: Work, device: torch.device, *, is_pure: bool = False) -> Work:
    """`work` takes tensors of fixed shapes, and reads nothing back from the card.

    Each call's results are overwritten by the next call's. All calls must come from one thread,
    unless the work `is_pure`: it changes nothing, so the first call can run it twice.
    """
    is_captured = device.type == "cuda" and uses_fast_gpu_paths()
    return _Replayed(work, device, is_pure) if is_captured else work


class _Replayed:
    def __init__(self, work: Work, device: torch.device, is_pure: bool) -> None:
        self._work, self._stream, self._is_pure = work, torch.cuda.Stream(device), is_pure
        self._graph = torch.cuda.CUDAGraph()
        self._inputs: list[Tensor] | None = None
        self._results: Sequence[Tensor] | None = None

    def __call__(self, *inputs: Tensor) -> Sequence[Tensor]:
        if self._inputs is None:
            self._inputs = [x.clone() for x in inputs]
            results = self._first_call(self._inputs)
            if not self._is_pure:
                return results
        if self._results is None:
            self._results = self._capture(self._inputs)
        for fixed, given in zip(self._inputs, inputs, strict=True):
            fixed.copy_(given)
        self._graph.replay()
        return self._results

    def _capture(self, inputs: list[Tensor]) -> Sequence[Tensor]:
        # The graph gets a cuBLAS workspace of its own, which the end of another cannot free.
        torch._C._cuda_clearCublasWorkspaces()
        # Other threads may pin memory meanwhile.
        with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
            results = self._work(*inputs)
        torch._C._cuda_clearCublasWorkspaces()
        return results

    def _first_call(self, inputs: list[Tensor]) -> Sequence[Tensor]:
        """Neither compiling nor a thread's choice among cuDNN's kernels can be captured."""
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            results = self._work(*inputs)
        torch.cuda.synchronize()
        return results
