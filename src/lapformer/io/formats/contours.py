"""Polygons to pixels and back. Points are (x, y), with pixel centres at whole numbers."""

from collections.abc import Sequence

import numpy as np

# Where the three thirds of a pixel are drawn. Outlines run just inside its edges, so a reader
# that fills at pixel centres and one that rounds the corners both get the same pixels back.
_THIRDS = np.array([-0.49, -0.47, 0.49])


def fill(
    polygons: Sequence[np.ndarray], shape: Sequence[int]
) -> tuple[np.ndarray, tuple[slice, slice]]:
    """The pixels whose centres lie inside an odd number of the polygons.

    Returns:
        A boolean array (x, y), and the window of `shape` that it covers.
    """
    start = np.concatenate(polygons)
    end = np.concatenate([np.roll(polygon, -1, axis=0) for polygon in polygons])
    low = np.clip(np.ceil(start.min(axis=0)), 0, shape).astype(int)
    high = np.clip(np.ceil(start.max(axis=0)), 0, shape).astype(int)

    # An edge crosses the rows from its lower end up to, but without, its upper end.
    ends = np.clip(np.ceil([start[:, 1], end[:, 1]]), low[1], high[1]).astype(int)
    first_row, counts = ends.min(axis=0), np.abs(ends[1] - ends[0])
    edge = np.repeat(np.arange(len(start)), counts)
    y = first_row[edge] + np.arange(len(edge)) - (np.cumsum(counts) - counts)[edge]
    (x0, y0), (x1, y1) = start[edge].T, end[edge].T
    x = np.clip(np.ceil(x0 + (y - y0) * (x1 - x0) / (y1 - y0)), low[0], high[0]).astype(int)

    width, height = high - low
    crossings = np.zeros((height, width + 1), bool)
    np.logical_xor.at(crossings, (y - low[1], x - low[0]), True)
    inside = np.logical_xor.accumulate(crossings, axis=1)[:, :width]
    return inside.T, (slice(low[0], high[0]), slice(low[1], high[1]))


def trace(inside: np.ndarray) -> list[np.ndarray]:
    """Polygons that `fill` turns back into this boolean (x, y) array.

    Each hole is joined to the outside by a slit, the standard's keyhole, since readers disagree
    on what a polygon within a polygon means.
    """
    import cv2

    pixels = np.ascontiguousarray(inside.T).view(np.uint8)
    left, top, width, height = cv2.boundingRect(pixels)
    if width == 0:
        return []
    part = np.pad(pixels[top : top + height, left : left + width], 1)
    thirds = part.repeat(3, axis=0).repeat(3, axis=1)
    _, gaps, boxes, _ = cv2.connectedComponentsWithStats(1 - part, connectivity=4)
    for gap, row in enumerate(boxes[:, cv2.CC_STAT_TOP]):
        is_hole = gap not in (0, gaps[0, 0])
        if is_hole:
            column = int(np.argmax(gaps[row] == gap))
            open_row = np.flatnonzero(part[:row, column] == 0)[-1]
            thirds[3 * open_row : 3 * row, 3 * column] = 0
    outlines, _ = cv2.findContours(thirds, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    corner = np.array([left - 1, top - 1])
    split = (np.divmod(outline[:, 0], 3) for outline in outlines)
    return [corner + pixel + _THIRDS[third] for pixel, third in split]
