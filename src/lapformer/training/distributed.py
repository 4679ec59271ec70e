"""Several processes under torchrun."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
from torch import distributed as dist
from torch import nn

from lapformer.errors import LapformerError
from lapformer.parallel import rank_and_world

PATIENCE = timedelta(hours=2)  # the others wait this long while rank 0 prepares the data


@contextmanager
def process_group(device: torch.device) -> Iterator[None]:
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if rank_and_world()[1] == 1:
        yield
        return
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=PATIENCE)
    try:
        yield
    except RuntimeError as error:
        if not isinstance(error, dist.DistError) and "gloo" not in str(error):
            raise
        raise LapformerError(
            "Another rank has stopped. Run the same command to continue from the last checkpoint."
        ) from error
    finally:
        dist.destroy_process_group()


def wait_for_all() -> None:
    if dist.is_initialized():
        dist.barrier()


def largest_over_ranks(values: list[float], device: torch.device) -> list[float]:
    if not dist.is_initialized():
        return values
    shared = torch.tensor(values, dtype=torch.float64, device=device)
    dist.all_reduce(shared, dist.ReduceOp.MAX)
    return shared.tolist()


def replicated(module: nn.Module) -> nn.Module:
    """The module itself in a single process; under torchrun, its DDP wrapper."""
    if not dist.is_initialized():
        return module
    return nn.parallel.DistributedDataParallel(module, broadcast_buffers=False)
