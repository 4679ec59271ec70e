"""The two ways to train: ours, and the paper's."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from lapformer.training.distortions import (
    Distortion,
    Symmetry,
    draw_fast,
    draw_paper,
    frame_fast,
    frame_whole,
)

WARM_UP_STEPS = 30
DECAY_SHARE = 0.7


@dataclass(frozen=True)
class Recipe:
    """All that tells one way to train from another.

    Attributes:
        description: Its optimiser, loss and augmentation, in words for a methods section.
        rate_share: Of the peak rate, given the step and the progress (0..1).
        draw: A crop's distortion, given the channels, the strength and the symmetry.
        frame: Where in its slice a crop lies.
        clip_norm: The longest gradient that is taken as it is.
        average_span: The model is the mean of the weights over about this share of the last steps.
        takes_pretrained: It has a lower rate for an encoder that is trained already.
        whole_slices: Stretch every slice to one square, where ours crops at true proportions.
        cleans: Its models may remove stray parts and fill holes.
        epochs: The budget if none is given. Without it, some minutes by the size of the data.
        defaults: Where its settings differ from those that `Settings` declares.
    """

    description: dict[str, str]
    optimiser: Literal["muon", "sgd"]
    rate_share: Callable[[int, float], float]
    draw: Callable[[np.random.Generator, int, float, Symmetry], Distortion]
    frame: Callable[
        [np.random.Generator, np.ndarray, np.ndarray | None, float], tuple[np.ndarray, float]
    ]
    clip_norm: float | None = None
    average_span: float = 0.0
    takes_pretrained: bool = False
    whole_slices: bool = False
    cleans: bool = False
    epochs: int | None = None
    defaults: dict[str, Any] = field(default_factory=dict)


def _warm_flat_linear(step: int, progress: float) -> float:
    warmth = max((step + 1) / WARM_UP_STEPS, 10 * progress)
    return min(1, warmth, (1 - progress) / DECAY_SHARE)


def _polynomial(_step: int, progress: float) -> float:
    return (1 - progress) ** 0.9


_LOSS = "0.6 × Dice + 0.4 × cross-entropy"
FAST = Recipe(
    {
        "optimiser": "Muon and AdamW, with a warm-up and a linear decay",
        "loss": _LOSS,
        "augmentation": "rotation, scaling, elastic warps, contrast, shading, blur and noise",
    },
    "muon",
    _warm_flat_linear,
    draw_fast,
    frame_fast,
    clip_norm=1.0,
    average_span=0.02,
    takes_pretrained=True,
    cleans=True,
)
PAPER = Recipe(
    {
        "optimiser": "SGD with momentum 0.9 and a polynomial decay",
        "loss": _LOSS,
        "augmentation": "up to four of flips, noise, blur, contrast, affine and elastic warps",
    },
    "sgd",
    _polynomial,
    draw_paper,
    frame_whole,
    whole_slices=True,
    epochs=400,
    defaults={
        "size": "paper",
        "learning_rate": 0.05,
        "weight_decay": 1e-4,
        "batch_size": 24,
        "deep_supervision": 0.0,
        "foreground_share": 0.0,
        "neighbours": (0,),
        "augmentation": 1.0,
        "mirror": True,
        "pretrained": "none",
    },
)
RECIPES = {"fast": FAST, "paper": PAPER}
