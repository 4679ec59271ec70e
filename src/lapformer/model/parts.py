"""The connected parts of every class at once, at full resolution.

Voxels are joined as runs along a row, of which a CT's organs have a few hundred thousand. Labelling
each class's voxels instead takes seconds, since one stray speck makes its box the whole scan.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Runs:
    """The runs of a (slices, rows, columns) array's foreground, and the part that each is in.

    Attributes:
        starts, stops: Indices into the flattened array, the stop being past the run's end.
        part: For each run, its part's position in `numbers` and `sizes`.
        numbers, sizes: For each part, its class number and its voxels. Parts touch by any corner.
    """

    starts: np.ndarray
    stops: np.ndarray
    part: np.ndarray
    numbers: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray) -> Self:
        starts, stops, numbers = _runs(labels)
        first, second = _neighbours(starts, stops, labels.shape)
        alike = numbers[first] == numbers[second]
        roots = _roots(len(starts), first[alike], second[alike])
        leading, part = np.unique(roots, return_inverse=True)
        sizes = np.bincount(part, stops - starts, len(leading)).astype(np.int64)
        return cls(starts, stops, part, numbers[leading], sizes)

    def voxels(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The flat indices of the parts that `chosen` marks, and the part that each belongs to."""
        taken = chosen[self.part]
        indices, run = _ranges(self.starts[taken], self.stops[taken])
        return indices, self.part[taken][run]

    def mean_and_least(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each part, the mean and the minimum of a uint8 array of the labels' shape."""
        totals, least = np.zeros(len(self.sizes)), np.full(len(self.sizes), 255, np.uint8)
        plane_size = values[0].size
        bounds = np.searchsorted(self.starts, np.arange(len(values) + 1) * plane_size)
        for index in np.flatnonzero(np.diff(bounds)).tolist():
            runs = slice(bounds[index], bounds[index + 1])
            edges = np.stack([self.starts[runs], self.stops[runs]], axis=1).ravel()
            edges -= index * plane_size
            span = np.append(values[index].ravel()[edges[0] : edges[-1]], np.uint8(0))
            edges -= edges[0]
            # Every second stretch lies between two runs.
            np.add.at(totals, self.part[runs], np.add.reduceat(span, edges, dtype=np.uint32)[::2])
            np.minimum.at(least, self.part[runs], np.minimum.reduceat(span, edges)[::2])
        return totals / self.sizes, least

    def largest(self) -> np.ndarray:
        """For each part, the largest part of its class."""
        of_class = np.zeros(int(self.numbers.max(initial=0)) + 1, np.intp)
        for number in np.unique(self.numbers):
            of_class[number] = np.argmax(np.where(self.numbers == number, self.sizes, 0))
        return of_class[self.numbers]


def _runs(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each foreground run's start, stop and class number."""
    found = []
    for index, plane in enumerate(labels):
        begins = np.ones(plane.shape, bool)
        np.not_equal(plane[:, 1:], plane[:, :-1], out=begins[:, 1:])
        starts = np.flatnonzero(begins)
        stops = np.append(starts[1:], plane.size)
        numbers = plane.ravel()[starts]
        kept, offset = numbers != 0, index * plane.size
        found.append((starts[kept] + offset, stops[kept] + offset, numbers[kept]))
    starts, stops, numbers = map(np.concatenate, zip(*found, strict=True))
    return starts, stops, numbers


def _neighbours(
    starts: np.ndarray, stops: np.ndarray, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of runs that touch, whatever their classes."""
    depth, rows, columns = shape
    # With a spare column after each row and a spare row after each slice, no step wraps around.
    row = starts // columns
    padding = row + (row // rows) * (columns + 1)
    starts, stops = starts + padding, stops + padding
    row_steps = [1] if depth == 1 else [1, rows, rows + 1, rows + 2]
    firsts, seconds = [], []
    for row_step in row_steps:
        step = row_step * (columns + 1)
        second, first = _ranges(
            np.searchsorted(stops, starts + step), np.searchsorted(starts, stops + step, "right")
        )
        firsts.append(first)
        seconds.append(second)
    return np.concatenate(firsts), np.concatenate(seconds)


def _roots(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The lowest node that each is linked to. SciPy's routine takes longer to import than this."""
    roots = np.arange(count)
    while len(first):
        np.minimum.at(roots, np.maximum(first, second), np.minimum(first, second))
        while not np.array_equal(higher := roots[roots], roots):
            roots = higher
        first, second = roots[first], roots[second]
        apart = first != second
        first, second = first[apart], second[apart]
    return roots


def _ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All the numbers of these ranges in a row, and the range that each is from."""
    lengths = stops - starts
    owner = np.repeat(np.arange(len(starts)), lengths)
    return np.arange(len(owner)) + (stops - np.cumsum(lengths))[owner], owner
