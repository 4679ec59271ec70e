"""Which slices a step trains on, and how each is distorted: a function of the seed and the step."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lapformer.groups import collected
from lapformer.model.preprocess import neighbours_of
from lapformer.training.cache import Cache
from lapformer.training.distortions import NOISE_OFFSETS, pack
from lapformer.training.plan import Plan
from lapformer.training.settings import Settings

WINDOW_SIDES = 3  # what is read around a crop, in its sides: enough for it to be turned and shrunk


class Batch(NamedTuple):
    places: np.ndarray  # (B, 3 + neighbours), for `Cache.read`
    draws: np.ndarray  # (B, numbers), for `Augmenter`


class Sampler:
    """It keeps no state, so resuming needs only the step, and ranks need not talk."""

    def __init__(self, cache: Cache, plan: Plan, settings: Settings) -> None:
        self.cache, self.plan, self.settings = cache, plan, settings
        self.patch = np.array(plan.patch[::-1])
        rows, columns = (min(side, WINDOW_SIDES * max(plan.patch)) for side in cache.canvas)
        self.window = rows, columns
        held = [(number, at) for at, entry in enumerate(cache.entries) for number in entry.points]
        self.holders = sorted(collected(held).items())

    def batch(self, step: int, members: range) -> Batch:
        """The given members of a step's whole batch."""
        first = step * self.plan.batch_size
        places, draws = zip(*(self._sample(first + member) for member in members), strict=True)
        return Batch(np.array(places), np.array(draws))

    def _sample(self, serial: int) -> tuple[list[int], np.ndarray]:
        rng = np.random.default_rng([self.settings.seed, serial])
        position, index, focus = self._place(rng, serial)
        entry, trained = self.cache.entries[position], self.plan.spec.preprocessing
        size, channels = np.array(entry.size[::-1]), len(trained.windows)
        recipe, strength = self.settings.method, self.plan.augmentation
        distortion = recipe.draw(rng, channels, strength, self.plan.symmetry)
        slack = np.maximum(size / self.patch - 1, 0) / 2
        if focus is not None:
            focus = (focus - size / 2) / self.patch
        offset, thickness = recipe.frame(rng, slack, focus, strength)
        centre = size / 2 + (offset + distortion.shift) * self.patch
        inputs = neighbours_of(index, trained.neighbours, entry.step * thickness, entry.count)
        if rng.random() < 0.05 * strength:  # as at the end of a scan
            inputs = (np.minimum if rng.random() < 0.5 else np.maximum)(inputs, index)
        rows = self.cache.starts[position] + np.array([index, *inputs])
        noise_at = int(rng.integers(NOISE_OFFSETS))
        window = np.array(self.window[::-1])
        corner = np.clip(centre - window / 2, 0, np.maximum(size - window, 0)).astype(int)
        place = [*corner[::-1].tolist(), *rows.tolist()]
        return place, pack(distortion, centre - corner, self.patch, window, noise_at)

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
