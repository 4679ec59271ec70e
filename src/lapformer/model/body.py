"""Finding the body in a scan, so that air and the table cost no time and sway no attention."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np

CELL_MM = 6.0
TISSUE_LEVEL = 0.04  # of the window


def sampled_slices(depth: int) -> np.ndarray:
    return np.unique(np.linspace(0, depth - 1, 24).round().astype(int))


def tissue_levels(planes: Iterable[np.ndarray], spacing_mm: Sequence[float]) -> np.ndarray:
    """A coarse map: for each cell, the highest value that a thick region has there in any plane."""
    thick = []
    for plane in planes:
        shape = np.array(plane.shape)
        cells = np.clip(np.round(shape * spacing_mm / CELL_MM), 1, shape).astype(int)
        coarse = cv2.resize(plane, cells[::-1].tolist(), interpolation=cv2.INTER_AREA)
        # The table, sheets and cables are thinner than five cells.
        thick.append(cv2.morphologyEx(coarse, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8)))
    return np.max(thick, axis=0)


def body_box(tissue: np.ndarray, shape: tuple[int, ...]) -> tuple[slice, slice]:
    """The rows and columns of a slice of `shape` that hold the true cells of a coarse map."""
    found = np.argwhere(tissue)
    if not found.size:
        return slice(0, shape[0]), slice(0, shape[1])
    start = np.maximum(0, (found.min(axis=0) - 1) * shape // tissue.shape).tolist()
    stop = np.minimum(shape, (found.max(axis=0) + 2) * shape // tissue.shape).tolist()
    return slice(start[0], stop[0]), slice(start[1], stop[1])
