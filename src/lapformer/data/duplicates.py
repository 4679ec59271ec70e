"""Finding images that occur more than once, also after re-encoding."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence

import cv2
import numpy as np

from lapformer.groups import collected
from lapformer.io.image import Image
from lapformer.io.orientation import Stacking

_SIDE = 32
_SAME_PICTURE = 0.9  # correlation of the thumbnails' detail
_SKETCH = 64
_SAME_SKETCH = 0.7  # six standard deviations below the sketches of two such thumbnails
_BLOCK = 1024

Fingerprint = np.ndarray | str | None


def fingerprint(image: Image) -> Fingerprint:
    """A unit vector for an 8-bit picture, a hash for anything else, and None for a blank.

    Neighbouring slices and scans of one anatomy look alike, so those must be equal to count.
    """
    if image.geometry.is_volume or image.array.dtype != np.uint8:
        stack = Stacking.of(image.geometry).to_stack(image.array)
        sample = stack[:, *(slice(None, None, max(1, size // 32)) for size in stack.shape[1:])]
        if (sample == sample.flat[0]).all():
            return None
        return f"{stack.shape}{hashlib.sha256(sample.astype(np.float32).tobytes()).hexdigest()}"
    grey = np.ascontiguousarray(image.array[len(image.array) // 2])
    small = cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    # Unrelated photos share their coarse shading and their frames. Compressing the detail to
    # about its sign lets the texture decide, and not a few strong edges.
    detail = np.tanh(small - cv2.blur(small, (3, 3))).ravel()
    norm = np.linalg.norm(detail)
    return (detail / norm).astype(np.float16) if norm > 1 else None


def find_duplicates(fingerprints: Mapping[str, Fingerprint]) -> list[tuple[str, ...]]:
    """Groups of names whose images are the same."""
    hashes = [(value, name) for name, value in fingerprints.items() if isinstance(value, str)]
    vectors = {name: value for name, value in fingerprints.items() if isinstance(value, np.ndarray)}
    links = list(collected(hashes).values())
    if vectors:
        names = list(vectors)
        links += [[names[a], names[b]] for a, b in _alike(np.array(list(vectors.values())))]
    return [group for group in connect(links) if len(group) > 1]


def _alike(vectors: np.ndarray) -> Iterator[tuple[int, int]]:
    """The pairs of rows that are the same picture. Short sketches rule out nearly all others."""
    directions = np.random.default_rng(0).standard_normal((_SIDE**2, _SKETCH), np.float32)
    blocks = range(0, len(vectors), _BLOCK)
    sketches = np.concatenate([vectors[start : start + _BLOCK] @ directions for start in blocks])
    sketches /= np.linalg.norm(sketches, axis=1, keepdims=True)
    for start in blocks:
        near = sketches[start : start + _BLOCK] @ sketches[start:].T > _SAME_SKETCH
        near[:, :_BLOCK] = np.triu(near[:, :_BLOCK], 1)
        rows, columns = (start + np.flatnonzero(near.any(axis=axis)) for axis in (1, 0))
        exact = vectors[rows].astype(np.float32) @ vectors[columns].astype(np.float32).T
        pairs = ((int(rows[a]), int(columns[b])) for a, b in np.argwhere(exact > _SAME_PICTURE))
        yield from ((first, second) for first, second in pairs if first < second)


def connect[Name: (str, int)](links: Iterable[Sequence[Name]]) -> list[tuple[Name, ...]]:
    """Merge the groups that share a name. Groups and their names come back sorted."""
    group_of: dict[Name, list[Name]] = {}
    for link in links:
        for name in link:
            ours, theirs = (group_of.setdefault(each, [each]) for each in (link[0], name))
            if ours is not theirs:
                small, large = sorted((ours, theirs), key=len)
                large += small
                group_of.update(dict.fromkeys(small, large))
    return sorted(tuple(sorted(group)) for name, group in group_of.items() if group[0] == name)
