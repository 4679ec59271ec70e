"""Structures that may overlap, held as one id per voxel.

Each combination of structures that occurs gets an id of its own. A structure is a union of ids.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lapformer.io.anatomy import Colour, Concept, Side, identify
from lapformer.io.colours import colours_of
from lapformer.io.image import Geometry, Mask
from lapformer.io.stored import count_ids
from lapformer.labels import Labels, renumber


class Piece(NamedTuple):
    """Some or all of one structure. `inside` is boolean, with the shape of `grid[window]`."""

    id: int
    inside: np.ndarray
    window: tuple[int | slice, ...] = ()


class Segment(NamedTuple):
    """A structure as viewers show it. `number` is its own id, where it has one."""

    number: int
    name: str
    ids: tuple[int, ...]
    colour: Colour
    concept: Concept | None
    side: Side | None


def combine(geometry: Geometry, names: Mapping[int, str], pieces: Iterable[Piece]) -> Mask:
    """Paint the pieces into one mask, holding one of them at a time.

    A voxel of a single structure has that structure's id in `names`. Combinations get the ids
    above those, and names such as "liver + tumour". Without any, `structures` stays empty.
    """
    members = {own: frozenset([name]) for own, name in names.items()}
    id_of_members: dict[frozenset[str], int] = {}
    highest = max(names, default=0)
    is_x_fastest = geometry.affine is not None  # as in the files of placed volumes
    ids = np.zeros(geometry.shape, np.min_scalar_type(highest), order="F" if is_x_fastest else "C")

    def joined(beneath: int, above: int) -> int:
        nonlocal highest
        if beneath == 0:
            return above
        both = members[beneath] | members[above]
        if both == members[beneath]:
            return beneath
        if both not in id_of_members:
            highest += 1
            id_of_members[both], members[highest] = highest, both
        return id_of_members[both]

    def in_memory_order(array: np.ndarray) -> np.ndarray:
        return array.T if is_x_fastest else array

    for piece in pieces:
        inside = in_memory_order(piece.inside)
        beneath = in_memory_order(ids[piece.window])[inside]
        painted: int | np.ndarray = piece.id
        if beneath.any():
            present = list(count_ids(beneath))
            results = [joined(each, piece.id) for each in present]
            ids = ids.astype(np.min_scalar_type(highest), copy=False)
            table = np.zeros(max(present) + 1, ids.dtype)
            table[present] = results
            painted = table[beneath]
        in_memory_order(ids[piece.window])[inside] = painted

    if not id_of_members:
        return Mask(ids, geometry, dict(names))
    in_use = [*names, *(each for each in count_ids(ids) if each != 0 and each not in names)]
    order = list(dict.fromkeys(names.values()))
    all_names = {i: " + ".join(name for name in order if name in members[i]) for i in in_use}
    structures = {name: tuple(i for i in in_use if name in members[i]) for name in order}
    return Mask(ids, geometry, all_names, structures=structures)


def regions_of(mask: Mask) -> dict[str, tuple[int, ...]]:
    """Each structure, or else each class, with its ids. An id without a name is "class 3"."""
    if mask.structures:
        return dict(mask.structures)
    regions: dict[str, tuple[int, ...]] = defaultdict(tuple)
    for class_id in sorted({*mask.names, *count_ids(mask.array)} - {0}):
        regions[mask.names.get(class_id, f"class {class_id}")] += (class_id,)
    return dict(regions)


def segments_of(mask: Mask) -> list[Segment]:
    """At least one, since the formats that name segments cannot do without."""
    regions = regions_of(mask) or {"class 1": (1,)}
    numbers = [min(ids, default=0) for ids in regions.values()]
    if 0 in numbers or len(set(numbers)) < len(numbers):
        numbers = list(range(1, len(regions) + 1))
    colours = colours_of(regions)
    return [
        Segment(number, name, ids, colours[name], *identify(name))
        for number, (name, ids) in zip(numbers, regions.items(), strict=True)
    ]


def swap_background(mask: Mask) -> Mask:
    """Exchange 0 and `mask.background`, which takes ids from memory to a file's, or back."""
    if not mask.background:
        return mask
    labels = Labels(mask.names, mask.structures, mask.background).swapped()
    array = renumber(mask.array, {0: mask.background, mask.background: 0})
    return replace(mask, array=array, names=labels.names, structures=labels.structures)


def region(array: np.ndarray, ids: Sequence[int]) -> np.ndarray:
    """Where the array holds one of these ids. Unlike `np.isin`, it keeps the memory order."""
    inside = np.zeros_like(array, bool)
    for each in ids:
        inside |= array == each
    return inside
