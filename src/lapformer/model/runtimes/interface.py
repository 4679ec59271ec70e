"""What prediction may know about a runtime."""

from typing import NamedTuple, Protocol

import numpy as np


class Outputs(NamedTuple):
    logits: np.ndarray  # (B, classes, H, W) float32
    features: np.ndarray | None  # (B, F) float32; graphs of format 1 have none


class Runtime(Protocol):
    """Runs a network. Several threads call it at once, and each call uses one core."""

    batch_pixels: int
    """How many pixels it likes in one call."""

    def run(self, slices: np.ndarray) -> Outputs:
        """`slices` is (B, channels, H, W) float32 in 0..1."""
