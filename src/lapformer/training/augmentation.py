"""Applying a batch's distortions, all at once and on the training device."""

import torch
from torch import Tensor
from torch.nn import functional as F

from lapformer.model.scaling import to_network_range
from lapformer.training.distortions import LATTICE, NOISE_OFFSETS


class Augmenter:
    """Applies packed draws. It has no randomness of its own, so the seed decides a step."""

    def __init__(self, in_channels: int, patch: tuple[int, int], device: torch.device) -> None:
        self.patch = patch
        self.down, self.across = _stretch(patch[0]).T.to(device), _stretch(patch[1]).to(device)
        length = in_channels * patch[0] * patch[1]
        noise = torch.randn(length + NOISE_OFFSETS, generator=torch.Generator().manual_seed(0))
        self.noise, self.positions = noise.to(device), torch.arange(length, device=device)
        line = (-0.5 * torch.arange(-2.0, 3) ** 2).softmax(dim=0)
        self.kernel = line.outer(line).to(device)

    def __call__(self, images: Tensor, labels: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        """(B, C, H, W) in 0..1 and (B, 1, any, any) -> crops in −1..1, and their labels."""
        a, b, knee, offset, blur, noise, noise_at = draws[:, :7].T[..., None, None, None]
        lattices = draws[:, 7:].reshape(len(draws), -1, LATTICE, LATTICE)
        fields = self.down @ (lattices @ self.across)
        grid, shading = fields[:, :2].permute(0, 2, 3, 1), fields[:, None, 2:]
        labels = F.grid_sample(labels.float(), grid, mode="nearest", align_corners=False)
        x = F.grid_sample(images.float(), grid, align_corners=False)

        x = x.lerp_(self._blurred(x), blur)
        # Air and padding stay at 0, as they do in every real scan.
        inside = x.mul(25).clamp_(0, 1)
        x = x.addcmul((x - knee).relu_(), b).addcmul_(x * (1 - x), a)
        x.view(len(x), -1, *shading.shape[2:]).mul_(shading)
        positions = noise_at.view(-1, 1).long() + self.positions
        grain = self.noise.index_select(0, positions.flatten()).view_as(x)
        x = x.addcmul_(grain.mul_(noise).add_(offset), inside)
        return to_network_range(x.clamp_(0, 1)), labels

    def _blurred(self, x: Tensor) -> Tensor:
        """The whole batch as one image's channels, since a CPU takes 16 channels at a time."""
        maps = x.view(1, -1, *self.patch)
        kernels = self.kernel.repeat(maps.shape[1], 1, 1, 1)
        return F.conv2d(maps, kernels, padding=2, groups=len(kernels)).view_as(x)


def _stretch(side: int) -> Tensor:
    """(LATTICE, side): a product with it interpolates linearly between control points."""
    return F.interpolate(torch.eye(LATTICE)[None], side, mode="linear", align_corners=True)[0]
