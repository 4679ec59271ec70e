"""The way back: from the network's scores to labels on the image's own grid, slice by slice."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from lapformer.errors import LapformerError

BAND_PIXELS = 1 << 22
NEGLIGIBLE_LOGIT = -6.2  # this far behind the winner, a probability is under 1/500


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(axis=0))
    weights /= weights.sum(axis=0)
    return weights


def expected_dice(overlap: np.ndarray) -> float:
    """The mean over the classes that were found, from sums of `SliceScores.expected_overlap`."""
    foreground = overlap[:, 1:]
    inside, total, area = foreground[:, foreground[2] > 0]
    return float(np.clip(2 * inside / (total + area), 0, 1).mean()) if area.size else 0.0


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

    def bands(self) -> Iterator[tuple[slice, Self]]:
        """Rows of the slice and their scores, so that a huge picture needs no second copy."""
        rows, columns = self.shape
        height = max(1, BAND_PIXELS // columns)
        if rows <= height or self.logits.shape[1:] != self.shape or self._box_size != self.shape:
            yield slice(0, rows), self
            return
        for top in range(0, rows, height):
            logits = self.logits[:, top : top + height]
            box = slice(0, logits.shape[1]), self.box[1]
            yield slice(top, top + height), type(self)(logits, box, logits.shape[1:])

    def draw(self, labels: np.ndarray, doubt: np.ndarray) -> None:
        """Fill two zeroed uint8 arrays of `shape`: the argmax, and 255 × (1 − its probability)."""
        numbers, probabilities, won = self._contenders
        unsure = (255.5 - 255 * probabilities.max(axis=0)).astype(np.uint8)
        doubt[self.box] = self._resampled(unsure)

        # Only a class that wins somewhere on the working grid is worth resampling.
        first, *others = numbers[won.any(axis=(1, 2))].tolist()
        inside = labels[self.box]
        if first:
            inside[:] = first
        if not others:
            return
        best = self._resampled(self.logits[first])
        for number in others:
            scores = self._resampled(self.logits[number])
            np.copyto(inside, number, where=scores > best)
            np.maximum(best, scores, out=best)

    def probabilities(self, quickly: bool = False) -> np.ndarray:
        """(classes, *shape) float32. `quickly` gives 0 to the classes that never reach 1/500."""
        numbers = self._contenders[0] if quickly else np.arange(len(self.logits))
        result = np.zeros((len(self.logits), *self.shape), np.float32)
        result[0] = 1
        result[0][self.box] = 0
        resampled = np.stack([self._resampled(self.logits[number]) for number in numbers])
        result[numbers, *self.box] = softmax(resampled)
        return result

    def placed(self, plane: np.ndarray) -> np.ndarray:
        """Any map of the working grid, on the slice's own; zero outside the box."""
        result = np.zeros(self.shape, np.float32)
        result[self.box] = self._resampled(plane)
        return result

    def expected_overlap(self) -> np.ndarray:
        """(3, classes): probability inside each class's mask, all its probability, and its area.

        The sums are in the slice's own pixels.
        """
        numbers, probabilities, won = self._contenders
        sums = np.zeros((3, len(self.logits)))
        sums[0, numbers] = np.einsum("chw,chw->c", probabilities, won)
        sums[1, numbers] = probabilities.sum(axis=(1, 2))
        sums[2, numbers] = [np.count_nonzero(plane) for plane in won]
        return sums * np.prod(self._box_size) / won[0].size

    @property
    def _box_size(self) -> tuple[int, ...]:
        return tuple(side.stop - side.start for side in self.box)

    @cached_property
    def _contenders(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The few classes that matter in this slice, their probabilities, and where each wins."""
        behind = self.logits - self.logits.max(axis=0)
        numbers = np.flatnonzero(behind.max(axis=(1, 2)) > NEGLIGIBLE_LOGIT)
        if not numbers.size:
            raise LapformerError("the network gives NaN, so the model's weights are damaged")
        behind = behind[numbers]
        won = behind == 0
        probabilities = np.exp(behind, out=behind)
        probabilities /= probabilities.sum(axis=0)
        return numbers, probabilities, won

    def _resampled(self, plane: np.ndarray) -> np.ndarray:
        return cv2.resize(plane, self._box_size[::-1], interpolation=cv2.INTER_LINEAR)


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
