"""What the folders above a file say of it."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lapformer.data.names import (
    SplitName,
    common_start,
    says_image,
    says_mask,
    skeleton,
    split_named,
)
from lapformer.groups import collected

_MANY_SIBLINGS = 5


@dataclass(frozen=True)
class Place:
    """What the folders above a file say. `context` are those, such as a patient's, that say
    neither which split it is in nor whether it is a mask."""

    split: SplitName | None = None
    holds_masks: bool | None = None
    context: tuple[str, ...] = ()


def context_folders(locations: Sequence[Path]) -> list[tuple[str, ...]]:
    """For each file, the folders that tell it from the others and say neither split nor role."""
    parents = [os.path.dirname(location) for location in locations]  # noqa: PTH120
    folders = {parent: Path(os.path.abspath(parent)).parts for parent in set(parents)}  # noqa: PTH100
    places = places_of(folders.values())
    return [places[folders[parent]].context for parent in parents]


def subfolders(paths: Iterable[tuple[str, ...]]) -> dict[tuple[str, ...], set[str]]:
    """Each folder on these paths, and the names of those in it."""
    steps = collected((path[:depth], name) for path in paths for depth, name in enumerate(path))
    return {parent: set(names) for parent, names in steps.items()}


def places_of(paths: Iterable[tuple[str, ...]]) -> dict[tuple[str, ...], Place]:
    """The innermost folder that says something decides."""
    paths = set(paths)
    shared = len(common_start(paths))
    children = subfolders(paths)
    places: dict[tuple[str, ...], Place] = {(): Place()}
    for parent in sorted(children, key=len):
        alike = Counter(map(skeleton, children[parent]))
        for folder in children[parent]:
            above, split = places[parent], split_named(folder)
            role = True if says_mask(folder) else False if says_image(folder) else None
            if _is_a_case(folder, alike[skeleton(folder)]):
                split = role = None
            if len(parent) < shared or folder == "..":
                place = replace(above, split=split or above.split)
            elif role is None and split is None:
                place = replace(above, context=(*above.context, folder))
            else:
                holds_masks = above.holds_masks if role is None else role
                place = Place(split or above.split, holds_masks, above.context)
            places[(*parent, folder)] = place
    return places


def _is_a_case(folder: str, siblings_alike: int) -> bool:
    """`scan1` is a case, as is `test_12` beside `test_13`; `test1` and a lone `Test400` are not."""
    number = re.search(r"\d+$", folder)
    if number is None or re.search(r"(h5|[a-z]20\d\d)$", folder):
        return False
    is_counted = siblings_alike >= (2 if len(number[0]) > 1 else _MANY_SIBLINGS)
    return is_counted or not (split_named(folder) or says_mask(folder))
