"""The way back: from the network's scores to labels on the image's own grid, slice by slice."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np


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


def along_slices(working: Iterable[np.ndarray], depth: int, group: int) -> Iterator[np.ndarray]:
    """Scores for each of `depth` slices, from working slices that each stand for a `group`."""
    stream = iter(working)
    below = above = next(stream)
    position = 0  # of `above`
    for index in range(depth):
        wanted = (index - (group - 1) / 2) / group
        if wanted > position:
            below, above, position = above, next(stream, above), position + 1
        share = min(position - wanted, 1)
        yield above + share * (below - above) if share else above
