"""The way back: from the network's scores to labels on the image's own grid, slice by slice."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

Blend = list[tuple[float, np.ndarray]]


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(axis=0))
    weights /= weights.sum(axis=0)
    return weights


@dataclass(frozen=True)
class SliceScores:
    """Logits (classes, h, w) that cover `box` of a slice of `shape`; the rest is background."""

    logits: np.ndarray
    box: tuple[slice, slice]
    shape: tuple[int, int]

    @classmethod
    def averaged(cls, members: Sequence[Self]) -> Self:
        """The mean of several models' probabilities, each from its own working grid."""
        if len(members) == 1:
            return members[0]
        shape = members[0].shape
        mean = np.mean([member.probabilities() for member in members], axis=0)
        return cls(np.log(mean + 1e-12), (slice(0, shape[0]), slice(0, shape[1])), shape)

    def draw_labels(self, labels: np.ndarray) -> None:
        """Write the argmax of the resampled scores into `labels`, a zeroed array of `shape`."""
        # Only a class that wins somewhere on the working grid is worth resampling.
        winners = np.flatnonzero((self.logits == self.logits.max(axis=0)).any(axis=(1, 2)))
        inside = labels[self.box]
        if winners[0]:
            inside[:] = winners[0]
        if len(winners) == 1:
            return
        best = self._resampled(self.logits[winners[0]])
        for winner in winners[1:].tolist():
            scores = self._resampled(self.logits[winner])
            np.copyto(inside, winner, where=scores > best)
            np.maximum(best, scores, out=best)

    def probabilities(self) -> np.ndarray:
        """(classes, *shape) float32."""
        result = np.zeros((len(self.logits), *self.shape), np.float32)
        result[0] = 1
        result[:, *self.box] = softmax(np.stack([self._resampled(plane) for plane in self.logits]))
        return result

    def uncertainty(self) -> np.ndarray:
        """One minus the winning probability, of `shape`."""
        return self.placed(1 - softmax(self.logits).max(axis=0))

    def placed(self, plane: np.ndarray) -> np.ndarray:
        """Any map of the working grid, on the slice's own; zero outside the box."""
        result = np.zeros(self.shape, np.float32)
        result[self.box] = self._resampled(plane)
        return result

    def expected_overlap(self) -> np.ndarray:
        """(3, classes): probability inside each class's mask, all its probability, its area."""
        probabilities = softmax(self.logits[:, ::2, ::2])
        won = probabilities == probabilities.max(axis=0)
        return np.stack([x.sum(axis=(1, 2)) for x in (probabilities * won, probabilities, won)])

    def _resampled(self, plane: np.ndarray) -> np.ndarray:
        rows, columns = (side.stop - side.start for side in self.box)
        return cv2.resize(plane, (columns, rows), interpolation=cv2.INTER_LINEAR)


def along_slices(
    working: Iterable[np.ndarray], depth: int, group: int, smoothing: float
) -> Iterator[Blend]:
    """For each of the image's `depth` slices, the working slices' scores and their weights.

    Scores are interpolated between working slices, each of which stands for `group` slices, and
    mixed with `smoothing` of each neighbour. At most four are held at a time.
    """
    stream = enumerate(working)
    last = (depth - 1) // group
    held: dict[int, np.ndarray] = {}
    for index in range(depth):
        below, above_share = divmod((index - (group - 1) / 2) / group, 1)
        taps = np.convolve(
            [1 - above_share, above_share], [smoothing, 1 - 2 * smoothing, smoothing]
        )
        weights: dict[int, float] = {}
        for offset in np.flatnonzero(taps).tolist():
            source = min(max(int(below) - 1 + offset, 0), last)
            weights[source] = weights.get(source, 0) + float(taps[offset])
        while max(weights) not in held:
            position, scores = next(stream)
            held[position] = scores
            held.pop(position - 4, None)
        yield [(weight, held[source]) for source, weight in weights.items()]


def blended(blend: Blend) -> np.ndarray:
    (weight, scores), *others = blend
    if not others:
        return scores
    total = weight * scores
    for weight, scores in others:
        total += weight * scores
    return total
