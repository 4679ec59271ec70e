"""Which flips and turns leave a data set looking like itself."""

from collections import defaultdict
from itertools import combinations

import numpy as np

from lapformer.labels import name_key
from lapformer.training.cache import Cache
from lapformer.training.distortions import Symmetry

OFF_CENTRE, APART = 0.06, 0.02  # of a picture's side


def find_symmetry(cache: Cache, class_names: list[str]) -> Symmetry:
    """A class that keeps to one side, of the picture or of another class, is never flipped over."""
    if any(name_key(name).endswith(("left", "right")) for name in class_names):
        return "none"
    offsets: dict[tuple[int, ...], list[np.ndarray]] = defaultdict(list)
    for entry in cache.entries:
        centres = {k: points[:, 1:].mean(axis=0) / entry.size for k, points in entry.points.items()}
        for number, centre in centres.items():
            offsets[number,].append(centre - 0.5)
        for first, second in combinations(sorted(centres), 2):
            offsets[first, second].append(centres[first] - centres[second])
    sided = np.zeros(2, bool)  # vertically, horizontally
    for numbers, found in offsets.items():
        chance = 2 * np.std(found, axis=0) / np.sqrt(len(found))
        limit = OFF_CENTRE if len(numbers) == 1 else APART
        sided |= np.abs(np.mean(found, axis=0)) > np.maximum(limit, chance)
    if sided[1]:
        return "none"
    return "left-right" if sided[0] else "any"
