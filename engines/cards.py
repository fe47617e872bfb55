"""The NVIDIA cards of this machine, as their driver describes them."""

import ctypes
import subprocess
import sys
from dataclasses import dataclass


@dataclass(frozen=True)
class Card:
    name: str
    capability: tuple[int, ...]  # (5, 2) is compute capability 5.2
    gigabytes: float  # of 1e9 bytes; 0 if the driver does not say, as for shared memory
    driver: tuple[int, ...]  # (535, 183, 1) is 535.183.01


def find_cards() -> list[Card]:
    """Every card, or none if there is no working driver.

    The order is nvidia-smi's. CUDA's numbers can differ: it puts the fastest card first, and
    obeys CUDA_VISIBLE_DEVICES.
    """
    try:
        try:
            rows = _query("name,memory.total,driver_version,compute_cap")
        except subprocess.CalledProcessError:
            # The nvidia-smi of driver 470 and before lacks the last field.
            rows = _query("name,memory.total,driver_version")
            rows = [[*row, _library_capability(index)] for index, row in enumerate(rows)]
        return [
            Card(", ".join(name), _numbers(capability), _gigabytes(memory), _numbers(driver))
            for *name, memory, driver, capability in rows
        ]
    except OSError, AttributeError, ValueError, subprocess.SubprocessError:
        return []


def _query(fields: str) -> list[list[str]]:
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader,nounits"]
    printed = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL, timeout=60)
    return [line.split(", ") for line in printed.splitlines() if ", " in line]


def _library_capability(index: int) -> str:
    """Ask NVML, the library behind nvidia-smi, which numbers the cards in the same way."""
    nvml = ctypes.CDLL("nvml.dll" if sys.platform == "win32" else "libnvidia-ml.so.1")
    card, major, minor = ctypes.c_void_p(), ctypes.c_int(), ctypes.c_int()
    failed = (
        nvml.nvmlInit_v2()
        or nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.pointer(card))
        or nvml.nvmlDeviceGetCudaComputeCapability(
            card, ctypes.pointer(major), ctypes.pointer(minor)
        )
    )
    nvml.nvmlShutdown()
    if failed:
        raise OSError(f"NVML gave error {failed}.")
    return f"{major.value}.{minor.value}"


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split("."))


def _gigabytes(mebibytes: str) -> float:
    return int(mebibytes) * 2**20 / 1e9 if mebibytes.isdigit() else 0.0
