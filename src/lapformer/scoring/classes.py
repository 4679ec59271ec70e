"""The classes that are scored or drawn, each of which may be several ids of a mask.

They are given as {number: name}. In a plain mask the number is the class's id. A mask with
`structures` says by name which of its ids make up each class, so two masks need not share ids.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from lapformer.io.image import Mask
from lapformer.labels import Labels, look_up

Members = dict[int, tuple[int, ...]]  # a class's number to its ids in one mask


def numbered(classes: Labels | Mapping[int, str]) -> dict[int, str]:
    """In order. Structures are counted from 1, and a name that is used twice gets its id."""
    if isinstance(classes, Labels):
        classes = dict(enumerate(classes.structures, start=1)) or classes.names
    uses = Counter(classes.values())
    return {i: name if uses[name] == 1 else f"{name} ({i})" for i, name in sorted(classes.items())}


def members_in(mask: Mask, classes: Mapping[int, str]) -> Members:
    return {number: mask.structures.get(name, (number,)) for number, name in classes.items()}


def outside_in(members: Members) -> list[int]:
    """The numbers, with a structure before those that it encloses."""
    return sorted(members, key=lambda number: -len(members[number]))


def to_numbers(ids: np.ndarray, members: Members) -> np.ndarray:
    """Each voxel as its class's number, the innermost where classes overlap; other ids as 0."""
    numbers = {i: number for number in outside_in(members) for i in members[number]}
    table = [numbers.get(i, 0) for i in range(int(ids.max()) + 1)]
    if table == list(range(len(table))):
        return ids
    return look_up(np.array(table, np.min_scalar_type(max(members, default=0))), ids)


def counted_voxels(predicted: Mask, truth: Mask, ignore_label: int | None) -> tuple[Mask, Mask]:
    """Both masks, with background wherever the truth was not labelled."""
    if ignore_label is None:
        return predicted, truth
    counted = truth.array != ignore_label
    return replace(predicted, array=predicted.array * counted), replace(
        truth, array=truth.array * counted
    )


def layers(*sides: Members) -> list[list[int]]:
    """The numbers in groups within which no two classes overlap, on any side."""
    groups: list[tuple[list[int], set[tuple[int, int]]]] = []
    for number in sides[0]:
        claims = {(side, i) for side, members in enumerate(sides) for i in members[number]}
        group = next((group for group in groups if group[1].isdisjoint(claims)), None)
        if group is None:
            groups.append(group := ([], set()))
        group[0].append(number)
        group[1].update(claims)
    return [numbers for numbers, _ in groups]
