"""Measurements inside a network, for one input (1, C, H, W) in −1..1."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from lapformer.nn.attention import FrequencyAttention
from lapformer.nn.block import Block
from lapformer.nn.network import LaplacianFormer

HIGH_FREQUENCY = 0.25  # cycles a pixel: half of what a map can hold


@dataclass(frozen=True, eq=False)
class BlockResponse:
    """What one transformer block makes of the input.

    Attributes:
        power: (h, w) power spectrum of its output, summed over channels, with zero at the centre.
        frequency_share: The frequency term's part in the attention's variation over the map.
        bands: The pyramid's input and bands, each (h, w), as the root mean square over channels.
    """

    name: str
    power: np.ndarray
    frequency_share: float | None
    bands: list[np.ndarray]

    @property
    def high_frequency_share(self) -> float:
        """Of the power, the constant part left out."""
        rows, columns = (np.fft.fftshift(np.fft.fftfreq(side)) for side in self.power.shape)
        high = np.hypot(rows[:, None], columns) > HIGH_FREQUENCY
        return float(self.power[high].sum() / max(self.power.sum(), 1e-30))


def grad_cam(network: LaplacianFormer, image: Tensor, number: int) -> np.ndarray:
    """Grad-CAM at the last decoder stage, for the class's mean logit where it wins: (H, W) ≥ 0."""
    logits, stages, _ = network.outputs(image)
    region = logits.argmax(dim=1) == number
    if not region.any():
        return np.zeros(image.shape[2:], np.float32)
    (gradient,) = torch.autograd.grad(logits[:, number][region].mean(), stages[0])
    # A LayerNorm follows, so gradient · features is zero on the class itself. Measuring the
    # features from their mean only shifts the map, and puts its zero at the background.
    heat = (
        (_varying(stages[0].detach()) * gradient.mean(dim=(1, 2), keepdim=True)).sum(dim=3).relu()
    )
    return nn.functional.interpolate(heat[None], image.shape[2:], mode="bilinear")[0, 0].numpy()


@torch.no_grad()
def block_responses(network: LaplacianFormer, image: Tensor) -> list[BlockResponse]:
    """In the order in which the blocks run."""
    seen: dict[nn.Module, tuple[Tensor, Tensor]] = {}
    blocks = {
        f"{part} {stage}.{position}": block
        for part, stages in (
            ("encoder", zip((1, 2, 3, 4), network.encoder, strict=True)),
            ("decoder", zip((3, 2, 1), network.decoder, strict=True)),
        )
        for stage, layers in stages
        for position, block in enumerate((m for m in layers.modules() if isinstance(m, Block)), 1)
    }
    hooks = [
        block.register_forward_hook(lambda block, x, y: seen.update({block: (x[0], y)}))
        for block in blocks.values()
    ]
    try:
        network(image)
    finally:
        for hook in hooks:
            hook.remove()
    return [_response(name, block, *seen[block]) for name, block in blocks.items()]


def _response(name: str, block: Block, x: Tensor, y: Tensor) -> BlockResponse:
    power = torch.fft.fft2(_varying(y), dim=(1, 2)).abs().square().sum(dim=3)[0]
    spectrum = np.fft.fftshift(power.numpy())
    attention, normed = block.attention, block.attention_norm(x)
    if not isinstance(attention, FrequencyAttention):
        return BlockResponse(name, spectrum, None, [])
    terms = (attention.attend(normed, matrix) for matrix in attention.contexts(normed))
    efficient, frequency = (float(_varying(term).norm()) for term in terms)
    maps = (_varying(normed), *attention.pyramid.bands(normed))
    bands = [band[0].square().mean(dim=2).sqrt().numpy() for band in maps]
    return BlockResponse(name, spectrum, frequency / max(efficient + frequency, 1e-30), bands)


def _varying(x: Tensor) -> Tensor:
    """Without each channel's mean over the map, which acts as a bias."""
    return x - x.mean(dim=(1, 2), keepdim=True)
