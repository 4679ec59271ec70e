"""Matching two lists of files, one to one, by their names."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

from lapformer.data.names import identity, unpadded_identity
from lapformer.io import Source

Pair = tuple[Source, Source]


def pair(
    left: Sequence[Source], right: Sequence[Source]
) -> tuple[list[Pair], list[Source], list[Source]]:
    """Match by name: (pairs, only left, only right).

    A DICOM SEG goes with the series it refers to. Then come equal names, and names that are equal
    without words such as `img` and `mask`, without leading zeros, and without nnU-Net's `_0000`.
    A name that fits several is never guessed.
    """
    keys: list[Callable[[Source], Hashable]] = [
        lambda source: source.series_uid or id(source),
        lambda source: source.name,
        lambda source: source.name.casefold(),
        lambda source: identity(source.name),
        lambda source: unpadded_identity(source.name),
        _loosest_key,
    ]
    pairs: list[Pair] = []
    only_left, only_right = list(left), list(right)
    for key in keys:
        if not (only_left and only_right):
            break
        sides: dict[Hashable, tuple[list[Source], list[Source]]] = defaultdict(lambda: ([], []))
        for side, sources in enumerate((only_left, only_right)):
            for source in sources:
                sides[key(source)][side].append(source)
        only_left, only_right = [], []
        for lefts, rights in sides.values():
            if len(lefts) == len(rights) == 1:
                pairs.append((lefts[0], rights[0]))
            else:
                only_left += lefts
                only_right += rights
    return sorted(pairs, key=lambda both: both[0].name), only_left, only_right


def _loosest_key(source: Source) -> Hashable:
    terms = unpadded_identity(source.name.removesuffix("_0000"))
    return tuple(word for word in terms if word not in ("ct", "mr", "mri"))
