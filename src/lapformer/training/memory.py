"""In what precision a device trains, and how much of a batch it holds at once."""

import math

import psutil
import torch

from lapformer.hardware import uses_bf16
from lapformer.nn.network import build_network, seeded
from lapformer.parallel import cores, rank_and_world
from lapformer.training.plan import Plan
from lapformer.training.settings import Settings

BYTES_PER_CORE = 600 << 20  # more only overflows the caches, and is slower
MIN_BYTES = 1 << 30


def fitted_to(device: torch.device, plan: Plan, settings: Settings) -> Plan:
    """The plan with this machine's choices, since a run may be resumed on another."""
    plan = plan.but(bf16=uses_bf16(device, settings.precision))
    return plan.but(micro_batch=settings.micro_batch or _micro_batch(plan, device))


def _micro_batch(plan: Plan, device: torch.device) -> int:
    """A process's crops in as few equal parts as fit.

    It goes by the memory installed, not that which is free, so that the same machine always
    answers the same and a resumed run stays exact.
    """
    crops = max(1, plan.batch_size // rank_and_world()[1])
    with seeded(0):
        numbers_per_pixel = build_network(plan.spec.architecture).activations_per_pixel()
    needed = numbers_per_pixel * math.prod(plan.patch) * (3 if plan.bf16 else 4)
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
