"""What the plan needs to know of one case, measured during the one read of the data."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from lapformer.io.image import Image, Mask
from lapformer.io.orientation import Plane, Stacking, acquisition_plane, slice_axis
from lapformer.model.body import sampled_slices, tissue_levels
from lapformer.model.preprocess import own_window
from lapformer.model.spec import Window

SHRINKS = np.array([1, 1.4, 2, 2.8, 4, 5.6, 8, 11, 16, 32])
SMALLEST_SIDE = 80  # no plan shrinks a slice further than this
MEASURED_IDS = 40  # in one case
COVERAGE_CELLS = 5


class ClassTraits(NamedTuple):
    """One class in one case.

    Attributes:
        box: Its rows and columns.
        kept: For each of `SHRINKS`, the Dice of its label with itself, shrunk and enlarged again.
    """

    box: tuple[slice, ...]
    kept: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Traits:
    """Everything is seen in the slices of `stacking`.

    Attributes:
        tissue: `tissue_levels` of the first channel, where the scan has a spacing.
        window: That channel's own range.
        coverage: The labelled share of each cell of a coarse grid over the slices.
    """

    stacking: Stacking
    shape: tuple[int, ...]
    is_float: bool
    classes: dict[int, ClassTraits]
    coverage: np.ndarray
    tissue: np.ndarray | None = None
    window: Window = (0.0, 1.0)


def measure_traits(image: Image, mask: Mask, plane: Plane | None = None) -> Traits:
    """Without a `plane`, a scan is seen in its own slices."""
    geometry = image.geometry
    across = None if plane else slice_axis(geometry)
    stacking = Stacking.of(geometry, plane or acquisition_plane(geometry), across)
    ids = stacking.to_stack(mask.array)
    boxes = {i: box for i, box in enumerate(ndimage.find_objects(ids), start=1) if box}
    measured = list(boxes)[:: max(1, math.ceil(len(boxes) / MEASURED_IDS))]
    classes = {
        i: ClassTraits(box[1:], _kept(ids, i, box) if i in measured else None)
        for i, box in boxes.items()
    }
    sampled = sampled_slices(len(ids))
    cells = [_shrunk(ids[index] > 0, (COVERAGE_CELLS,) * 2) for index in sampled]
    found = (
        stacking,
        ids.shape,
        image.array.dtype.kind == "f",
        classes,
        np.mean(cells, axis=0) / 255,
    )
    if stacking.spacing_mm is None:
        return Traits(*found)
    values = stacking.to_stack(image.array[0])
    planes = (np.nan_to_num(values[index].astype(np.float32), nan=-1e9) for index in sampled)
    return Traits(*found, tissue_levels(planes, stacking.spacing_mm[1:]), own_window(values))


def _kept(ids: np.ndarray, class_id: int, box: tuple[slice, ...]) -> np.ndarray:
    shrinks = SHRINKS[math.sqrt(ids[0].size) / SMALLEST_SIDE >= SHRINKS][1:]
    kept = np.ones(len(SHRINKS))
    if not shrinks.size:
        return kept
    candidates = [i for i in range(len(ids))[box[0]] if (ids[i][box[1:]] == class_id).any()]
    chosen = {candidates[len(candidates) * quarter // 4] for quarter in (1, 2, 3)}
    labels = [np.pad(ids[index][box[1:]] == class_id, int(shrinks[-1])) for index in chosen]
    for position, shrink in enumerate(shrinks, start=1):
        overlap = total = 0
        for label in labels:
            rows, columns = (max(1, round(side / shrink)) for side in label.shape)
            again = cv2.resize(_shrunk(label, (rows, columns)), label.shape[::-1]) > 127
            overlap += 2 * int(np.count_nonzero(again & label))
            total += int(np.count_nonzero(again) + np.count_nonzero(label))
        kept[position:] = overlap / total
        if kept[position] < 0.5:
            break
    return kept


def _shrunk(label: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """The covered share of each coarse pixel, as 0..255."""
    white = np.multiply(label, 255, dtype=np.uint8, order="C")
    return cv2.resize(white, size[::-1], interpolation=cv2.INTER_AREA)
