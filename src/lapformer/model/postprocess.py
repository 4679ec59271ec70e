"""Removing stray parts and filling holes, as far as the training labels justify it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lapformer.io.image import Geometry
from lapformer.model.spec import Cleaning

Box = tuple[slice, ...]

MIN_CASES = 5  # fewer say too little about how small a real part can be
DUST_VOXELS = 8  # in the training labels, noise of drawing or compression
STRAY_SHARE = 0.5  # of the smallest labelled part
LONE_SHARE = 0.1  # the same, for a part that is all there is of its class
COARSE_SIDE = 256  # parts are found on a grid of at most about this many pixels a side
_TOUCHING = np.ones((3, 3, 3), bool)


@dataclass(frozen=True)
class Parts:
    """One class in one labelled case: its parts' sizes, largest first, and whether it has holes."""

    sizes: list[float]
    has_holes: bool


def measure_parts(labels: np.ndarray, geometry: Geometry) -> dict[int, Parts]:
    """`labels` is (slices, rows, columns) of class numbers. Sizes are in `Cleaning`'s unit."""
    coarse, _, unit = _coarse(labels, geometry)
    found = {}
    for number, box, _, counts in _classes(coarse):
        mask = coarse[box] == number
        holes = 0 if geometry.is_volume else _holes(mask).sum()
        counts = np.sort(counts)[::-1]
        real = counts[counts > DUST_VOXELS]
        # A class that is mostly tiny parts has no dust: they are what it looks like.
        sizes = real if 2 * len(real) >= len(counts) or counts[0] > 100 * DUST_VOXELS else counts
        found[number] = Parts((sizes * unit).tolist(), bool(holes > max(8, 0.01 * mask.sum())))
    return found


def choose_cleaning(cases: Sequence[Parts], volumes: bool) -> Cleaning:
    if len(cases) < MIN_CASES:
        return Cleaning()
    return Cleaning(
        smallest_part=min(size for case in cases for size in case.sizes),
        fill_holes=not volumes and sum(case.has_holes for case in cases) <= 0.01 * len(cases),
    )


def clean(labels: np.ndarray, geometry: Geometry, rules: Mapping[int, Cleaning]) -> None:
    """Clean (slices, rows, columns) of class numbers in place.

    A part at least half the size of the smallest one ever labelled always stays, so a second
    kidney or lesion is safe. So do the pieces of an organ that the end of the scan cuts apart.
    """
    coarse, stride, unit = _coarse(labels, geometry)
    for number, box, parts, counts in _classes(coarse):
        rule = rules.get(number, Cleaning())
        largest = int(counts.argmax())
        ends = [end for end, at in ((0, box[0].start == 0), (-1, box[0].stop == len(coarse))) if at]
        cut = {
            int(part) - 1
            for end in ends
            if geometry.is_volume and (parts[end] == largest + 1).any()
            for part in np.unique(parts[end])
        }
        lone_limit = LONE_SHARE if geometry.is_volume else 0
        for part, part_box in enumerate(ndimage.find_objects(parts)):
            limit = (lone_limit if part == largest else STRAY_SHARE) * rule.smallest_part
            if counts[part] * unit < limit and part not in cut:
                corner = [a.start + b.start for a, b in zip(box, part_box, strict=True)]
                _dissolve(labels, number, parts[part_box] == part + 1, corner, stride)
        if rule.fill_holes:
            labels[_holes(labels == number) & (labels == 0)] = number


def _coarse(labels: np.ndarray, geometry: Geometry) -> tuple[np.ndarray, int, float]:
    """A strided copy, its stride, and the size of one of its voxels."""
    stride = max(1, round(max(labels.shape[1:]) / COARSE_SIDE))
    voxel = geometry.voxel_ml or 1 / labels.size
    return np.ascontiguousarray(labels[:, ::stride, ::stride]), stride, voxel * stride**2


def _classes(labels: np.ndarray) -> Iterator[tuple[int, Box, np.ndarray, np.ndarray]]:
    """Each class's number, bounding box, numbered parts inside that box, and their voxel counts."""
    for number, box in enumerate(ndimage.find_objects(labels), start=1):
        if box is not None:
            mask = labels[box] == number
            parts, _ = ndimage.label(mask, _TOUCHING)
            yield number, box, parts, np.bincount(parts[mask])[1:]


def _holes(mask: np.ndarray) -> np.ndarray:
    """The enclosed background of a picture's mask, (1, rows, columns)."""
    regions, _ = ndimage.label(np.pad(~mask[0], 1, constant_values=True))
    return (regions > 1)[None, 1:-1, 1:-1]


def _dissolve(
    labels: np.ndarray, number: int, part: np.ndarray, corner: list[int], stride: int
) -> None:
    """Give a part, found on the coarse grid, to the class that surrounds it most."""
    grown = ndimage.binary_dilation(np.pad(part, 1), _TOUCHING)
    fine = grown.repeat(stride, axis=1).repeat(stride, axis=2)
    start = (np.array(corner) - 1) * (1, stride, stride)
    first, stop = np.maximum(start, 0), np.minimum(start + fine.shape, labels.shape)
    region = fine[tuple(map(slice, first - start, stop - start))]
    view = labels[tuple(map(slice, first, stop))]
    around = view[region & (view != number)]
    view[region & (view == number)] = np.bincount(around, minlength=1).argmax()
