"""What training, fine-tuning and the runtimes may know about a network."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import NamedTuple

from torch import Tensor, nn

from lapformer.errors import LapformerError
from lapformer.nn.architecture import Architecture
from lapformer.nn.layers import Convolution


class Stage(NamedTuple):
    """One of the decoder's maps: `stride` input pixels to each of its own, `width` channels."""

    stride: int
    width: int


class Outputs(NamedTuple):
    logits: Tensor  # (B, classes, H, W)
    stages: list[Tensor]  # (B, h, w, width) for each of `Network.stages`
    features: Tensor  # (B, F): what the encoder saw, averaged over the image


class Network(nn.Module, ABC):
    """Images (B, in_channels, H, W), about −1..1, to logits (B, classes, H, W)."""

    architecture: Architecture

    @property
    @abstractmethod
    def stages(self) -> list[Stage]:
        """The decoder's maps that a loss may be put on, finest first."""

    @abstractmethod
    def outputs(self, images: Tensor) -> Outputs: ...

    @abstractmethod
    def hidden_matrices(self) -> list[nn.Parameter]:
        """The linear maps between features, which an optimiser may orthogonalise."""

    @abstractmethod
    def activations_per_pixel(self) -> int:
        """About how many numbers a backward pass keeps for each pixel of the input."""

    def pretrained_parameters(self) -> list[nn.Parameter]:
        """Those that start from ImageNet, and so learn slowly."""
        return []

    def settled_parameters(self) -> list[nn.Parameter]:
        """Those of them that are better left as they are."""
        return []

    def load_imagenet(self, tensors: Mapping[str, Tensor], mix: Tensor) -> None:
        """Start the backbone from these. `mix` is (3, in_channels): the colours from our inputs."""
        raise LapformerError("This network has no encoder for ImageNet's weights.")

    def inherit(self, weights: Mapping[str, Tensor], mix: Tensor, rows: Mapping[int, int]) -> None:
        """Start from the weights of a network of this design with other inputs and classes.

        Args:
            mix: (its inputs, ours): each of its input channels as a weighted mean of ours.
            rows: For those of our class numbers that it has too, its number.
        """
        raise LapformerError("This network cannot start from another model.")

    def forward(self, images: Tensor) -> Tensor:
        return self.outputs(images).logits

    def fold_batch_norms(self) -> None:
        """For prediction only: merge each BatchNorm into the convolution before it."""
        for layer in self.modules():
            if isinstance(layer, Convolution):
                layer.conv = nn.utils.fuse_conv_bn_eval(layer.conv, layer.norm)
                layer.norm = nn.Identity()  # type: ignore[assignment]


# A benchmark adds its peer here, and names it in the setting `network`.
PEERS: dict[str, Callable[[Architecture], Network]] = {}
