"""Sorting things into lists by a key. Keys come in the order in which they were first seen."""

from collections import defaultdict
from collections.abc import Callable, Iterable


def collected[Key, Item](pairs: Iterable[tuple[Key, Item]]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for key, item in pairs:
        groups[key].append(item)
    return dict(groups)


def grouped[Key, Item](items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    return collected((key(item), item) for item in items)
