"""Operations whose gradient PyTorch finds slowly. The results are the same."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F


def is_trained_eagerly(x: Tensor) -> bool:
    """On a CPU, and with no compiler or tracer at work, which would want the plain equations."""
    is_recorded = torch.compiler.is_compiling() or torch.jit.is_tracing()
    return x.is_cpu and x.requires_grad and torch.is_grad_enabled() and not is_recorded


class DepthwiseWeights(torch.autograd.Function):
    """Gives a depthwise convolution, done with detached weights, their gradient back.

    On CPUs only 3×3 kernels have a fast routine for it. But it is itself a depthwise convolution,
    of the input with the output's gradient as the kernel. Maps are (B, H, W, C).
    """

    @staticmethod
    def forward(context: Any, y: Tensor, x: Tensor, kernel: Tensor, _bias: Tensor) -> Tensor:
        context.save_for_backward(x)
        context.shape = kernel.shape
        return y.view_as(y)

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor, None, Tensor, Tensor]:
        (x,), shape = context.saved_tensors, context.shape
        batch, rows, columns, width = x.shape
        maps = x.float().permute(1, 2, 0, 3).reshape(1, rows, columns, -1).permute(0, 3, 1, 2)
        kernels = outer.float().permute(0, 3, 1, 2).reshape(-1, 1, rows, columns)
        by_kernel = F.conv2d(maps, kernels, padding=shape[3] // 2, groups=batch * width)
        return outer, None, by_kernel.view(batch, *shape).sum(dim=0), outer.float().sum((0, 1, 2))


class SumOfSquares(torch.autograd.Function):
    """Over the last axis, with one pass over the input in each direction."""

    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        context.save_for_backward(x)
        return torch.linalg.vector_norm(x, dim=-1, keepdim=True) ** 2

    @staticmethod
    def backward(context: Any, outer: Tensor) -> Tensor:
        return context.saved_tensors[0] * (2 * outer)


def sum_of_squares(x: Tensor) -> Tensor:
    if is_trained_eagerly(x):
        return SumOfSquares.apply(x)
    return torch.linalg.vector_norm(x, dim=-1, keepdim=True) ** 2
