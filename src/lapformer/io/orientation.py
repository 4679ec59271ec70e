"""Viewing any grid as a stack of slices in one anatomical orientation, and back."""

from dataclasses import dataclass
from itertools import permutations
from typing import Literal, Self

import numpy as np

from lapformer.io.image import Geometry

Plane = Literal["axial", "coronal", "sagittal"]

# Where (slices, rows, columns) run in the patient, as radiologists view each plane.
PLANES: dict[Plane, str] = {"axial": "SPL", "coronal": "PIL", "sagittal": "LIP"}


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
    def of(cls, geometry: Geometry, plane: Plane | str = "axial") -> Self:
        """`plane` is a name, or three letters of RAS and LPI as in `PLANES`."""
        if not geometry.is_volume:
            return cls(())
        if geometry.affine is None or geometry.spacing_mm is None:
            return cls((0, 1, 2))
        cosines = geometry.affine[:3, :3] / geometry.spacing_mm
        letters = next((axes for name, axes in PLANES.items() if name == plane), plane)
        world, signs = directions(letters)
        axes = max(permutations(range(3)), key=lambda axes: np.abs(cosines[world, axes]).sum())
        flipped = np.flatnonzero(cosines[world, axes] * signs < 0)
        return cls(axes, tuple(flipped.tolist()), tuple(geometry.spacing_mm[a] for a in axes))

    def to_stack(self, array: np.ndarray) -> np.ndarray:
        """(..., *grid) -> (..., slices, rows, columns)."""
        if not self.axes:
            return array[..., None, :, :]
        moved = np.moveaxis(array, [axis - 3 for axis in self.axes], [-3, -2, -1])
        return np.flip(moved, tuple(axis - 3 for axis in self.flipped))

    def to_grid(self, stack: np.ndarray) -> np.ndarray:
        """(..., slices, rows, columns) -> (..., *grid)."""
        if not self.axes:
            return stack[..., 0, :, :]
        unflipped = np.flip(stack, tuple(axis - 3 for axis in self.flipped))
        return np.moveaxis(unflipped, [-3, -2, -1], [axis - 3 for axis in self.axes])


def directions(letters: str) -> tuple[list[int], list[int]]:
    """The RAS axis that each letter names, and whether it runs with it (1) or against it (−1)."""
    world = ["RASLPI".index(letter) % 3 for letter in letters]
    return world, [1 if letter in "RAS" else -1 for letter in letters]


def plane_of(axes: str) -> Plane:
    """The plane of the slices that three letters describe."""
    return next(plane for plane, letters in PLANES.items() if letters[0] == axes[0])


def acquisition_plane(geometry: Geometry) -> Plane:
    """The plane of the thick slices; axial where the voxels are roughly cubes."""
    spacing = Stacking.of(geometry).spacing_mm
    if spacing is None or max(spacing) < 1.5 * float(np.median(spacing)):
        return "axial"
    return list(PLANES)[int(np.argmax(spacing))]
