"""Which slices a step trains on, and how each is distorted: a function of the seed and the step."""

from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lapformer.model.preprocess import neighbours_of
from lapformer.training.augmentation import NOISE_OFFSETS, draw_fast, draw_paper, pack
from lapformer.training.cache import Cache
from lapformer.training.plan import Plan
from lapformer.training.settings import Settings


class Batch(NamedTuple):
    rows: np.ndarray  # (B, 1 + neighbours): the labelled slice, then the inputs, as cache rows
    draws: np.ndarray  # (B, numbers), for `Augmenter`


class Sampler:
    """It keeps no state, so resuming needs only the step, and ranks need not talk."""

    def __init__(self, cache: Cache, plan: Plan, settings: Settings) -> None:
        self.cache, self.plan, self.settings = cache, plan, settings
        self.patch, self.canvas = np.array(plan.patch[::-1]), np.array(cache.canvas[::-1])
        holders = defaultdict(list)
        for position, entry in enumerate(cache.entries):
            for number in entry.points:
                holders[number].append(position)
        self.holders = [(number, holders[number]) for number in sorted(holders)]

    def batch(self, step: int, members: range) -> Batch:
        """The given members of a step's whole batch."""
        first = step * self.plan.batch_size
        rows, draws = zip(*(self._sample(first + member) for member in members), strict=True)
        return Batch(np.array(rows), np.array(draws))

    def _sample(self, serial: int) -> tuple[list[int], np.ndarray]:
        rng = np.random.default_rng([self.settings.seed, serial])
        position, index, focus = self._place(rng, serial)
        entry, trained = self.cache.entries[position], self.plan.spec.preprocessing
        size, channels = np.array(entry.size[::-1]), len(trained.windows)
        strength, step = self.plan.augmentation, entry.step
        if self.settings.recipe == "paper":
            distortion, shift = draw_paper(rng, channels)
            centre = size / 2 + shift * self.patch
        else:
            distortion = draw_fast(rng, channels, strength, self.plan.mirror)
            slack = np.maximum(size - self.patch, 0) / 2
            aim = rng.uniform(-slack, slack) if focus is None else focus - size / 2
            jitter = self.patch * rng.uniform(-1, 1, (2, 2))
            centre = size / 2 + np.clip(aim + 0.25 * jitter[0], -slack, slack)
            centre += 0.08 * strength * jitter[1]
            step *= np.exp(0.4 * strength * rng.uniform(-1, 1))  # as thinner or thicker slices
        inputs = neighbours_of(index, trained.neighbours, step, entry.count)
        if rng.random() < 0.05 * strength:  # as at the end of a scan
            inputs = (np.minimum if rng.random() < 0.5 else np.maximum)(inputs, index)
        rows = self.cache.starts[position] + np.array([index, *inputs])
        noise_at = int(rng.integers(NOISE_OFFSETS))
        return rows.tolist(), pack(distortion, centre, self.patch, self.canvas, noise_at)

    def _place(self, rng: np.random.Generator, serial: int) -> tuple[int, int, np.ndarray | None]:
        """A case, one of its slices, and perhaps the (x, y) of a labelled voxel in it."""
        if self.holders and rng.random() < self.settings.foreground_share:
            number, positions = self.holders[rng.integers(len(self.holders))]
            position = positions[rng.integers(len(positions))]
            points = self.cache.entries[position].points[number]
            index, row, column = points[rng.integers(len(points))].tolist()
            return position, index, np.array([column, row])
        epoch, place = divmod(serial, self.cache.rows)
        row = _order(self.settings.seed, epoch, self.cache.rows)[place]
        return *self.cache.locate(row), None


@lru_cache(maxsize=2)
def _order(seed: int, epoch: int, rows: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch, rows]).permutation(rows)
