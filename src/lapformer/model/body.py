"""Finding the body in a scan, so that air and the table cost no time and sway no attention."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np

CELL_MM = 6.0
TISSUE_LEVEL = 0.04


def body_box(planes: Iterable[np.ndarray], spacing_mm: Sequence[float]) -> tuple[slice, slice]:
    """The rows and columns that hold tissue in any of the planes, which are windowed to 0..1."""
    thick = []
    for plane in planes:
        shape = np.array(plane.shape)
        cells = np.clip(np.round(shape * spacing_mm / CELL_MM), 1, shape).astype(int)
        coarse = cv2.resize(plane, cells[::-1].tolist(), interpolation=cv2.INTER_AREA)
        tissue = (coarse > TISSUE_LEVEL).astype(np.uint8)
        # The table, sheets and cables are thinner than five cells.
        thick.append(cv2.morphologyEx(tissue, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8)))
    found = np.argwhere(np.any(thick, axis=0))
    if not found.size:
        return slice(0, int(shape[0])), slice(0, int(shape[1]))
    start = np.maximum(0, (found.min(axis=0) - 1) * shape // cells).tolist()
    stop = np.minimum(shape, (found.max(axis=0) + 2) * shape // cells).tolist()
    return slice(start[0], stop[0]), slice(start[1], stop[1])
