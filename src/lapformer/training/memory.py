"""How much of a batch a device holds at once."""

import math

import psutil
import torch

from lapformer.nn.architecture import Architecture
from lapformer.nn.network import build_network, seeded
from lapformer.parallel import cores

BYTES_PER_CORE = 600 << 20  # more only overflows the caches, and is slower
MIN_BYTES = 1 << 30


def choose_micro_batch(
    crops: int, patch: tuple[int, int], architecture: Architecture, bf16: bool, device: torch.device
) -> int:
    """A process's crops in as few equal parts as fit.

    It goes by the memory installed, not that which is free, so that the same machine always
    answers the same and a resumed run stays exact.
    """
    with seeded(0):
        numbers_per_pixel = build_network(architecture).activations_per_pixel()
    needed = numbers_per_pixel * math.prod(patch) * (3 if bf16 else 4)
    if device.type == "cuda":
        room = torch.cuda.get_device_properties(device).total_memory // 2
    else:
        room = min(psutil.virtual_memory().total // 5, max(MIN_BYTES, cores() * BYTES_PER_CORE))
    fitting = max(1, room // needed)
    if device.type == "cpu" and crops > fitting > cores():
        fitting -= fitting % cores()  # so that no worker waits for one with a crop more
    parts = math.ceil(crops / fitting)
    return math.ceil(crops / parts)


def is_out_of_memory(error: Exception) -> bool:
    """Only CUDA has an error class for it. These are the words of MPS, cuDNN and the CPU."""
    signs = ("out of memory", "ALLOC_FAILED", "DefaultCPUAllocator")
    is_typed = isinstance(error, (MemoryError, torch.OutOfMemoryError))
    return is_typed or any(sign in str(error) for sign in signs)
