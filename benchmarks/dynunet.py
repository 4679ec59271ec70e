"""MONAI's 2D DynUNet in place of our network, with everything else unchanged.

It takes any `lapformer` command, so the peer gets the same plan, recipe, clock and predictor:

    python benchmarks/dynunet.py train DATA --preset synapse --minutes 10 --out RUN
    python benchmarks/dynunet.py predict SCANS --model RUN --out MASKS
"""

import sys
from unittest.mock import patch

import torch
from monai.networks.nets import DynUNet
from torch import nn

from lapformer.cli import main
from lapformer.nn.network import LaplacianFormer

FILTERS = (16, 32, 64, 128, 192)


class Peer(nn.Module):
    def __init__(self, architecture):
        super().__init__()
        self.architecture = architecture.but(widths=FILTERS[2:])  # for the deep supervision
        self.unet = DynUNet(
            spatial_dims=2,
            in_channels=architecture.in_channels,
            out_channels=architecture.classes,
            kernel_size=[3] * 5,
            strides=[1, 2, 2, 2, 2],
            upsample_kernel_size=[2] * 4,
            filters=FILTERS,
            norm_name="batch",
        )
        self.classifier = self.unet.output_block
        del self.unet.output_block, self.unet.skip_layers

    def logits_and_stages(self, images):
        x, skips = images.contiguous(memory_format=torch.channels_last), []
        for block in (self.unet.input_block, *self.unet.downsamples):
            x = block(x)
            skips.append(x)
        stages = [self.unet.bottleneck(x)]
        for block in self.unet.upsamples:
            stages.append(block(stages[-1], skips.pop()))
        logits = self.classifier(stages[-1]).contiguous()
        return logits, [stage.permute(0, 2, 3, 1) for stage in stages[:3]]

    def forward(self, images):
        return self.logits_and_stages(images)[0]


def as_network():
    """A context in which every network that lapformer builds is the peer."""
    return patch.object(LaplacianFormer, "of", Peer)


if __name__ == "__main__":
    with as_network():
        sys.exit(main())
