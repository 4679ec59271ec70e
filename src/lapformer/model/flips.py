"""Naming the cause of a doubtful mask: voxels that are mirrored against their header."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from lapformer.io.image import Image
from lapformer.model.logits import SliceScores, expected_dice
from lapformer.model.preprocess import Slices
from lapformer.parallel import cores

TRIED_SLICES, CONFIRMING_SLICES = 4, 16
SLIGHT_GAIN, CLEAR_GAIN = 0.01, 0.08  # in plausibility, which is on the scale of confidence
PROPORTIONS_WEIGHT = 0.25
_DIRECTIONS = ("left to right", "front to back", "head to foot")

Network = Callable[[Slices, list[int]], np.ndarray]
"""Gives the logits (n, classes, rows, columns) of these working slices."""


def mirrored(
    image: Image, slices: Slices, found: np.ndarray, usual_sizes: np.ndarray, network: Network
) -> Iterator[str]:
    """A warning, if the scan's mask is clearly more plausible with its rows or columns reversed.

    Args:
        found: The working slices in which the mask has anything.
        usual_sizes: Of each foreground class in training, in any unit; all 0 if not known.
    """
    if image.geometry.affine is None:
        return
    among = found if found.size else np.arange(slices.count)

    def plausibility(axes: tuple[int, ...], count: int) -> float:
        flipped = replace(image, array=np.flip(image.array, tuple(axis + 1 for axis in axes)))
        view = Slices(flipped, slices.preprocessing) if axes else slices
        overlaps = overlaps_of(network(view, evenly(among, count)), view)
        # Slice by slice, the scraps of wrong organs that a mirrored scan is full of count most.
        by_slice = expected_dice(np.hstack([overlaps[0][:, :1], *(o[:, 1:] for o in overlaps)]))
        total = np.sum(overlaps, axis=0)
        if axes and not total[2, 1:].any():
            return -np.inf  # an empty mask has no wrong proportions, but is no better for that
        # The network may be quite sure that a mirrored liver is a spleen, but not of that size.
        misplaced = _misplaced_share(total[2, 1:], usual_sizes)
        return (by_slice + expected_dice(total)) / 2 - PROPORTIONS_WEIGHT * misplaced

    def plausibilities(flips: list[tuple[int, ...]], count: int) -> list[float]:
        """Of the scan as it is, then of each flip."""
        with ThreadPoolExecutor(cores()) as pool:
            return list(pool.map(lambda axes: plausibility(axes, count), [(), *flips]))

    _, rows, columns = slices.stacking.axes
    flips = [(rows,), (columns,), (rows, columns)]
    before, *tried = plausibilities(flips, TRIED_SLICES)
    flips = [axes for axes, after in zip(flips, tried, strict=True) if after > before + SLIGHT_GAIN]
    if not flips:
        return
    before, *confirmed = plausibilities(flips, CONFIRMING_SLICES)
    after, best = max(zip(confirmed, flips, strict=True))
    if after >= before + CLEAR_GAIN:
        nearest = sorted({int(np.abs(image.geometry.affine[:3, axis]).argmax()) for axis in best})
        yield (
            f"its orientation looks wrong: mirrored {' and '.join(_DIRECTIONS[a] for a in nearest)}"
            f", its mask is more plausible ({after:.2f} against {before:.2f}); check its header"
        )


def _misplaced_share(sizes: np.ndarray, usual: np.ndarray) -> float:
    """The share of the foreground that must change class for the usual proportions, 0..1."""
    if not (sizes.any() and usual.any()):
        return 0.0
    return float(np.abs(sizes / sizes.sum() - usual / usual.sum()).sum() / 2)


def overlaps_of(logits: np.ndarray, slices: Slices) -> list[np.ndarray]:
    """The expected overlap of each of some working slices."""
    shape = slices.stack.shape[2:]
    return [SliceScores(plane, slices.box, shape).expected_overlap() for plane in logits]


def evenly(items: np.ndarray, count: int) -> list[int]:
    """At most `count` of the items, each from the middle of an equal share of them."""
    positions = (np.arange(count) + 0.5) * len(items) / count
    return items[np.unique(positions.astype(int))].tolist()
