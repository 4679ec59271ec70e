"""Covering a large slice with tiles that overlap, and blending their scores."""

import math
from typing import NamedTuple

import numpy as np

from lapformer.model.preprocess import STRIDE, Region

MAX_SIDE = 640  # of a tile, in working pixels
UNCUT_RATIO = 1.4  # a slice this little larger stays whole: the overlaps would cost a quarter more
OVERLAP = 64


class Tile(NamedTuple):
    """A region of a working slice. Over all tiles, each pixel's weights sum to 1."""

    region: Region
    row_weights: np.ndarray
    column_weights: np.ndarray

    @property
    def size(self) -> tuple[int, int]:
        return len(self.row_weights), len(self.column_weights)

    def add(self, logits: np.ndarray, total: np.ndarray) -> None:
        """Blend its (..., *size) scores into those of the whole slice."""
        rows, columns = self.region
        total[..., rows, columns] += logits * np.outer(self.row_weights, self.column_weights)


def cover(size: tuple[int, int]) -> list[Tile]:
    """As few equal tiles as will do: one, for most slices."""
    return [
        Tile((rows, columns), row_weights, column_weights)
        for rows, row_weights in _spans(size[0])
        for columns, column_weights in _spans(size[1])
    ]


def _spans(length: int) -> list[tuple[slice, np.ndarray]]:
    if length <= UNCUT_RATIO * MAX_SIDE:
        return [(slice(0, length), np.ones(length, np.float32))]
    count = math.ceil((length - OVERLAP) / (MAX_SIDE - OVERLAP))
    side = STRIDE * math.ceil(((length - OVERLAP) / count + OVERLAP) / STRIDE)
    starts = np.linspace(0, length - side, count).round().astype(int).tolist()
    # A tile counts less towards its edges, where the network has seen less around a pixel.
    rising = np.arange(1, side + 1, dtype=np.float32)
    weights = np.minimum(rising, rising[::-1]).clip(max=OVERLAP) ** 2
    total = np.zeros(length, np.float32)
    for start in starts:
        total[start : start + side] += weights
    spans = [slice(start, start + side) for start in starts]
    return [(span, weights / total[span]) for span in spans]
