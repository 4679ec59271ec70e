"""Laplacian-Former (Azad et al., MICCAI 2023): encoder, bridge, decoder."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from lapformer.errors import LapformerError
from lapformer.nn import convnext
from lapformer.nn.architecture import SIZES, Architecture, Size
from lapformer.nn.block import stage_blocks
from lapformer.nn.bridge import Bridge
from lapformer.nn.heads import DetailHead, ExpandHead
from lapformer.nn.interface import PEERS, Network, Outputs, Stage
from lapformer.nn.layers import (
    Convolution,
    Expand,
    LayerNorm,
    PatchEmbedding,
    channels_last,
    mixed_inputs,
)


class EncoderStage(nn.Module):
    """It reads the stage before it or, where there is one, the backbone's map of its own size."""

    def __init__(self, architecture: Architecture, stage: int) -> None:
        super().__init__()
        width = architecture.widths[stage]
        self.embedding: nn.Module
        if architecture.backbone:
            projection = nn.Linear(convnext.WIDTHS[stage], width)
            self.embedding = nn.Sequential(projection, LayerNorm(width))
            self.blocks = stage_blocks(architecture, stage, convolutions=0)
        else:
            stem_width = architecture.detail_width or architecture.in_channels
            in_width = (stem_width, *architecture.widths)[stage]
            stride = 2 if stage or architecture.detail_width else 4
            self.embedding = PatchEmbedding(in_width, width, stride)
            self.blocks = stage_blocks(architecture, stage, architecture.convolutions[stage])
        self.norm = LayerNorm(width) if self.blocks or not architecture.backbone else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.blocks(self.embedding(x)))


class DecoderStage(nn.Module):
    def __init__(self, architecture: Architecture, stage: int) -> None:
        super().__init__()
        width, deeper = architecture.widths[stage : stage + 2]
        self.expand = Expand(deeper, deeper // 2)
        self.merge = nn.Linear(deeper // 2 + width, width)
        self.blocks = stage_blocks(architecture, stage, architecture.convolutions[stage])

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        return self.blocks(self.merge(self.expand(x, skip)))


class LaplacianFormer(Network):
    """Images (B, in_channels, H, W), of any size and about −1..1, to logits (B, classes, H, W).

    Args:
        in_channels: Channels of the input.
        classes: Classes, background included.
        size: A named design.
        **settings: Changes to it; any field of `lapformer.nn.architecture.Architecture`.

    >>> network = LaplacianFormer(in_channels=1, classes=3)
    >>> network(torch.zeros(2, 1, 50, 35)).shape
    torch.Size([2, 3, 50, 35])
    """

    def __init__(
        self, in_channels: int = 3, classes: int = 9, size: Size = "small", **settings: Any
    ) -> None:
        super().__init__()
        self.architecture = architecture = Architecture(
            in_channels=in_channels, classes=classes, **SIZES[size] | settings
        )
        widths, detail = architecture.widths, architecture.detail_width
        self.stem = nn.Sequential()
        if detail:
            self.stem.append(Convolution(in_channels, detail, stride=2))
            self.stem.append(Convolution(detail, detail))
        self.backbone = convnext.ConvNext(in_channels) if architecture.backbone else None
        self.encoder = nn.ModuleList(EncoderStage(architecture, stage) for stage in range(4))
        self.bridge = (
            Bridge(widths, architecture.depths) if architecture.has_bridge else nn.Identity()
        )
        self.decoder = nn.ModuleList(DecoderStage(architecture, stage) for stage in (2, 1, 0))
        self.head = (
            DetailHead(widths[0], detail, classes) if detail else ExpandHead(widths[0], classes)
        )

    @property
    def stages(self) -> list[Stage]:
        return [Stage(4 << stage, self.architecture.widths[stage]) for stage in range(3)]

    def outputs(self, images: Tensor) -> Outputs:
        pixels = channels_last(images.contiguous(memory_format=torch.channels_last))
        x = stem = self.stem(pixels)
        backbone_maps = self.backbone(pixels) if self.backbone else None
        encoded = []
        for number, stage in enumerate(self.encoder):
            x = stage(backbone_maps[number] if backbone_maps else x)
            encoded.append(x)
        features = torch.cat([x.mean(dim=(1, 2)) for x in backbone_maps or encoded], dim=1)
        *skips, x = self.bridge(encoded)
        decoded = []
        for stage, skip in zip(self.decoder, reversed(skips), strict=True):
            x = stage(x, skip)
            decoded.append(x)
        logits = self.head(x, stem)
        # A cut of nothing still costs a copy of the gradient, but an exported graph must hold it.
        if not self.training or logits.shape[2:] != images.shape[2:]:
            logits = logits[:, :, : images.shape[2], : images.shape[3]]
        return Outputs(logits, decoded[::-1], features)

    def hidden_matrices(self) -> list[nn.Parameter]:
        # Depthwise kernels and the attention's blend have one or two inputs, and are no such maps.
        return [
            weight
            for name, weight in self.named_parameters()
            if weight.ndim > 1
            and weight.shape[1] > 2
            and not name.startswith(("head.classifier", "backbone"))
        ]

    def pretrained_parameters(self) -> list[nn.Parameter]:
        return list(self.backbone.parameters()) if self.backbone else []

    def settled_parameters(self) -> list[nn.Parameter]:
        return self.backbone.settled_parameters() if self.backbone else []

    def activations_per_pixel(self) -> int:
        design = self.architecture
        count = 2 * design.detail_width + 6 * design.classes + 4 * design.in_channels + 64
        for stage, width in enumerate(design.widths):
            per_token = width * (10 + 80 * design.depths[stage] + 8 * design.convolutions[stage])
            if design.backbone:
                per_token += 12 * convnext.WIDTHS[stage] * convnext.DEPTHS[stage]
            count += per_token // (4 << stage) ** 2
        return count

    def load_imagenet(self, tensors: Mapping[str, Tensor], mix: Tensor) -> None:
        assert self.backbone
        self.backbone.load_imagenet(tensors, mix)

    def inherit(self, weights: Mapping[str, Tensor], mix: Tensor, rows: Mapping[int, int]) -> None:
        state = self.state_dict()
        inherited = {name: weights[name] for name in state if name in weights}
        input_layers = ["stem.0.conv"] if self.stem else []
        if self.backbone:
            input_layers.append("backbone.0.patches.conv")
        for layer in input_layers or ["encoder.0.embedding.conv"]:
            inherited[f"{layer}.weight"] = mixed_inputs(weights[f"{layer}.weight"], mix)

        # The class layer has a row for each class, for each of the pixels that it draws at once.
        pixels = len(state["head.classifier.bias"]) // self.architecture.classes
        for name in ("head.classifier.weight", "head.classifier.bias"):
            theirs = weights[name].unflatten(0, (pixels, -1))
            ours = state[name].unflatten(0, (pixels, -1)).clone()
            ours[:, list(rows)] = theirs[:, list(rows.values())]
            inherited[name] = ours.flatten(0, 1)
        self.load_state_dict(state | inherited)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Draw weights from this seed, and leave the caller's random stream alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def build_network(architecture: Architecture) -> Network:
    if architecture.network is None:
        return LaplacianFormer(**architecture.model_dump())
    if architecture.network not in PEERS:
        raise LapformerError(f"Only its benchmark can run the network {architecture.network}.")
    return PEERS[architecture.network](architecture)
