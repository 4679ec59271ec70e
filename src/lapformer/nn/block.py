"""The transformer block, and the run of blocks that makes one stage."""

from torch import Tensor, nn

from lapformer.nn.architecture import Architecture
from lapformer.nn.attention import EfficientAttention, FrequencyAttention, SoftmaxAttention
from lapformer.nn.layers import FeedForward, LayerNorm, ResidualConvolution, Shortcut


class Block(nn.Module):
    """Y = X + Attention(LN(X)) + Shortcut(X), then Z = Y + FeedForward(LN(Y))."""

    def __init__(self, width: int, architecture: Architecture) -> None:
        super().__init__()
        self.attention_norm = LayerNorm(width)
        self.attention: nn.Module
        match architecture.variant:
            case "standard":
                self.attention = SoftmaxAttention(width)
            case "effformer":
                self.attention = EfficientAttention(width)
            case _:
                self.attention = FrequencyAttention(width, architecture.pyramid_levels)
        self.shortcut = Shortcut(width, architecture.mixed_shortcut)
        self.feed_forward_norm = LayerNorm(width)
        self.feed_forward = FeedForward(width)

    def forward(self, x: Tensor) -> Tensor:
        y = x + self.attention(self.attention_norm(x)) + self.shortcut(x)
        return y + self.feed_forward(self.feed_forward_norm(y))


def stage_blocks(architecture: Architecture, stage: int, convolutions: int) -> nn.Sequential:
    width = architecture.widths[stage]
    return nn.Sequential(
        *(ResidualConvolution(width) for _ in range(convolutions)),
        *(Block(width, architecture) for _ in range(architecture.depths[stage])),
    )
