"""Class probabilities, held compactly from the first slice on."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from isal import isal_zlib

from lapformer.io.stored import LEVELS


class PackedProbabilities(Sequence[np.ndarray]):
    """Each class's probability in steps of 1/255, deflated slice by slice.

    Most classes are nowhere near most voxels, so a scan takes a few megabytes. An item is one
    class on the input's grid, as uint8.

    Args:
        to_grid: Takes (slices, rows, columns) to the input's grid.
    """

    def __init__(
        self, classes: int, slices: int, to_grid: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        self._planes = [[b""] * slices for _ in range(classes)]
        self._plane_shape: tuple[int, ...] = ()
        self._to_grid = to_grid

    def put(self, index: int, probabilities: np.ndarray) -> None:
        """Keep one slice, (classes, rows, columns). Several threads may call this at once."""
        self._plane_shape = probabilities.shape[1:]
        # Rounding the running total, and not each class, keeps every voxel's sum at exactly 1.
        total = np.zeros(self._plane_shape, np.float32)
        before = np.zeros(self._plane_shape, np.uint8)
        for planes, plane in zip(self._planes, probabilities, strict=True):
            total += plane
            rounded = (total * LEVELS + 0.5).astype(np.uint8)
            planes[index] = isal_zlib.compress((rounded - before).tobytes(), 1)
            before = rounded

    def unpack(self) -> np.ndarray:
        """(classes, *grid) float32 in 0..1."""
        channels = np.stack(list(self))
        return np.divide(channels, LEVELS, dtype=np.float32)

    def __len__(self) -> int:
        return len(self._planes)

    def __getitem__(self, number: Any) -> Any:
        planes = self._planes[number]
        stack = np.empty((len(planes), *self._plane_shape), np.uint8)
        for target, packed in zip(stack, planes, strict=True):
            target[:] = np.frombuffer(isal_zlib.decompress(packed), np.uint8).reshape(target.shape)
        return self._to_grid(stack)
