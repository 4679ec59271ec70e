"""Scores that follow from counting voxels."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from lapformer.io.image import memory_order


class Confusion(NamedTuple):
    """Voxel counts of one class. A score whose denominator is zero is None."""

    true_positive: int
    false_positive: int
    false_negative: int
    true_negative: int

    @property
    def predicted(self) -> int:
        return self.true_positive + self.false_positive

    @property
    def truth(self) -> int:
        return self.true_positive + self.false_negative

    def scores(self) -> dict[str, float | None]:
        hit, extra, missed, rest = self
        ratios = {
            "dice": (2 * hit, 2 * hit + extra + missed),
            "jaccard": (hit, hit + extra + missed),
            "sensitivity": (hit, hit + missed),
            "specificity": (rest, rest + extra),
            "accuracy": (hit + rest, sum(self)),
        }
        return {name: part / whole if whole else None for name, (part, whole) in ratios.items()}


def confusions(
    predicted: np.ndarray, truth: np.ndarray, ids: Iterable[int], total: int | None = None
) -> dict[int, Confusion]:
    """Count each class in two id arrays of one shape, which may be crops of `total` voxels."""
    total = truth.size if total is None else total
    # Masks mostly agree, so one pass finds the few voxels that all the errors are counted in.
    differ = predicted != truth
    said, meant = predicted[differ], truth[differ]
    counts = {}
    for class_id in ids:
        present, extra, missed = (
            int(np.count_nonzero(array == class_id)) for array in (truth, said, meant)
        )
        counts[class_id] = Confusion(present - missed, extra, missed, total - present - extra)
    return counts


def foreground_box(*arrays: np.ndarray) -> tuple[slice, ...]:
    """The smallest box around all that is not zero in arrays of one shape; empty if nothing is."""
    box = []
    for axis in range(arrays[0].ndim):
        others = tuple(other for other in range(arrays[0].ndim) if other != axis)
        filled = np.flatnonzero(np.any([a.max(axis=others, initial=0) for a in arrays], axis=0))
        box.append(slice(int(filled[0]), int(filled[-1]) + 1) if filled.size else slice(0, 0))
        arrays = tuple(array[(slice(None),) * axis + (box[-1],)] for array in arrays)
    return tuple(box)


def joint_counts(predicted: np.ndarray, truth: np.ndarray) -> Counter[tuple[int, int]]:
    """How many voxels hold each (predicted id, true id), apart from (0, 0)."""
    axes = memory_order(truth)
    box = foreground_box(predicted, truth)
    said, meant = (array[box].transpose(axes).ravel() for array in (predicted, truth))
    counts: Counter[tuple[int, int]] = Counter()
    if said.size:
        # Masks are long runs of one value, and there are far fewer runs to sort than voxels.
        starts = np.flatnonzero(np.r_[True, (said[1:] != said[:-1]) | (meant[1:] != meant[:-1])])
        pairs = said[starts].astype(np.uint64) << 32 | meant[starts].astype(np.uint64)
        codes, runs = np.unique(pairs, return_inverse=True)
        sizes = np.bincount(runs, np.diff(starts, append=said.size))
        counts.update(
            {divmod(int(c), 2**32): int(n) for c, n in zip(codes, sizes, strict=True) if c}
        )
    return counts
