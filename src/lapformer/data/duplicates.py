"""Finding images that occur more than once, also after re-encoding."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import cv2
import numpy as np

from lapformer.io.image import Image
from lapformer.io.orientation import Stacking

_SIDE = 32
_SAME_PICTURE = 0.9  # correlation of the thumbnails' detail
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
    equal = defaultdict(list)
    vectors = {}
    for name, value in fingerprints.items():
        if isinstance(value, str):
            equal[value].append(name)
        elif value is not None:
            vectors[name] = value
    links = list(equal.values())
    names, matrix = list(vectors), np.array(list(vectors.values()), np.float32)
    for start in range(0, len(names), _BLOCK):
        alike = np.triu(matrix[start : start + _BLOCK] @ matrix[start:].T > _SAME_PICTURE, 1)
        links += [[names[start + a], names[start + b]] for a, b in np.argwhere(alike)]
    return [group for group in connect(links) if len(group) > 1]


def connect(links: Iterable[Sequence[str]]) -> list[tuple[str, ...]]:
    """Merge the groups that share a name. Groups and their names come back sorted."""
    group_of: dict[str, list[str]] = {}
    for link in links:
        for name in link:
            ours, theirs = (group_of.setdefault(each, [each]) for each in (link[0], name))
            if ours is not theirs:
                small, large = sorted((ours, theirs), key=len)
                large += small
                group_of.update(dict.fromkeys(small, large))
    return sorted(tuple(sorted(group)) for name, group in group_of.items() if group[0] == name)
