"""Arrays bound to the grid they lie on."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from lapformer.labels import Labels

Modality = Literal["CT", "MR", "other"]


@dataclass(frozen=True, eq=False)
class Geometry:
    """A voxel grid and its place in the world.

    Attributes:
        shape: (i, j, k) in the file's own voxel order for a volume; (rows, columns), as a viewer
            shows it, for a picture.
        affine: 4×4, voxel index to RAS millimetres. None where the file has no physical geometry:
            pictures, and bare volumes, which are (slices, rows, columns).
        header: What the reader keeps so that a mask can be written on exactly this grid.
    """

    shape: tuple[int, ...]
    affine: np.ndarray | None = None
    header: object = field(default=None, repr=False)

    @property
    def is_volume(self) -> bool:
        return len(self.shape) == 3

    @property
    def spacing_mm(self) -> tuple[float, ...] | None:
        """The step along each array axis."""
        if self.affine is None:
            return None
        return tuple(np.linalg.norm(self.affine[:3, :3], axis=0).tolist())

    @property
    def voxel_ml(self) -> float | None:
        if self.affine is None:
            return None
        return abs(float(np.linalg.det(self.affine[:3, :3]))) / 1000


@dataclass(frozen=True, eq=False)
class Image:
    """Intensities in real units (HU for CT), as (channels, *geometry.shape).

    The array keeps the file's integer type where it can, and may have any strides or hold NaN.
    `modality` is set only where the file states it; `notes` are warnings raised by reading.
    """

    array: np.ndarray
    geometry: Geometry
    modality: Modality | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Mask:
    """Class ids (unsigned integers) of shape `geometry.shape`.

    `names` maps each foreground id to its name, where those are known. Where structures overlap,
    each combination has an id of its own, and `structures` gives the ids that make up each one.
    In the array, 0 is always the background. `background` is the value that files have for it:
    they store that value as 0, and 0 as that value.
    """

    array: np.ndarray
    geometry: Geometry
    names: dict[int, str] = field(default_factory=dict)
    structures: dict[str, tuple[int, ...]] = field(default_factory=dict, kw_only=True)
    background: int = field(default=0, kw_only=True)

    @classmethod
    def of(cls, ids: np.ndarray, geometry: Geometry, labels: Labels) -> Mask:
        structures, background = labels.structures, labels.background
        return cls(ids, geometry, labels.names, structures=structures, background=background)


def memory_order(array: np.ndarray) -> list[int]:
    """The axes, from the one with the longest stride."""
    return sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
