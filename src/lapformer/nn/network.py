"""Laplacian-Former (Azad et al., MICCAI 2023): encoder, bridge, decoder."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from lapformer.nn.architecture import SIZES, Architecture, Size
from lapformer.nn.block import stage_blocks
from lapformer.nn.bridge import Bridge
from lapformer.nn.heads import DetailHead, ExpandHead
from lapformer.nn.layers import Convolution, Expand, PatchEmbedding, channels_last


class EncoderStage(nn.Module):
    def __init__(self, architecture: Architecture, stage: int) -> None:
        super().__init__()
        stem_width = architecture.detail_width or architecture.in_channels
        in_width, width = (stem_width, *architecture.widths)[stage : stage + 2]
        stride = 2 if stage or architecture.detail_width else 4
        self.embedding = PatchEmbedding(in_width, width, stride)
        self.blocks = stage_blocks(architecture, stage)
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.blocks(self.embedding(x)))


class DecoderStage(nn.Module):
    def __init__(self, architecture: Architecture, stage: int) -> None:
        super().__init__()
        width, deeper = architecture.widths[stage : stage + 2]
        self.expand = Expand(deeper, deeper // 2)
        self.merge = nn.Linear(deeper // 2 + width, width)
        self.blocks = stage_blocks(architecture, stage)

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        return self.blocks(self.merge(self.expand(x, skip)))


class LaplacianFormer(nn.Module):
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
        self.encoder = nn.ModuleList(EncoderStage(architecture, stage) for stage in range(4))
        self.bridge = (
            Bridge(widths, architecture.depths) if architecture.has_bridge else nn.Identity()
        )
        self.decoder = nn.ModuleList(DecoderStage(architecture, stage) for stage in (2, 1, 0))
        self.head = (
            DetailHead(widths[0], detail, classes) if detail else ExpandHead(widths[0], classes)
        )

    @classmethod
    def of(cls, architecture: Architecture) -> Self:
        return cls(**architecture.model_dump())

    def forward(self, images: Tensor) -> Tensor:
        return self.logits_and_stages(images)[0]

    def logits_and_stages(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The logits, and the decoder's maps (B, h, w, C) at 1/16, 1/8 and 1/4 of the input."""
        x = stem = self.stem(channels_last(images.contiguous(memory_format=torch.channels_last)))
        features = []
        for stage in self.encoder:
            x = stage(x)
            features.append(x)
        *skips, x = self.bridge(features)
        decoded = []
        for stage, skip in zip(self.decoder, reversed(skips), strict=True):
            x = stage(x, skip)
            decoded.append(x)
        return self.head(x, stem)[:, :, : images.shape[2], : images.shape[3]], decoded
