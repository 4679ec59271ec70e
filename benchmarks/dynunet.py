"""MONAI's 2D DynUNet in place of our network, with everything else unchanged.

It takes any `lapformer` command, so the peer gets the same plan, recipe, clock and predictor:

    python benchmarks/dynunet.py train DATA --network dynunet --pretrained none --out RUN
    python benchmarks/dynunet.py predict SCANS --model RUN --out MASKS
"""

import sys

import torch
from monai.networks.nets import DynUNet

from lapformer.cli import main
from lapformer.nn.interface import PEERS, Network, Outputs, Stage
from lapformer.nn.layers import channels_last

FILTERS = (16, 32, 64, 128, 192)


class Peer(Network):
    def __init__(self, architecture):
        super().__init__()
        self.architecture = architecture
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

    @property
    def stages(self):
        return [Stage(1 << level, FILTERS[level]) for level in (2, 3, 4)]

    def outputs(self, images):
        x, skips = images.contiguous(memory_format=torch.channels_last), []
        for block in (self.unet.input_block, *self.unet.downsamples):
            x = block(x)
            skips.append(x)
        features = torch.cat([skip.mean(dim=(2, 3)) for skip in skips], dim=1)
        maps = [self.unet.bottleneck(x)]
        for block in self.unet.upsamples:
            maps.append(block(maps[-1], skips.pop()))
        coarse = [channels_last(each) for each in reversed(maps[:3])]
        return Outputs(self.classifier(maps[-1]).contiguous(), coarse, features)

    def hidden_matrices(self):
        return [weight for weight in self.unet.parameters() if weight.ndim > 1]

    def activations_per_pixel(self):
        return sum(12 * width // 4**level for level, width in enumerate(FILTERS))


PEERS["dynunet"] = Peer

if __name__ == "__main__":
    sys.exit(main())
