"""A plain U-Net on our pretrained encoder, with the same plan, recipe, clock and predictor.

It has convolutions where we have the paper's blocks and bridge, and keeps our detail path.

    python benchmarks/suite.py SUITE OUT --program benchmarks/unet.py --network unet --from-scratch
"""

import sys

import torch
from torch import nn
from torch.nn import functional as F

from lapformer.cli import main
from lapformer.nn import convnext
from lapformer.nn.heads import DetailHead
from lapformer.nn.interface import PEERS, Network, Outputs, Stage
from lapformer.nn.layers import Convolution, channels_first, channels_last


class UNet(Network):
    def __init__(self, architecture):
        super().__init__()
        self.architecture = architecture
        detail, widths = architecture.detail_width, architecture.widths[:3]
        self.stem = nn.Sequential(
            Convolution(architecture.in_channels, detail, stride=2), Convolution(detail, detail)
        )
        self.backbone = convnext.ConvNext(architecture.in_channels)
        from_below = (*widths[1:], convnext.WIDTHS[3])
        self.decoder = nn.ModuleList(
            nn.Sequential(Convolution(below + skip, width), Convolution(width, width))
            for below, skip, width in zip(from_below, convnext.WIDTHS[:3], widths, strict=True)
        )
        self.head = DetailHead(widths[0], detail, architecture.classes)

    @property
    def stages(self):
        return [Stage(4 << stage, self.architecture.widths[stage]) for stage in range(3)]

    def outputs(self, images):
        pixels = channels_last(images.contiguous(memory_format=torch.channels_last))
        *skips, x = maps = self.backbone(pixels)
        decoded = []
        for stage, skip in zip(reversed(self.decoder), reversed(skips), strict=True):
            x = channels_last(F.interpolate(channels_first(x), scale_factor=2))
            x = stage(torch.cat([x, skip], dim=3))
            decoded.insert(0, x)
        features = torch.cat([each.mean(dim=(1, 2)) for each in maps], dim=1)
        return Outputs(self.head(x, self.stem(pixels)), decoded, features)

    def hidden_matrices(self):
        parts = self.stem, self.decoder, self.head.expand, self.head.merge
        return [weight for part in parts for weight in part.parameters() if weight.ndim > 1]

    def pretrained_parameters(self):
        return list(self.backbone.parameters())

    def settled_parameters(self):
        return self.backbone.settled_parameters()

    def load_imagenet(self, tensors, mix):
        self.backbone.load_imagenet(tensors, mix)

    def activations_per_pixel(self):
        return 400


PEERS["unet"] = UNet

if __name__ == "__main__":
    sys.exit(main())
