"""The one step from a windowed image to what a network takes."""

from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor

Values = TypeVar("Values", "np.ndarray", "Tensor")


def to_network_range(values: Values) -> Values:
    """Slices are cached, padded and augmented in 0..1, where air is 0. Networks take −1..1."""
    return 2 * values - 1
