"""The device and precision to compute in."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from patchface.files.errors import InputError
from patchface.files.naming import argument

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}

_M_MXFAST, _M_TRIM_THRESHOLD, _M_MMAP_MAX = 1, -1, -4


def find_device(gpu: int | None) -> torch.device:
    if gpu is None:
        return torch.device("cpu")
    if gpu >= (count := torch.cuda.device_count()):
        raise InputError(f"There is no GPU {gpu}: PyTorch {torch.__version__} sees {count}.")
    device = torch.device("cuda", gpu)
    torch.cuda.set_device(device)
    try:
        torch.ones(1, device=device).add(1).item()
    except RuntimeError as error:
        raise InputError(
            f"PyTorch {torch.__version__} cannot run on {torch.cuda.get_device_name(device)} "
            f"({str(error).splitlines()[0]}). docs/gpu.md says which builds take older cards."
        ) from None
    return device


def has_bf16(device: torch.device) -> bool:
    """Whether bf16 runs in hardware. Emulated, it is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return torch.cpu._is_avx512_bf16_supported()


def settle_precision(precision: str, device: torch.device) -> str:
    if precision == "auto":
        return "bf16" if has_bf16(device) else "fp32"
    if precision not in DTYPES:
        raise InputError(f"The precision must be fp32, bf16 or auto, not {precision!r}.")
    if precision == "bf16" and device.type == "cuda" and not has_bf16(device):
        raise InputError(
            f"{torch.cuda.get_device_name(device)} has no bf16. Use "
            f"{argument('precision', 'fp32')}."
        )
    return precision


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks instead of handing them back to the kernel.

    Each step frees and asks for the same activations, and faulting them in again costs a fifth of
    it. The setting lasts for the process.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)
        libc.mallopt(_M_MXFAST, 0)  # so that freed neighbours always join up again


@contextmanager
def computing_on(device: torch.device, threads: int) -> Iterator[None]:
    """Set PyTorch's global switches for a job, and put them back for the program around it."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        # cuDNN would otherwise round fp32 convolutions to TF32's ten bits.
        with (
            torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False),
            torch.random.fork_rng([device] if device.type == "cuda" else []),
        ):
            yield
    finally:
        torch.set_num_threads(before)
