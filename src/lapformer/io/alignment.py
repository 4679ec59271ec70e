"""Laying a mask on its image's grid. Labels are reordered or padded, never resampled."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np

from lapformer.errors import LapformerError
from lapformer.io.guards import shape_text
from lapformer.io.image import Geometry, Mask
from lapformer.io.source import DEFAULTS, ReadOptions
from lapformer.io.stored import header_of

_TOLERANCE_VOXELS = 0.1
_LEAST_SHARE_IN_COMMON = 0.5  # of the smaller of two scans of one patient


def align(
    mask: Mask,
    geometry: Geometry,
    names: Sequence[object] = ("the mask", "its image"),
    options: ReadOptions = DEFAULTS,
) -> Mask:
    """The mask on `geometry`. `names` are those of the mask and of the grid's owner."""
    own = mask.geometry
    if not header_of(own).cropped and _is_cut_from(mask, geometry):
        own = replace(own, header=replace(header_of(own), cropped=True))
    array = onto_grid(mask.array, own, geometry, names, options)
    return replace(mask, array=array, geometry=geometry)


def align_masks(
    first: Mask, second: Mask, names: Sequence[object], options: ReadOptions = DEFAULTS
) -> tuple[Mask, Mask]:
    """Two masks on one grid: the second's, unless that covers only its own labelled part."""
    grid = second.geometry
    if header_of(grid).cropped or _is_cut_from(second, first.geometry):
        both = header_of(first.geometry).cropped
        grid = _widened(grid, first.geometry) if both else first.geometry
    return align(first, grid, names, options), align(second, grid, names[::-1], options)


def onto_grid(
    array: np.ndarray,
    own: Geometry,
    target: Geometry,
    names: Sequence[object],
    options: ReadOptions,
) -> np.ndarray:
    """(..., *own.shape) -> (..., *target.shape); a view wherever the grids have the same extent."""
    if own is target:
        return array
    headers = header_of(own), header_of(target)
    # Slicer reads a picture or a bare stack with its axes in reverse, and saves its segments so.
    is_reversed = own.shape in (target.shape[::-1], (*target.shape[::-1], 1))
    if is_reversed and headers[0].cropped and (target.affine is None or headers[1].spacing_only):
        return array.reshape(target.shape[::-1]).T
    if own.shape == target.shape and any(header.spacing_only for header in headers):
        return array
    if own.affine is not None and target.affine is not None:
        if (placed := _place(array, own, target)) is not None:
            return placed
    elif own.affine is None and target.affine is None:
        if own.shape == target.shape:
            return array
    elif header_of(target).dicom and target.shape == (*own.shape[::-1], 1):
        return np.swapaxes(array, -1, -2)[..., None]  # a picture drawn on one DICOM slice

    if headers[0].reversed_axes != headers[1].reversed_axes and own.is_volume:
        array, own = np.swapaxes(array, -1, -3), Geometry(own.shape[::-1])
    if own.shape == target.shape and options.trust_grid:
        return array
    if own.shape != target.shape:
        raise LapformerError(
            f"{names[0]} ({shape_text(own.shape)}) does not lie on the grid of {names[1]} "
            f"({shape_text(target.shape)}). Check that they belong together, or resample it."
        )
    cause = "only one has a position in space"
    if own.affine is not None and target.affine is not None:
        apart = np.linalg.norm((own.affine - target.affine) @ _corners(own), axis=0).max()
        cause = f"their voxels lie up to {apart:.3g} mm apart"
    raise LapformerError(
        f"{names[0]} and {names[1]} have the same size, but {cause}. "
        "If they do match voxel for voxel, pass --trust-grid."
    )


def resample(array: np.ndarray, own: Geometry, target: Geometry) -> np.ndarray | None:
    """Intensities (channels, *own.shape), interpolated onto `target` as both headers place them.

    None if they cannot be placed, or hardly meet.
    """
    from scipy.ndimage import affine_transform

    headers = header_of(own), header_of(target)
    is_placed = not any(h.spacing_only or h.slice_origins is not None for h in headers)
    if own.affine is None or target.affine is None or not is_placed:
        return None
    if max(_share_inside(own, target), _share_inside(target, own)) < _LEAST_SHARE_IN_COMMON:
        return None
    to_own = np.linalg.inv(own.affine) @ target.affine
    result = np.empty((len(array), *target.shape[::-1]), np.float32).transpose(0, 3, 2, 1)
    for channel, values in zip(result, array, strict=True):
        outside = float(np.nanmin(values))
        # A voxel reaches half a step past its centre, so the outermost ones are repeated once.
        padded = np.pad(values.astype(np.float32), 1, "edge")
        offset = to_own[:3, 3] + 1
        affine_transform(padded, to_own[:3, :3], offset, output=channel, order=1, cval=outside)
    return result


def _share_inside(grid: Geometry, other: Geometry) -> float:
    assert grid.affine is not None and other.affine is not None
    lattice = (np.indices((8, 8, 8)).reshape(3, -1) + 0.5) / 8 * np.array(grid.shape)[:, None] - 0.5
    points = np.linalg.inv(other.affine) @ grid.affine @ np.vstack([lattice, np.ones(512)])
    inside = (points[:3] >= -0.5) & (points[:3] <= np.array(other.shape)[:, None] - 0.5)
    return float(inside.all(axis=0).mean())


def _is_cut_from(mask: Mask, grid: Geometry) -> bool:
    """Whether the mask is a smaller box of the grid's own voxels, as Slicer exports a label map."""
    own = mask.geometry
    if own.affine is None or grid.affine is None or np.prod(own.shape) >= np.prod(grid.shape):
        return False
    to_grid = np.linalg.inv(grid.affine) @ own.affine
    corners = (to_grid @ _corners(own))[:3]
    whole = np.rint(corners)
    is_on_lattice = np.abs(corners - whole).max() <= _TOLERANCE_VOXELS
    has_same_steps = np.allclose(np.abs(to_grid[:3, :3]).sum(axis=0), 1, atol=0.01)
    is_inside = whole.min() >= 0 and (whole.max(axis=1) < grid.shape).all()
    if not (is_on_lattice and has_same_steps and is_inside):
        return False
    # Unrelated files often share a default origin, so there the labels must fill their box.
    is_cut_all_round = all(np.less(own.shape, grid.shape))
    is_tight = is_cut_all_round and all(mask.array.take(-1, axis).any() for axis in range(3))
    return bool(whole[:, 0].any()) or is_tight


def spread_slices(array: np.ndarray, geometry: Geometry) -> tuple[np.ndarray, Geometry]:
    """Put unevenly spaced slices at their true positions on an even grid, with zero in the gaps."""
    header = header_of(geometry)
    if header.slice_origins is None or geometry.affine is None:
        return array, geometry
    along = np.linalg.norm(header.slice_origins - header.slice_origins[0], axis=1)
    steps = np.diff(along)
    count = round(along[-1] / max(steps.min(), np.median(steps) / 8)) + 1
    nearest, distance = _nearest(np.linspace(0, along[-1], count), along)
    spread = array[..., nearest]
    spread[..., distance > max(header.slice_reach_mm, along[-1] / (count - 1) / 2) + 1e-3] = 0
    affine = geometry.affine.copy()
    affine[:3, 2] = (header.slice_origins[-1] - header.slice_origins[0]) / (count - 1)
    return spread, Geometry((*geometry.shape[:2], count), affine)


def _place(array: np.ndarray, own: Geometry, target: Geometry) -> np.ndarray | None:
    assert own.affine is not None and target.affine is not None
    to_target = np.linalg.inv(target.affine)
    steps = (to_target @ own.affine)[:3, :3]
    cosines = np.abs(steps) / np.linalg.norm(steps, axis=0)
    axes = max(permutations(range(3)), key=lambda axes: cosines[range(3), axes].sum())
    drift = (np.abs(steps) * (np.array(own.shape) - 1))[:, axes]
    if (drift.sum(axis=1) - drift.diagonal()).max() > _TOLERANCE_VOXELS:
        return None

    array = np.moveaxis(array, [axis - 3 for axis in axes], [-3, -2, -1])
    cropped, is_even = header_of(own).cropped, header_of(own).slice_origins is None
    # An even grid can meet uneven slices only to within half of its step.
    is_sampled = header_of(target).slice_origins is not None and (is_even or not cropped)
    picks, hits = [], []
    for axis, own_axis in enumerate(axes):
        have = (to_target @ _points_along(own, own_axis))[axis]
        want = (to_target @ _points_along(target, axis))[axis]
        nearest, distance = _nearest(want, have)
        sampled = axis == 2 and is_sampled
        tolerance = _TOLERANCE_VOXELS
        if sampled:
            tolerance = 0.501 * abs(steps[2, own_axis])
        elif axis == 2 and not is_even:
            tolerance *= 2  # a SEG may round its positions to 0.1 mm
        hit = distance <= tolerance
        if not cropped and not (hit.all() and (sampled or len(have) == len(want))):
            return None
        picks.append(nearest[hit])
        hits.append(np.flatnonzero(hit))

    if array.shape[-3:] == target.shape == tuple(map(len, picks)):
        return np.flip(array, tuple(a - 3 for a, pick in enumerate(picks) if pick[0] > pick[-1]))
    placed = np.zeros((*array.shape[:-3], *target.shape), array.dtype)
    (i, j, k), (own_i, own_j, own_k) = np.ix_(*hits), np.ix_(*picks)
    placed[..., i, j, k] = array[..., own_i, own_j, own_k]
    if is_sampled:
        is_whole = placed.any() or not array.any()
    else:
        is_whole = np.count_nonzero(placed) == np.count_nonzero(array)
    return placed if is_whole or not cropped else None


def _points_along(geometry: Geometry, axis: int) -> np.ndarray:
    """(4, n): homogeneous world positions of the voxels along one edge of the grid."""
    assert geometry.affine is not None
    origins = header_of(geometry).slice_origins
    if axis == 2 and origins is not None:
        return np.vstack([origins.T, np.ones(len(origins))])
    return geometry.affine[:, 3:] + geometry.affine[:, [axis]] * np.arange(geometry.shape[axis])


def _nearest(wanted: np.ndarray, available: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each wanted coordinate, the index of the nearest available one, and its distance."""
    order = np.argsort(available)
    ascending = available[order]
    nearest = order[np.searchsorted((ascending[1:] + ascending[:-1]) / 2, wanted)]
    return nearest, np.abs(available[nearest] - wanted)


def _corners(geometry: Geometry) -> np.ndarray:
    """(4, 8): homogeneous indices of the corner voxels."""
    corners = np.indices((2, 2, 2)).reshape(3, 8) * (np.array(geometry.shape)[:, None] - 1)
    return np.vstack([corners, np.ones(8)])


def _widened(grid: Geometry, other: Geometry) -> Geometry:
    """`grid`, extended by whole voxels until it holds `other`."""
    if grid.affine is None or other.affine is None or header_of(grid).slice_origins is not None:
        return grid
    theirs = np.linalg.inv(grid.affine) @ other.affine @ _corners(other)
    corners = np.rint(np.hstack([theirs, _corners(grid)])).astype(int)
    first, last = corners.min(axis=1), corners.max(axis=1)
    affine = grid.affine.copy()
    affine[:, 3] = grid.affine @ first
    return replace(grid, shape=tuple((last - first + 1)[:3].tolist()), affine=affine)
