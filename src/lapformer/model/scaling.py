"""The one step from a windowed image to what a network takes."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor


def to_network_range[Values: (np.ndarray, Tensor)](values: Values) -> Values:
    """Slices are cached, padded and augmented in 0..1, where air is 0. Networks take −1..1."""
    return 2 * values - 1
