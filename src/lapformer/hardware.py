"""Choosing the device and the precision. Torch is imported only where it has to answer."""

import ctypes
import logging
import mmap
import os
import platform
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from lapformer.config import Device, Precision
from lapformer.errors import LapformerError

if TYPE_CHECKING:
    import torch

log = logging.getLogger(__name__)

HUGE_HEAPS, HEAP_BYTES = 8, 60 << 20  # glibc gives a thread its memory in heaps of 64 MiB
MADV_HUGEPAGE = 14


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


def choose_device(wanted: Device) -> torch.device:
    """`auto` is a GPU that works, or else the CPU."""
    import torch

    if wanted in ("auto", "cuda") and torch.cuda.is_available():
        device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}")
        if not (fault := _gpu_fault(device)):
            return device
        if wanted == "cuda":
            raise LapformerError(f"{fault} Install a PyTorch that can, or use --device cpu.")
        _warn_once(f"{fault} Using the CPU.")
    if wanted in ("auto", "mps") and torch.mps.is_available():
        return torch.device("mps")
    if wanted not in ("auto", "cpu"):
        raise LapformerError(f"PyTorch finds no {wanted} device here. Use --device cpu.")
    return torch.device("cpu")


def _gpu_fault(device: torch.device) -> str | None:
    """PyTorch calls a GPU available even if it was built with no kernels for it."""
    import torch

    try:
        torch.ones(1, device=device).add(1).item()
    except (RuntimeError, AssertionError) as error:
        return f"PyTorch {torch.__version__} cannot run on this GPU: {first_line(error)}."
    return None


def can_compile_for_gpu() -> bool:
    """`torch.compile` needs Triton and a C compiler, which Windows and slim containers lack."""
    compilers = os.environ.get("CC", "gcc"), "clang"
    return find_spec("triton") is not None and any(map(shutil.which, compilers))


@cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)


def first_line(error: BaseException) -> str:
    """What a library's error says, without the pages of advice that follow."""
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def torch_threads(count: int, cores_each: int = 1) -> ThreadPoolExecutor:
    """A pool whose threads each give PyTorch `cores_each` cores. The caller's keeps its own."""
    import torch

    def take_cores() -> None:
        torch.get_num_threads()  # a thread's first call would undo the next one
        torch.set_num_threads(cores_each)
        tune_allocator()

    before = torch.get_num_threads()
    pool = ThreadPoolExecutor(count, initializer=take_cores)
    all_started = threading.Barrier(count)
    wait([pool.submit(all_started.wait) for _ in range(count)])
    torch.set_num_threads(before)  # it is also the default of any thread that starts later
    return pool


def uses_bf16(device: torch.device, precision: Precision) -> bool:
    import torch

    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and cpu_has_bf16()


def tune_allocator() -> None:
    """Have glibc keep this thread's freed blocks, in huge pages.

    By default it hands each large tensor back to the kernel, and faulting the pages in again is
    paid at every step.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    trim_threshold, top_pad, mmap_threshold = -1, -2, -3
    libc.mallopt(mmap_threshold, 1 << 27)
    libc.mallopt(trim_threshold, (1 << 31) - 1)
    libc.mallopt(top_pad, 1 << 26)  # a worker thread's heaps are kept by this alone
    # The advice outlives the blocks, and takes no memory until their pages are used.
    blocks = [address for _ in range(HUGE_HEAPS) if (address := libc.malloc(HEAP_BYTES))]
    for address in blocks:
        page = ctypes.c_void_p(address - address % mmap.PAGESIZE)
        libc.madvise(page, HEAP_BYTES, MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(address))
