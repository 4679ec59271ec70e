"""Viewing any grid as a stack of slices in one anatomical orientation, and back."""

from dataclasses import dataclass
from itertools import permutations
from typing import Literal, Self

import numpy as np

from lapformer.image import Geometry

Plane = Literal["axial", "coronal", "sagittal"]

# The RAS axis and direction in which (slices, rows, columns) run: as radiologists view them.
_DIRECTIONS: dict[Plane, tuple[tuple[int, int], ...]] = {
    "axial": ((2, 1), (1, -1), (0, -1)),
    "coronal": ((1, -1), (2, -1), (0, -1)),
    "sagittal": ((0, -1), (2, -1), (1, -1)),
}


@dataclass(frozen=True)
class Stacking:
    """The transposition and flips that turn a grid into (slices, rows, columns), without copying.

    Attributes:
        axes: The grid axis behind each stack axis; empty for a picture, which is one slice.
        flipped: The stack axes that run against their grid axis.
        spacing_mm: The step along each stack axis, where the grid has one.
    """

    axes: tuple[int, ...]
    flipped: tuple[int, ...] = ()
    spacing_mm: tuple[float, ...] | None = None

    @classmethod
    def of(cls, geometry: Geometry, plane: Plane = "axial") -> Self:
        if not geometry.is_volume:
            return cls(())
        if geometry.affine is None or geometry.spacing_mm is None:
            return cls((0, 1, 2))
        cosines = geometry.affine[:3, :3] / geometry.spacing_mm
        world, signs = zip(*_DIRECTIONS[plane], strict=True)
        axes = max(permutations(range(3)), key=lambda axes: np.abs(cosines[world, axes]).sum())
        flipped = np.flatnonzero(cosines[world, axes] * signs < 0)
        return cls(axes, tuple(flipped.tolist()), tuple(geometry.spacing_mm[a] for a in axes))

    def to_stack(self, array: np.ndarray) -> np.ndarray:
        """(..., *grid) -> (..., slices, rows, columns)."""
        if not self.axes:
            return array[..., None, :, :]
        moved = np.moveaxis(array, [axis - 3 for axis in self.axes], [-3, -2, -1])
        return np.flip(moved, [axis - 3 for axis in self.flipped])

    def to_grid(self, stack: np.ndarray) -> np.ndarray:
        """(..., slices, rows, columns) -> (..., *grid)."""
        if not self.axes:
            return stack[..., 0, :, :]
        unflipped = np.flip(stack, [axis - 3 for axis in self.flipped])
        return np.moveaxis(unflipped, [-3, -2, -1], [axis - 3 for axis in self.axes])


def acquisition_plane(geometry: Geometry) -> Plane:
    """The plane of the thick slices; axial where the voxels are roughly cubes."""
    spacing = Stacking.of(geometry).spacing_mm
    if spacing is None or max(spacing) < 1.5 * float(np.median(spacing)):
        return "axial"
    return list(_DIRECTIONS)[int(np.argmax(spacing))]
