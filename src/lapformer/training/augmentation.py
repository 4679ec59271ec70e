"""Augmentation: random draws in NumPy, then one batched application on the training device."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

LATTICE = 5  # control points a side, for the warp and the shading
NOISE_OFFSETS = 1 << 16


class Distortion(NamedTuple):
    """What happens to one slice, about the centre of its crop. Intensities are on a 0..1 scale."""

    matrix: np.ndarray  # 2×2: from an offset in the crop to one in the slice, as (x, y)
    warp: np.ndarray  # (2, LATTICE, LATTICE), in crop sides
    shading: np.ndarray  # (channels, LATTICE, LATTICE), a factor
    curve: tuple[float, float, float] = (0.0, 0.0, 0.0)  # x + a·x(1 − x) + b·max(x − knee, 0)
    offset: float = 0.0
    blur: float = 0.0  # the share of a σ = 1 blur; below 0 sharpens
    noise: float = 0.0  # σ


def _rotation(degrees: float) -> np.ndarray:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos, -sin], [sin, cos]])


def draw_fast(rng: np.random.Generator, channels: int, strength: float, mirror: bool) -> Distortion:
    def spread(limit: float, *shape: int) -> np.ndarray:
        """Small changes are the likeliest, so that most crops look like real ones."""
        return strength * limit * rng.triangular(-1, 0, 1, shape)

    def sometimes(chance: float) -> float:
        return float(rng.random() < chance * strength)

    turn = rng.uniform(-180, 180) if mirror and strength else spread(25).item()
    scales = np.exp(spread(0.5 if mirror else 0.25) + spread(0.12, 2))
    if mirror and strength and rng.random() < 0.5:
        scales[0] *= -1
    gains = np.exp(spread(0.2) + spread(0.15, channels, 1, 1) * (channels > 1))
    return Distortion(
        matrix=_rotation(turn) * scales,
        warp=spread(0.05, 2, LATTICE, LATTICE),
        shading=gains * np.exp(spread(0.15, LATTICE, LATTICE)),
        # The bend at the knee is what more or less contrast agent does.
        curve=(
            spread(0.5).item(),
            sometimes(0.25) * rng.uniform(-0.7, 0.5),
            rng.uniform(0.35, 0.55),
        ),
        offset=spread(0.05).item(),
        blur=sometimes(0.25) * rng.uniform(-0.7, 1),
        noise=sometimes(0.25) * rng.uniform(0, 0.05),
    )


def draw_paper(rng: np.random.Generator, channels: int) -> tuple[Distortion, np.ndarray]:
    """Up to four of the paper's ten changes. Also returns the shift, in crop sides."""
    names = ("flip", "flop", "noise", "blur", "contrast", "scale", "turn", "shear", "warp", "shift")
    on = dict(zip(names, rng.permutation(len(names)) < rng.integers(5), strict=True))
    flips = np.where([on["flip"], on["flop"]], rng.choice([-1, 1], 2), 1)
    shear = np.array([[1, on["shear"] * np.tan(np.radians(rng.uniform(-16, 16)))], [0, 1]])
    scales = rng.uniform(0.5, 2, 2) if on["scale"] else 1
    contrast = rng.uniform(0.5, 1.5) if on["contrast"] else 1.0
    distortion = Distortion(
        matrix=_rotation(on["turn"] * rng.uniform(-40, 40)) @ shear * flips / scales,
        warp=on["warp"] * rng.normal(0, rng.uniform(0.008, 0.03), (2, LATTICE, LATTICE)),
        shading=np.full((channels, LATTICE, LATTICE), contrast),
        offset=(1 - contrast) / 2,
        blur=float(on["blur"]),
        noise=on["noise"] * 0.005,
    )
    return distortion, on["shift"] * rng.uniform(-0.2, 0.2, 2)


def pack(
    distortion: Distortion, centre: np.ndarray, patch: np.ndarray, canvas: np.ndarray, noise_at: int
) -> np.ndarray:
    """One row of numbers for `Augmenter`. `centre`, `patch` and `canvas` are (x, y) in pixels."""
    line = np.linspace(-0.5, 0.5, LATTICE)
    offsets = (np.stack(np.meshgrid(line, line)) + distortion.warp).reshape(2, -1)
    points = distortion.matrix @ (offsets * (patch - 1)[:, None]) + centre[:, None]
    grid = 2 * points / canvas[:, None] - 1
    scalars = [*distortion.curve, distortion.offset, distortion.blur, distortion.noise, noise_at]
    return np.concatenate([scalars, grid.ravel(), distortion.shading.ravel()], dtype=np.float32)


class Augmenter:
    """Applies packed draws. It has no randomness of its own, so the seed decides a step."""

    def __init__(self, in_channels: int, patch: tuple[int, int], device: torch.device) -> None:
        self.patch = patch
        length = in_channels * patch[0] * patch[1]
        noise = torch.randn(length + NOISE_OFFSETS, generator=torch.Generator().manual_seed(0))
        self.noise = noise.to(device).unfold(0, length, 1)
        line = (-0.5 * torch.arange(-2.0, 3) ** 2).softmax(dim=0)
        self.kernel = line.outer(line).repeat(in_channels, 1, 1, 1).to(device)

    def __call__(self, images: Tensor, labels: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        """(B, C, H, W) in 0..1 and (B, 1, any, any) -> crops in −1..1, and their labels."""
        a, b, knee, offset, blur, noise, noise_at = draws[:, :7].T[..., None, None, None]
        lattices = draws[:, 7:].reshape(len(draws), -1, LATTICE, LATTICE)
        fields = F.interpolate(lattices, self.patch, mode="bilinear", align_corners=True)
        grid, shading = fields[:, :2].permute(0, 2, 3, 1), fields[:, None, 2:]
        labels = F.grid_sample(labels.float(), grid, mode="nearest", align_corners=False)
        x = F.grid_sample(images.float(), grid, align_corners=False)

        x = x.lerp_(F.conv2d(x, self.kernel, padding=2, groups=x.shape[1]), blur)
        # Air and padding stay at 0, as they do in every real scan.
        inside = x.mul(25).clamp_(0, 1)
        x = x.addcmul((x - knee).relu_(), b).addcmul_(x * (1 - x), a)
        x.view(len(x), -1, *shading.shape[2:]).mul_(shading)
        grain = self.noise.index_select(0, noise_at.flatten().long()).view_as(x)
        x = x.addcmul_(grain.mul_(noise).add_(offset), inside)
        return x.clamp_(0, 1).mul_(2).sub_(1), labels
