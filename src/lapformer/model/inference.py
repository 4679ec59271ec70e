"""One model over one image, as a stream of scores: memory does not grow with the slices."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from functools import lru_cache
from itertools import chain

import numpy as np

from lapformer.model.logits import along_slices
from lapformer.model.preprocess import Slices, neighbours_of, padded_size
from lapformer.model.runtimes.choice import Runtimes
from lapformer.model.spec import ModelSpec
from lapformer.parallel import ordered_map

_FLIPS = ((2,), (3,), (2, 3))


class NetworkInputs:
    """Working slices with their neighbours as channels, padded with air to the network's stride."""

    def __init__(self, slices: Slices) -> None:
        self.slices = slices
        self.size = padded_size(slices.size)
        self.content = tuple(
            slice((padded - side) // 2, (padded - side) // 2 + side)
            for padded, side in zip(self.size, slices.size, strict=True)
        )
        self._plane: Callable[[int], np.ndarray] = lru_cache(maxsize=64)(slices.plane)

    def batch(self, indices: range) -> np.ndarray:
        """(B, neighbours × channels, *size) float32 in 0..1."""
        slices, offsets = self.slices, self.slices.preprocessing.neighbours
        batch = np.zeros((len(indices), len(offsets), len(slices.stack), *self.size), np.float32)
        for planes, index in zip(batch, indices, strict=True):
            sources = neighbours_of(index, offsets, slices.step, slices.count)
            for plane, source in zip(planes, sources.tolist(), strict=True):
                plane[:, *self.content] = self._plane(source)
        return batch.reshape(len(indices), -1, *self.size)


def stream_scores(
    slices: Slices, spec: ModelSpec, runtimes: Runtimes, pool: Executor, workers: int
) -> Iterator[np.ndarray]:
    """The logits behind each of the image's own slices, in order."""
    inputs = NetworkInputs(slices)
    pixels = inputs.size[0] * inputs.size[1]
    runtime = runtimes.suited_to(pixels * slices.count)

    def run(indices: range) -> np.ndarray:
        batch = inputs.batch(indices)
        logits = runtime(batch)
        if spec.mirror:
            flipped = (np.flip(runtime(np.flip(batch, axes).copy()), axes) for axes in _FLIPS)
            logits = sum(flipped, logits) / 4
        rows, columns = inputs.content
        return logits[..., rows, columns]

    size = max(1, runtime.batch_pixels // pixels)
    batches = (range(slices.count)[start : start + size] for start in range(0, slices.count, size))
    working = chain.from_iterable(ordered_map(pool, run, batches, ahead=2 * workers))
    return along_slices(working, slices.stack.shape[1], slices.group)
