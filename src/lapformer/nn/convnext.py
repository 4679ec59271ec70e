"""ConvNeXt (Liu et al., 2022) in its smallest size, as an encoder that ImageNet has trained."""

import re
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lapformer.errors import LapformerError
from lapformer.nn.architecture import BACKBONE_WIDTHS
from lapformer.nn.layers import LayerNorm, channels_first, channels_last, depthwise, mixed_inputs

WIDTHS, DEPTHS = BACKBONE_WIDTHS, (2, 2, 6, 2)
IMAGENET_MEAN, IMAGENET_SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
EPSILON = 1e-6

# Applied in order to one of our names, these give timm's.
_RENAMES = (
    (r"^0\.patches\.conv", "stem.0"),
    (r"^0\.norm", "stem.1"),
    (r"^(\d)\.norm", r"\1.downsample.0"),
    (r"patches\.conv", "downsample.1"),
    (r"^(\d)", r"stages.\1"),
    ("mix", "conv_dw"),
    ("widen", "mlp.fc1"),
    ("narrow", "mlp.fc2"),
    ("scale", "gamma"),
)


def timm_name(name: str) -> str:
    """What the ImageNet file calls one of our tensors."""
    for pattern, replacement in _RENAMES:
        name = re.sub(pattern, replacement, name)
    return name


class Patches(nn.Module):
    """A linear layer on square patches that do not overlap. The last ones may be incomplete."""

    def __init__(self, in_width: int, width: int, side: int) -> None:
        super().__init__()
        self.padding = (0, 0, 0, side - 1, 0, side - 1)
        self.conv = nn.Conv2d(in_width, width, side, side)

    def forward(self, x: Tensor) -> Tensor:
        return channels_last(self.conv(channels_first(F.pad(x, self.padding))))


class ConvNextBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.mix = nn.Conv2d(width, width, 7, groups=width)
        self.norm = LayerNorm(width, EPSILON)
        self.widen = nn.Linear(width, 4 * width)
        self.narrow = nn.Linear(4 * width, width)
        self.scale = nn.Parameter(torch.full((width,), 0.1))

    def forward(self, x: Tensor) -> Tensor:
        mixed = self.norm(depthwise(x, self.mix.weight, self.mix.bias))
        return torch.addcmul(x, self.narrow(F.gelu(self.widen(mixed))), self.scale)


class ConvNextStage(nn.Module):
    def __init__(self, in_width: int, stage: int) -> None:
        super().__init__()
        width, self.is_first = WIDTHS[stage], stage == 0
        self.patches = Patches(in_width, width, 4 if self.is_first else 2)
        self.norm = LayerNorm(width if self.is_first else in_width, EPSILON)
        self.blocks = nn.Sequential(*(ConvNextBlock(width) for _ in range(DEPTHS[stage])))

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(self.patches(x)) if self.is_first else self.patches(self.norm(x))
        return self.blocks(x)


class ConvNext(nn.ModuleList):
    """(B, H, W, in_channels) in −1..1 to four maps, at 1/4 to 1/32 of that size."""

    def __init__(self, in_channels: int) -> None:
        in_widths = (in_channels, *WIDTHS)
        super().__init__(ConvNextStage(in_widths[stage], stage) for stage in range(4))

    def forward(self, x: Tensor) -> list[Tensor]:
        maps = []
        for stage in self:
            x = stage(x)
            maps.append(x)
        return maps

    def settled_parameters(self) -> list[nn.Parameter]:
        """The first stage and the 7×7 kernels: their gradients cost a fifth of a step."""
        named = self.named_parameters()
        return [weight for name, weight in named if name.startswith("0.") or ".mix." in name]

    def load_imagenet(self, tensors: Mapping[str, Tensor], mix: Tensor) -> None:
        """Take timm's tensors. `mix` is (3, in_channels): red, green and blue from our inputs."""
        state = {}
        for ours, expected in self.state_dict().items():
            name = timm_name(ours)
            shape = (WIDTHS[0], 3, 4, 4) if name == "stem.0.weight" else expected.shape
            if name not in tensors or tensors[name].numel() != torch.Size(shape).numel():
                raise LapformerError(f"its tensor {name} is missing or has another shape")
            state[ours] = tensors[name].float().reshape(shape)

        # ImageNet's networks take (colour − mean) / spread, and our inputs are 2 × colour − 1.
        mean, spread = torch.tensor([IMAGENET_MEAN, IMAGENET_SPREAD])
        kernel, bias = state["0.patches.conv.weight"], state["0.patches.conv.bias"]
        state["0.patches.conv.bias"] = bias + kernel.sum(dim=(2, 3)) @ ((0.5 - mean) / spread)
        state["0.patches.conv.weight"] = mixed_inputs(kernel, mix / (2 * spread[:, None]))
        self.load_state_dict(state)
