"""One model over one image, as a stream of scores: memory does not grow with the slices."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from functools import lru_cache

import numpy as np

from lapformer.model.logits import along_slices
from lapformer.model.preprocess import WHOLE, Region, Slices, neighbours_of, padded_size
from lapformer.model.runtimes.choice import Runtimes
from lapformer.model.runtimes.interface import Outputs, Runtime
from lapformer.model.spec import Flip, ModelSpec
from lapformer.model.tiles import cover
from lapformer.parallel import ordered_map

FLIP_AXES: dict[Flip, tuple[int, ...]] = {"top-bottom": (2,), "left-right": (3,), "both": (2, 3)}
KEPT_PIXELS = 1 << 24  # of working slices, which are each other's neighbours


class NetworkInputs:
    """Working slices with their neighbours as channels, padded with air to the network's stride.

    With `size`, it gives regions of that size in place of whole slices.
    """

    def __init__(self, slices: Slices, size: tuple[int, int] | None = None) -> None:
        self.slices, size = slices, size or slices.size
        self.size = padded_size(size)
        self.content = tuple(
            slice((padded - side) // 2, (padded - side) // 2 + side)
            for padded, side in zip(self.size, size, strict=True)
        )
        kept = np.clip(
            KEPT_PIXELS // np.prod(slices.size), len(slices.preprocessing.neighbours), 64
        )
        self._whole: Callable[[int], np.ndarray] = lru_cache(int(kept))(slices.plane)

    def batch(self, indices: Sequence[int], region: Region = WHOLE) -> np.ndarray:
        """(B, neighbours × channels, *size) float32 in 0..1."""
        slices, offsets = self.slices, self.slices.preprocessing.neighbours
        batch = np.zeros((len(indices), len(offsets), len(slices.stack), *self.size), np.float32)
        for planes, index in zip(batch, indices, strict=True):
            sources = neighbours_of(index, offsets, slices.step, slices.count)
            for plane, source in zip(planes, sources.tolist(), strict=True):
                plane[:, *self.content] = self._plane(source, region)
        return batch.reshape(len(indices), -1, *self.size)

    def _plane(self, index: int, region: Region) -> np.ndarray:
        if self.slices.count == 1 and not self.slices.is_resampled:
            return self.slices.plane(index, region)  # a large picture is never held as floats
        return self._whole(index)[:, *region]


def stream_scores(
    slices: Slices,
    spec: ModelSpec,
    runtimes: Runtimes,
    pool: Executor,
    workers: int,
    features: list[np.ndarray] | None = None,
) -> Iterator[np.ndarray]:
    """The logits behind each of the image's own slices, in order.

    Each working slice's feature vector is appended to `features`, if the model gives one.
    """

    def working() -> Iterator[np.ndarray]:
        def in_pool(work: Callable, jobs: list) -> Iterator[Outputs]:
            return ordered_map(pool, work, jobs, ahead=2 * workers)

        for outputs in _batches(slices, range(slices.count), spec.flips, runtimes, in_pool):
            if features is not None and outputs.features is not None:
                features.extend(outputs.features)
            yield from outputs.logits

    return along_slices(working(), slices.stack.shape[1], slices.group)


def run_slices(
    slices: Slices, spec: ModelSpec, runtimes: Runtimes, indices: Sequence[int]
) -> Outputs:
    """Logits (n, classes, *slices.size) and features of some working slices, with no flips."""
    logits, features = zip(*_batches(slices, indices, (), runtimes, map), strict=True)
    return Outputs(
        np.concatenate(logits), None if features[0] is None else np.concatenate(features)
    )


def _batches(
    slices: Slices,
    indices: Sequence[int],
    flips: Sequence[Flip],
    runtimes: Runtimes,
    mapper: Callable[[Callable, list], Iterator[Outputs]],
) -> Iterator[Outputs]:
    """The outputs for whole working slices, a few at a time."""
    tiles = cover(slices.size)
    inputs = NetworkInputs(slices, tiles[0].size)
    pixels = inputs.size[0] * inputs.size[1]
    runtime = runtimes.suited_to(pixels * len(tiles) * slices.count)

    def run(job: tuple[Sequence[int], Region]) -> Outputs:
        logits, features = _averaged_over_flips(runtime, inputs.batch(*job), flips)
        rows, columns = inputs.content
        return Outputs(logits[..., rows, columns], features)

    size = max(1, runtime.batch_pixels // pixels)
    batches = [indices[start : start + size] for start in range(0, len(indices), size)]
    results = mapper(run, [(batch, tile.region) for batch in batches for tile in tiles])
    if len(tiles) == 1:
        yield from results
        return
    classes = runtimes.model.spec.architecture.classes
    for batch in batches:
        blended, seen = np.zeros((len(batch), classes, *slices.size), np.float32), []
        for tile, outputs in zip(tiles, results, strict=False):
            tile.add(outputs.logits, blended)
            if outputs.features is not None:
                seen.append(outputs.features)
        yield Outputs(blended, np.mean(seen, axis=0) if seen else None)


def _averaged_over_flips(runtime: Runtime, batch: np.ndarray, flips: Sequence[Flip]) -> Outputs:
    logits, features = runtime.run(batch)
    for flip in flips:
        axes = FLIP_AXES[flip]
        logits = logits + np.flip(runtime.run(np.flip(batch, axes).copy()).logits, axes)
    return Outputs(logits / (1 + len(flips)) if flips else logits, features)
