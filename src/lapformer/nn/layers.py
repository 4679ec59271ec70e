"""The layers around the attention. Maps are (B, H, W, C), so a token view costs no copy."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lapformer.nn.architecture import kronecker_side
from lapformer.nn.gradients import DepthwiseWeights, is_trained_eagerly


def channels_first(x: Tensor) -> Tensor:
    return x.permute(0, 3, 1, 2)


def channels_last(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1)


def depthwise(x: Tensor, kernel: Tensor, bias: Tensor | None = None) -> Tensor:
    """Convolve each channel with its own (C, 1, k, k) kernel, with zero padding."""
    width, _, size, _ = (int(side) for side in kernel.shape)
    if size > 3 and bias is not None and is_trained_eagerly(kernel):
        return DepthwiseWeights.apply(depthwise(x, kernel.detach(), bias.detach()), x, kernel, bias)
    return channels_last(F.conv2d(channels_first(x), kernel, bias, padding=size // 2, groups=width))


def mixed_inputs(kernel: Tensor, mix: Tensor) -> Tensor:
    """A kernel (out, old, k, k) for new inputs, of which `mix` (old, new) makes the old ones."""
    return torch.einsum("oihw,ij->ojhw", kernel, mix)


class LayerNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        # On a CPU, PyTorch's bf16 kernel takes up to five times as long for narrow maps.
        if x.is_cpu and x.dtype == torch.bfloat16 and x.shape[-1] < 96:
            return super().forward(x.float()).to(x.dtype)
        return super().forward(x)


class Convolution(nn.Module):
    """3×3 convolution, BatchNorm, leaky ReLU."""

    def __init__(self, in_width: int, width: int, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(in_width, width, 3, stride, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(width)

    def forward(self, x: Tensor) -> Tensor:
        return channels_last(F.leaky_relu(self.norm(self.conv(channels_first(x))), inplace=True))


class ResidualConvolution(Convolution):
    def __init__(self, width: int) -> None:
        super().__init__(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class PatchEmbedding(nn.Module):
    """Overlapping patches: a strided convolution, then LayerNorm."""

    def __init__(self, in_width: int, width: int, stride: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(in_width, width, 2 * stride - 1, stride, padding=stride - 1)
        self.norm = LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(channels_last(self.conv(channels_first(x))))


class Shortcut(nn.Module):
    """The Kronecker shortcut: a token, as a (C/p)×p matrix, is mixed by rows, then by columns.

    `mixed` first rereads the N×C numbers as C×N and transposes them, as released weights expect.
    """

    def __init__(self, width: int, mixed: bool = False) -> None:
        super().__init__()
        self.side, self.mixed = kronecker_side(width), mixed
        self.rows = width // self.side
        self.right = nn.Linear(self.side, self.side)
        self.left = nn.Linear(self.rows, self.rows)

    def forward(self, x: Tensor) -> Tensor:
        if self.mixed:
            # Tokens now run along the last axis, so both factors apply with no transposition.
            hidden = self.right.weight @ x.reshape(x.shape[0], self.rows, self.side, -1)
            hidden = F.gelu(hidden + self.right.bias[:, None].to(hidden.dtype)).flatten(2)
            result = self.left.weight.expand(x.shape[0], -1, -1) @ hidden
            result = result + self.left.bias[:, None].to(result.dtype)
            tokens = result.reshape(x.shape[0], self.rows * self.side, -1).mT
            return tokens.contiguous().view_as(x)  # adding a transposed map is slower than this
        hidden = F.gelu(self.right(x.reshape(-1, self.rows, self.side)))
        return self.left(hidden.transpose(1, 2)).transpose(1, 2).reshape(x.shape)


class FeedForward(nn.Module):
    """Mix-FFN: linear(GELU(LN(H + depthwise(H)))), where H = linear(X) is four times as wide."""

    centre: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        hidden = 4 * width
        self.widen = nn.Linear(width, hidden)
        self.mix = nn.Conv2d(hidden, hidden, 3, padding=1, groups=hidden)
        self.norm = LayerNorm(hidden)
        self.narrow = nn.Linear(hidden, width)
        self.register_buffer("centre", F.pad(torch.ones(1, 1), (1, 1, 1, 1)), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        # H + conv(H) is one convolution with 1 added to its centre tap.
        hidden = depthwise(self.widen(x), self.mix.weight + self.centre, self.mix.bias)
        return self.narrow(F.gelu(self.norm(hidden)))


class Expand(nn.Module):
    """Double the resolution: a linear layer to four pixels, then LayerNorm."""

    def __init__(self, in_width: int, width: int) -> None:
        super().__init__()
        self.width = width
        self.linear = nn.Linear(in_width, 4 * width, bias=False)
        self.norm = LayerNorm(width)

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        """The expanded map, cut to the size of `skip` (which may be odd) and joined with it."""
        batch, rows, columns, _ = x.shape
        pixels = self.linear(x).view(batch, rows, columns, 2, 2, self.width).transpose(2, 3)
        x = self.norm(pixels.reshape(batch, 2 * rows, 2 * columns, self.width)).to(skip.dtype)
        return torch.cat([x[:, : skip.shape[1], : skip.shape[2]], skip], dim=3)
