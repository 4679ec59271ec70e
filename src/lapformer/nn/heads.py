"""From the last decoder stage, at a quarter of the input's size, to (B, classes, H, W) logits."""

from torch import Tensor, nn
from torch.nn import functional as F

from lapformer.nn.gradients import sum_of_squares
from lapformer.nn.layers import Convolution, Expand, channels_first, channels_last


def spread(x: Tensor) -> Tensor:
    """A pixel shuffle that also puts classes first: (B, H, W, r, r, K) -> (B, K, rH, rW)."""
    # ONNX Runtime takes seven times as long to do both in one move.
    return channels_first(x.transpose(2, 3).flatten(3, 4).flatten(1, 2)).contiguous()


class ExpandHead(nn.Module):
    """The paper's head: a linear layer to 4×4 pixels, LayerNorm, and a linear layer to classes.

    All three fold into one small product, but for one variance per pixel. That spares the
    network's largest map, C channels at full resolution, from being normalised and shuffled.
    """

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.width, self.classes = width, classes
        self.linear = nn.Linear(width, 16 * width, bias=False)
        self.norm = nn.LayerNorm(width)
        self.classifier = nn.Linear(width, classes)

    def forward(self, x: Tensor, _input: Tensor) -> Tensor:
        pixels = (*x.shape[:3], 4, 4)
        weight = self.linear.weight.view(16, self.width, self.width)
        centred = weight - weight.mean(dim=1, keepdim=True)
        deviations = F.linear(x, centred.flatten(0, 1)).view(*pixels, self.width)
        variance = sum_of_squares(deviations) / self.width
        folded = (self.classifier.weight * self.norm.weight) @ centred
        scores = spread(F.linear(x, folded.flatten(0, 1)).view(*pixels, self.classes))
        bias = self.classifier(self.norm.bias[None]).view(self.classes, 1, 1)
        return scores * spread((variance.float() + self.norm.eps).rsqrt()) + bias


class DetailHead(nn.Module):
    """Rejoins the stem's half-resolution features, so that borders are drawn from fine detail."""

    def __init__(self, width: int, detail_width: int, classes: int) -> None:
        super().__init__()
        self.classes = classes
        self.expand = Expand(width, detail_width)
        self.merge = Convolution(2 * detail_width, detail_width)
        self.classifier = nn.Conv2d(detail_width, 4 * classes, 3, padding=1)

    def forward(self, x: Tensor, stem: Tensor) -> Tensor:
        scores = channels_last(self.classifier(channels_first(self.merge(self.expand(x, stem)))))
        return spread(scores.reshape(*scores.shape[:3], 2, 2, self.classes))
