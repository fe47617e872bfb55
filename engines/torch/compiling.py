"""Whether to compile a net with torch.compile, and doing so."""

from collections.abc import Callable
from math import prod

import torch

from patchface.engines.torch import uses_fast_gpu_paths
from patchface.nets.graph import Graph
from patchface.nets.schema import Message

_VALUES_A_LAYER = 1e8


def pays(graph: Graph, settings: Message, device: torch.device) -> bool:
    """Compiling takes time for each layer, and saves some for each value that a layer writes.

    The whole run counts, so that a continued run computes as it began.
    """
    if device.type != "cuda" or not uses_fast_gpu_paths():
        return False
    values = sum(prod(blob.shape) for blob in graph.producer) * settings.iter_size
    processors = torch.cuda.get_device_properties(device).multi_processor_count
    return values * settings.max_iter / processors > _VALUES_A_LAYER * len(graph.nodes)


def obstacle_to_compiling(device: torch.device) -> str | None:
    """It needs a C compiler and, on a GPU, Triton and a card from Volta on."""
    # Each net is the same code to PyTorch, which compiles only a few versions of one function.
    torch.compiler.reset()
    try:
        compiled(lambda x: x + 1)(torch.ones(2, device=device))
    except RuntimeError as error:
        return f"PyTorch says: {str(error).strip().splitlines()[0]}"
    return None


def compiled[F: Callable](function: F) -> F:
    return torch.compile(function, fullgraph=True, dynamic=False)  # type: ignore[return-value]
