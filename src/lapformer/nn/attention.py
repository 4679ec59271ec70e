"""Efficient attention, frequency attention over a Laplacian pyramid, and the softmax baseline."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lapformer.nn.layers import depthwise


def context(keys: Tensor, values: Tensor) -> Tensor:
    """(softmax over tokens of keys)ᵀ values: (B, N, K), (B, N, V) -> (B, K, V)."""
    return keys.softmax(dim=1).mT @ values


class GaussianBlur(nn.Module):
    """Level l of the pyramid: size 2l + 1 and σ = 1.6·2^((l−1)/3)."""

    kernel: Tensor

    def __init__(self, width: int, level: int) -> None:
        super().__init__()
        sigma = 1.6 * 2 ** ((level - 1) / 3)
        line = (-0.5 * (torch.arange(-level, level + 1) / sigma) ** 2).softmax(dim=0)
        self.register_buffer("kernel", line.outer(line).repeat(width, 1, 1, 1), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return depthwise(x, self.kernel)


class LaplacianPyramid(nn.Module):
    def __init__(self, width: int, levels: int) -> None:
        super().__init__()
        self.blurs = nn.ModuleList(GaussianBlur(width, level) for level in range(1, levels))

    def bands(self, x: Tensor) -> list[Tensor]:
        """G_{l−1} − G_l for l = 1..L−1, finest first; each (B, H, W, C)."""
        gaussians = [x]
        for blur in self.blurs:
            gaussians.append(blur(gaussians[-1]))
        return [fine - coarse for fine, coarse in pairwise(gaussians)]

    def forward(self, x: Tensor) -> Tensor:
        """The frequency context Ω: (B, H, W, C) -> (B, C, C)."""
        tokens = x.flatten(1, 2)
        omega = context(tokens, tokens).softmax(dim=2)
        for band in self.bands(x):
            tokens = band.flatten(1, 2)
            omega = omega + context(tokens, tokens)
        return omega


class Projections(nn.Module):
    """The four linear layers that every kind of attention has."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.queries = nn.Linear(width, width)
        self.keys = nn.Linear(width, width)
        self.values = nn.Linear(width, width)
        self.reprojection = nn.Linear(width, width)


class EfficientAttention(Projections):
    """linear(Q (Kᵀ V)), computed as one product of Q with a C×C matrix."""

    def efficient_context(self, x: Tensor) -> Tensor:
        """(B, H, W, C) -> (B, C, C).

        Columns of K and rows of Q sum to 1, so both linear layers, biases included, can move to
        either side of the product. They are applied where there are fewer rows.
        """
        tokens = x.flatten(1, 2)
        keys = self.keys(tokens)
        weight = self.reprojection.weight @ self.values.weight
        bias = self.reprojection(self.values.bias[None])[0]
        if tokens.shape[1] > self.width:
            return F.linear(context(keys, tokens), weight, bias)
        return context(keys, F.linear(tokens, weight, bias))

    def attend(self, x: Tensor, matrix: Tensor) -> Tensor:
        return (self.queries(x.flatten(1, 2)).softmax(dim=2) @ matrix).view(x.shape)

    def forward(self, x: Tensor) -> Tensor:
        return self.attend(x, self.efficient_context(x))


class FrequencyAttention(EfficientAttention):
    """The paper's EF-ATT: a ⊙ efficient + b ⊙ Q Ω."""

    def __init__(self, width: int, levels: int) -> None:
        super().__init__(width)
        self.pyramid = LaplacianPyramid(width, levels)
        self.blend = nn.Parameter(torch.full((width, 2), 0.5))

    def contexts(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The weighted efficient and frequency terms, each (B, C, C)."""
        efficient, frequency = self.efficient_context(x), self.pyramid(x)
        # Products with float32 or with strided numbers take several times as long.
        a, b = self.blend.T.contiguous().to(frequency.dtype)
        return a * efficient, b * frequency

    def forward(self, x: Tensor) -> Tensor:
        efficient, frequency = self.contexts(x)
        return self.attend(x, efficient + frequency)


class SoftmaxAttention(Projections):
    """softmax(QKᵀ/√d) V, with one head."""

    def forward(self, x: Tensor) -> Tensor:
        tokens = x.flatten(1, 2)[:, None]
        mixed = F.scaled_dot_product_attention(
            self.queries(tokens), self.keys(tokens), self.values(tokens)
        )
        return self.reprojection(mixed).view(x.shape)
