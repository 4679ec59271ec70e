"""The colour of each class: the same in files, pictures and pages."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import product

import numpy as np

from lapformer.io.anatomy import CONCEPTS, Colour, identify

MIN_DISTANCE = 30.0  # in CIELAB, where 2 is just noticeable

# Classes without a usual colour take these first, as long as they are unlike those in use.
_FAVOURITES: tuple[Colour, ...] = (
    (235, 60, 75), (50, 190, 90), (60, 130, 245), (250, 215, 40), (225, 90, 225), (50, 215, 225),
    (250, 140, 30), (170, 235, 70), (135, 90, 245), (255, 160, 200), (20, 145, 135),
)  # fmt: skip
OWN_COLOURS = frozenset(_FAVOURITES) | {each.colour for each in CONCEPTS if each.colour}
_SRGB_TO_XYZ = np.array(
    [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]]
)


def class_colours(names: Mapping[int, str]) -> dict[int, Colour]:
    """A colour for each id. Ids of one name share theirs."""
    colours = colours_of(name for _, name in sorted(names.items()))
    return {class_id: colours[name] for class_id, name in names.items()}


def colours_of(names: Iterable[str]) -> dict[str, Colour]:
    """A colour for each name, as unlike all the others as their number allows.

    Any two classes may touch, so a known organ keeps its usual colour only if no other has one
    like it.
    """
    return dict(_assign(tuple(dict.fromkeys(names))))


def hex_colour(colour: Colour) -> str:
    return "#" + bytes(colour).hex()


def to_lab(colours: object) -> np.ndarray:
    """sRGB (..., 3) in 0..255 to CIELAB."""
    shade = np.asarray(colours) / 255
    linear = np.where(shade > 0.04045, ((shade + 0.055) / 1.055) ** 2.4, shade / 12.92)
    relative = linear @ _SRGB_TO_XYZ.T / _SRGB_TO_XYZ.sum(axis=1)
    curved = np.where(relative > 0.008856, np.cbrt(relative), 7.787 * relative + 16 / 116)
    x, y, z = np.moveaxis(curved, -1, 0)
    return np.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], axis=-1)


@lru_cache(maxsize=16)
def _assign(names: tuple[str, ...]) -> dict[str, Colour]:
    concepts = {name: concept for name in names if (concept := identify(name)[0])}
    known = sorted(concepts, key=lambda name: CONCEPTS.index(concepts[name]))
    usual = {name: colour for name in known if (colour := concepts[name].colour)}
    candidates = [*usual.values(), *_FAVOURITES, *_colours_that_show_on_grey()]
    lab = to_lab(candidates)
    clearance = np.full(len(candidates), np.inf)  # to the nearest colour in use
    chosen = {}

    def take(name: str, index: int) -> None:
        chosen[name] = candidates[index]
        np.minimum(clearance, np.linalg.norm(lab - lab[index], axis=1), out=clearance)

    for index, name in enumerate(usual):
        if clearance[index] >= MIN_DISTANCE:
            take(name, index)
    favourites = range(len(usual), len(usual) + len(_FAVOURITES))
    for name in names:
        if name not in chosen:
            free = (
                index
                for distance in (1.5 * MIN_DISTANCE, MIN_DISTANCE)  # the clearly unlike go first
                for index in favourites
                if clearance[index] >= distance
            )
            take(name, next(free, int(clearance.argmax())))
    return {name: chosen[name] for name in names}


def _colours_that_show_on_grey() -> list[Colour]:
    levels = range(15, 256, 24)
    colours = list(product(levels, levels, levels))
    lightness, a, b = to_lab(colours).T
    is_clear = (lightness > 42) & (np.hypot(a, b) > 28)
    return [colour for colour, clear in zip(colours, is_clear, strict=True) if clear]
