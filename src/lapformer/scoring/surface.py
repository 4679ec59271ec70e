"""Distances between the surfaces of two masks.

A surface is the voxels that one face-connected erosion removes. Distances are exact, and measured
between those voxels alone, so the cost follows an organ's area and not the image's volume.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial import KDTree

# Where more of the voxels than this are surface, as in the speckle of a barely trained model, a
# distance transform of the whole box is faster than a search from each of them.
_CROWDED = 0.04


def surfaces(labels: np.ndarray, ids: Iterable[int]) -> dict[int, np.ndarray]:
    """The sorted flat indices (C order) of each class's surface voxels, found in one pass."""
    inner = (slice(1, -1),) * labels.ndim
    edge = np.ones(labels.shape, bool)
    edge[inner] = False
    for axis in range(labels.ndim):
        for shift in (slice(None, -2), slice(2, None)):
            edge[inner] |= labels[inner] != labels[(*inner[:axis], shift, *inner[axis + 1 :])]
    edge &= labels != 0
    indices = np.flatnonzero(edge)
    owners = labels.ravel()[indices]
    return {class_id: indices[owners == class_id] for class_id in ids}


@dataclass(frozen=True)
class SurfaceDistances:
    """For each voxel of either surface, how far away the other surface is."""

    from_predicted: np.ndarray
    from_truth: np.ndarray

    @classmethod
    def between(
        cls, predicted: np.ndarray, truth: np.ndarray, shape: tuple[int, ...], steps: np.ndarray
    ) -> Self:
        """Measure between two surfaces that are not empty, as `surfaces` gives them for `shape`.

        Row `a` of `steps` is one voxel's step along axis `a`, so a sheared grid is measured truly.
        """
        spacing = np.linalg.norm(steps, axis=1)
        cosines = steps @ steps.T / np.outer(spacing, spacing)
        is_box = np.allclose(cosines, np.eye(len(steps)), atol=1e-6)

        def points(indices: np.ndarray) -> np.ndarray:
            return np.einsum("an,ax->nx", np.unravel_index(indices, shape), steps)

        def directed(source: np.ndarray, target: np.ndarray) -> np.ndarray:
            distances = np.zeros(len(source))
            apart = target.take(np.searchsorted(target, source), mode="clip") != source
            if is_box and np.count_nonzero(apart) > _CROWDED * np.prod(shape):
                nearest = _nearest_by_transform(target, shape, spacing)[:, source[apart]]
                offsets = np.einsum("an,ax->nx", nearest, steps) - points(source[apart])
                distances[apart] = np.linalg.norm(offsets, axis=1)
            elif apart.any():
                tree = KDTree(points(target), leafsize=32, balanced_tree=False)
                distances[apart] = tree.query(points(source[apart]))[0]
            return distances

        return cls(directed(predicted, truth), directed(truth, predicted))

    @property
    def pooled(self) -> np.ndarray:
        return np.concatenate([self.from_predicted, self.from_truth])

    def hd95(self) -> float:
        """The larger of the two directed 95th percentiles, as MONAI defines it."""
        return float(max(np.percentile(d, 95) for d in (self.from_predicted, self.from_truth)))

    def pooled_hd95(self) -> float:
        """The 95th percentile of both directions together, as MedPy defines it."""
        return float(np.percentile(self.pooled, 95))

    def mean(self) -> float:
        return float(self.pooled.mean())

    def share_within(self, tolerance: float) -> float:
        # Headers hold spacing in float32: two steps of "1 mm" must still count as within 2 mm.
        return float(np.mean(self.pooled <= tolerance * (1 + 1e-6)))


def _nearest_by_transform(
    surface: np.ndarray, shape: tuple[int, ...], spacing: np.ndarray
) -> np.ndarray:
    """(axes, voxels): for each voxel, the coordinates of the nearest one on the surface."""
    from scipy.ndimage import distance_transform_edt

    elsewhere = np.ones(shape, bool)
    elsewhere.flat[surface] = False
    nearest = distance_transform_edt(
        elsewhere, spacing, return_distances=False, return_indices=True
    )
    return nearest.reshape(len(shape), -1)
