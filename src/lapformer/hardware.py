"""Choosing the device and the precision. Torch is imported only where it has to answer."""

import ctypes
import os
import platform
import shutil
import sys
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from lapformer.config import Device, Precision
from lapformer.errors import LapformerError

if TYPE_CHECKING:
    import torch


@cache
def cpu_has_bf16() -> bool:
    """Whether the CPU has bf16 instructions. Without them bf16 is emulated, and far slower."""
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA", "ALL").upper()
    if sys.platform != "linux" or not any(
        name in limit for name in ("ALL", "DEFAULT", "BF16", "FP16", "AMX", "AVX10")
    ):
        return False
    return "avx512_bf16" in Path("/proc/cpuinfo").read_text()


@cache
def may_have_gpu() -> bool:
    """A guess that spares machines with no GPU the seconds it takes to import torch and ask."""
    apple = sys.platform == "darwin" and platform.machine() == "arm64"
    drivers = any(Path(node).exists() for node in ("/dev/nvidiactl", "/dev/kfd"))
    return apple or drivers or shutil.which("nvidia-smi") is not None


def choose_device(wanted: Device) -> "torch.device":
    import torch

    usable = {"cuda": torch.cuda.is_available(), "mps": torch.mps.is_available(), "cpu": True}
    name = next(name for name in usable if usable[name]) if wanted == "auto" else wanted
    if not usable[name]:
        raise LapformerError(f"PyTorch finds no {name} device here. Use --device cpu.")
    return torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if name == "cuda" else name)


def uses_bf16(device: "torch.device", precision: Precision) -> bool:
    import torch

    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and cpu_has_bf16()


@cache
def keep_freed_memory() -> None:
    """Have glibc reuse freed blocks. By default it hands each large tensor back to the kernel,
    and faulting the pages in again is paid at every step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 1 << 27)
        libc.mallopt(trim_threshold, (1 << 31) - 1)
