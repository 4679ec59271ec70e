"""A batch in pieces, among ranks or workers, made to give what the whole batch would.

Only the Dice loss and BatchNorm look across a batch, and both need no more than sums.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch import distributed as dist
from torch.nn import functional as F

from lapformer.training.workers import sum_over_workers


def sum_over_pieces(term: Tensor) -> Tensor:
    """The sum of every piece's term. The gradient reaches this piece's alone."""
    own = term.detach()
    # Workers' gradients are then added, but DDP takes the mean of the ranks'.
    ranks = dist.get_world_size() if dist.is_initialized() else 1
    return _total(own) + ranks * (term - own)


def _total(term: Tensor) -> Tensor:
    if dist.is_initialized():
        total = term.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total
    return sum_over_workers(term)


def pool_batch_norms(module: nn.Module) -> None:
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.__class__ = _PooledBatchNorm


class _PooledBatchNorm(nn.BatchNorm2d):
    """`torch.nn.SyncBatchNorm` knows no threads, and does not run on CPUs."""

    def forward(self, x: Tensor) -> Tensor:
        return _Normalise.apply(x, self.weight, self.bias, self)


class _Normalise(torch.autograd.Function):
    """BatchNorm in training, from PyTorch's own kernels with a sum over the pieces in between."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor, layer: Any) -> Tensor:
        # Given float32 buffers to update, the kernel answers in float32 for bf16 maps too.
        means, variances = weight.new_zeros(2, len(bias))
        own_mean, own_variance = torch.batch_norm_update_stats(x, means, variances, 1)
        moments = torch.stack([torch.ones_like(own_mean), own_mean, own_variance]).double()
        moments[2].addcmul_(moments[1], moments[1])
        count, total, squares = _total(moments * x[:, 0].numel())
        mean, variance = (total / count).float(), (squares / count - (total / count) ** 2).float()
        count = count.float()
        layer.running_mean.lerp_(mean, layer.momentum)
        layer.running_var.lerp_(variance * count / (count - 1).clamp_(min=1), layer.momentum)
        context.save_for_backward(x, weight, mean, variance, count)
        context.epsilon = layer.eps
        return F.batch_norm(x, mean, variance, weight, bias, eps=layer.eps)

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        x, weight, mean, variance, count = context.saved_tensors
        outer, epsilon = outer.contiguous(memory_format=torch.channels_last), context.epsilon
        inverse = (variance + epsilon).rsqrt()
        _, by_weight, by_bias = torch.ops.aten.native_batch_norm_backward(
            outer, x, weight, None, None, mean, inverse, True, epsilon, [False, True, True]
        )
        # With x̂ the normalised map: weight · inverse · (outer − mean(outer) − x̂ · mean(outer · x̂)).
        slope, shift = _total(torch.stack([by_weight, by_bias])) * (weight * inverse / -count)
        by_x = F.batch_norm(x, mean, variance, slope, shift, eps=epsilon)
        # Channel by channel, this kernel scales several times faster than a product does.
        zero = torch.zeros_like(mean)
        by_x += F.batch_norm(outer, zero, variance, weight, zero, eps=epsilon)
        return by_x, by_weight, by_bias, None
