"""Knowing an image again without keeping it, or its name."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from lapformer.io.image import Image

_SAMPLES = {2: 48, 3: 16}  # along each axis, counted from each of its ends
_HASH_LENGTH = 10


def image_digest(image: Image) -> str:
    """The same for the same values in any file format, number type or axis order.

    Models store what this gives, so it must never change.
    """
    sample, shape = image.array, image.geometry.shape
    lattice = [_steps(length, _SAMPLES[len(shape)]) for length in shape]
    if tuple(map(len, lattice)) != shape:
        sample = sample[np.ix_(np.arange(len(sample)), *lattice)]
    values = sample.astype("<f4").ravel("K")
    if sample.dtype.kind == "f":
        values = np.nan_to_num(values)
    return hashlib.sha256(str(sorted(shape)).encode() + np.sort(values).tobytes()).hexdigest()


@lru_cache(maxsize=64)
def _steps(length: int, count: int) -> np.ndarray:
    steps = np.arange(0, length, max(1, length // count))
    return np.union1d(steps, length - 1 - steps)


def trained_on(
    digests: Iterable[str], parent: Mapping[str, Any] | None = None
) -> list[dict[str, str]]:
    """A model's `provenance["trained_on"]`. `parent` is the provenance that it started from.

    The salt comes from all the images together, so a seeded run is repeated exactly, and two
    models' lists do not show which images they share.
    """
    digests = sorted(set(digests))
    salt = hashlib.sha256("".join(digests).encode()).hexdigest()[:16]
    own = {"salt": salt, "images": " ".join(sorted(_salted(each, salt) for each in digests))}
    return [*(parent or {}).get("trained_on", []), own]


def was_trained_on(digest: str, provenances: Sequence[Mapping[str, Any]]) -> bool | None:
    """Whether any of these models, or a parent, learned from the image. None if they do not say."""
    for provenance in provenances:
        for run in provenance.get("trained_on", []):
            if _salted(digest, run["salt"]) in run["images"]:
                return True
    return False if all("trained_on" in provenance for provenance in provenances) else None


def _salted(digest: str, salt: str) -> str:
    return hashlib.sha256(f"{salt}{digest}".encode()).hexdigest()[:_HASH_LENGTH]
