"""Viewing any grid as a stack of slices in one anatomical orientation, and back."""

import math
from dataclasses import dataclass
from itertools import permutations
from typing import Literal, Self

import numpy as np

from lapformer.io.image import Geometry

Plane = Literal["axial", "coronal", "sagittal"]

# Where (slices, rows, columns) run in the patient, as radiologists view each plane.
PLANES: dict[Plane, str] = {"axial": "SPL", "coronal": "PIL", "sagittal": "LIP"}
THICK_RATIO = 1.5  # of the step between slices to the pixel size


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
    def of(
        cls, geometry: Geometry, plane: Plane | str = "axial", across: int | None = None
    ) -> Self:
        """`plane` is a name, or three letters of RAS and LPI as in `PLANES`.

        With `across`, slices are cut across that grid axis, and are viewed as if the scan had
        been tilted into the plane by the shortest way. So no tilt turns or mirrors them.
        """
        if not geometry.is_volume:
            return cls(())
        if geometry.affine is None or geometry.spacing_mm is None:
            return cls((0, 1, 2))
        cosines = _cosines(geometry, plane)
        orders = list(permutations(range(3)))
        if across is not None:
            cosines = _tilted_onto_first_axis(cosines, across)
            orders = [order for order in orders if order[0] == across]
        axes = max(orders, key=lambda order: np.abs(cosines[range(3), order]).sum())
        flipped = np.flatnonzero(cosines[range(3), axes] < 0)
        # A tilt changes a header's last digits, which must not decide how sizes are rounded.
        spacing_mm = tuple(float(f"{geometry.spacing_mm[axis]:.6g}") for axis in axes)
        return cls(axes, tuple(flipped.tolist()), spacing_mm)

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


def slice_axis(geometry: Geometry) -> int | None:
    """The grid axis across a scan's thick slices, or its only one. None for about cubic voxels."""
    if geometry.spacing_mm is None:
        return None
    if geometry.shape.count(1) == 1:
        return geometry.shape.index(1)
    is_thick = max(geometry.spacing_mm) >= THICK_RATIO * float(np.median(geometry.spacing_mm))
    return int(np.argmax(geometry.spacing_mm)) if is_thick else None


def tilt_degrees(geometry: Geometry, axis: int, plane: Plane | str) -> float:
    """The angle, 0 to 90, between a plane and the slices across a grid axis."""
    return math.degrees(math.acos(min(1.0, abs(_cosines(geometry, plane)[0, axis]))))


def acquisition_plane(geometry: Geometry) -> Plane:
    """The plane nearest to the scan's own slices; axial where the voxels are roughly cubes."""
    axis = slice_axis(geometry)
    if axis is None:
        return "axial"
    return min(PLANES, key=lambda plane: tilt_degrees(geometry, axis, plane))


def _cosines(geometry: Geometry, plane: Plane | str) -> np.ndarray:
    """3×3: each grid axis (a column) along the plane's slices, rows and columns."""
    assert geometry.affine is not None
    letters = next((axes for name, axes in PLANES.items() if name == plane), plane)
    world, signs = directions(letters)
    return geometry.affine[world, :3] * np.array(signs)[:, None] / geometry.spacing_mm


def _tilted_onto_first_axis(cosines: np.ndarray, across: int) -> np.ndarray:
    normal = np.cross(*np.delete(cosines, across, axis=1).T)
    normal /= np.linalg.norm(normal)
    # Of its two senses, take the nearer one. The lean settles it for slices at right angles.
    if normal @ (1, 0.1, 0.15) < 0:
        normal = -normal
    # Two reflections make the shortest rotation: one takes the normal to −x, the other −x to x.
    mirror = normal + np.array([1, 0, 0])
    reflected = cosines - np.outer(mirror, mirror @ cosines) * 2 / (mirror @ mirror)
    return reflected * np.array([[-1], [1], [1]])
