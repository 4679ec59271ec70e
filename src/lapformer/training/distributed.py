"""Several processes under torchrun, made to compute what one would with the whole batch."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, nn
from torch import distributed as dist

from lapformer.errors import LapformerError
from lapformer.nn.layers import Convolution
from lapformer.parallel import cores, rank_and_world

PATIENCE = timedelta(hours=2)  # the others wait this long while rank 0 prepares the data


@contextmanager
def process_group(device: torch.device) -> Iterator[None]:
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if rank_and_world()[1] == 1:
        yield
        return
    torch.set_num_threads(cores())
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


class _Sum(torch.autograd.Function):
    """Its gradient is summed too, which cancels the mean that DDP then takes."""

    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        total = x.contiguous().clone()
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _Sum.forward(context, gradient)


def sum_over_ranks(x: Tensor) -> Tensor:
    return _Sum.apply(x) if dist.is_initialized() else x


class SharedBatchNorm(nn.BatchNorm2d):
    """BatchNorm over all ranks' slices. `torch.nn.SyncBatchNorm` does not run on CPUs."""

    def forward(self, x: Tensor) -> Tensor:
        assert self.running_mean is not None and self.running_var is not None and self.momentum
        variance, mean = torch.var_mean(x.float(), dim=(0, 2, 3), correction=0)
        world = dist.get_world_size()
        mean, squares = sum_over_ranks(torch.stack([mean, variance + mean**2])) / world
        variance = (squares - mean**2).clamp(min=0)
        with torch.no_grad():
            count = x[:, 0].numel() * world
            self.running_mean.lerp_(mean, self.momentum)
            self.running_var.lerp_(variance * count / (count - 1), self.momentum)
        scale = self.weight * (variance + self.eps).rsqrt()
        shift = self.bias - mean * scale
        return torch.addcmul(shift[:, None, None], x, scale[:, None, None]).to(x.dtype)


def replicated(module: nn.Module) -> nn.Module:
    """The module itself in a single process; under torchrun, its DDP wrapper."""
    if not dist.is_initialized():
        return module
    for layer in module.modules():
        if isinstance(layer, Convolution):
            layer.norm.__class__ = SharedBatchNorm
    return nn.parallel.DistributedDataParallel(module, broadcast_buffers=False)
