"""What the values of each mask stand for, going by its own names and colours."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from lapformer.data.dataset import Legend
from lapformer.io.anatomy import Colour
from lapformer.io.coding import Evidence
from lapformer.io.colours import hex_colour
from lapformer.labels import Labels, are_one_class, is_background, is_placeholder, number_in

BLACK = (0, 0, 0)
_COLOUR_NAMES = {
    **{(255, 0, 0): "red", (0, 255, 0): "green", (0, 0, 255): "blue", (255, 255, 255): "white"},
    **{(255, 255, 0): "yellow", (0, 255, 255): "cyan", (255, 0, 255): "magenta"},
}


@dataclass
class Meanings:
    """What each value of one mask stands for: a bare id, or the names of some structures.

    Attributes:
        is_coloured: The names are those of colours.
        by_name: The values were made up in reading, and mean nothing in other masks.
    """

    file: str
    ids: dict[int, int]
    names: dict[int, tuple[str, ...]]
    is_coloured: bool = False
    by_name: bool = False


def meanings_of(mask: Evidence, background: int) -> Meanings:
    own = mask.labels
    values = {*(mask.values or ()), *([0] if mask.has_zero else [])}
    file = Meanings(mask.file, {value: value for value in values}, {}, by_name=mask.by_name)
    if not own.names:
        return file
    file.ids[own.background] = background
    for value, name in own.names.items():
        if is_background(name):
            file.ids[value] = background
        elif value == own.background:
            continue
        elif own.structures:
            holders = tuple(each for each, ids in own.structures.items() if value in ids)
            file.names[value] = holders or (name,)
        elif is_placeholder(name):
            file.ids[value] = value
        else:
            file.names[value] = (name,)
    file.ids = {value: i for value, i in file.ids.items() if value not in file.names}
    return file


def follow_placeholders(files: list[Meanings], masks: Sequence[Evidence], declared: Labels) -> None:
    """A viewer may number `class 200` as 1, and keep only its name."""
    bare = [file for file, mask in zip(files, masks, strict=True) if not mask.labels.names]
    known = {i for file in bare for i in file.ids.values()} | set(declared.names)
    for file, mask in zip(files, masks, strict=True):
        said = {v: n for v, n in mask.labels.names.items() if v in file.ids and is_placeholder(n)}
        numbers = {v: number for v, name in said.items() if (number := number_in(name)) is not None}
        are_ours = all(name.startswith("class ") for name in said.values())
        if are_ours or (set(numbers.values()) <= known and not set(numbers) <= known):
            file.ids |= numbers


def read_colours(
    files: list[Meanings], masks: Sequence[Evidence], legend: Legend, background: int
) -> None:
    """A palette gives indices where all files share it. Otherwise the colours are the classes."""
    bare = [(f, mask) for f, mask in zip(files, masks, strict=True) if not mask.labels.names]
    pairs = {item for _, mask in bare for item in mask.colours.items()}
    colours = {colour for _, colour in pairs}
    is_shared = len(pairs) == len(dict(pairs)) and (BLACK not in colours or (0, BLACK) in pairs)
    is_mapped = len(colours) > 1 and colours <= legend.colours.keys()
    if is_shared and not is_mapped and not any(mask.by_colour for _, mask in bare):
        return

    hues = {colour for colour in colours if len(set(colour)) > 1}
    is_mapped = not hues.isdisjoint(legend.colours)
    are_several = bool(hues) and len(colours - {BLACK}) > 1
    for file, mask in bare:
        for value in list(file.ids):
            is_index = not mask.colours and 0 < value <= max(len(colours), len(legend.colours))
            if is_index or value > 255:
                continue
            colour: Colour = mask.colours.get(value, (value, value, value))
            if is_mapped and colour in legend.colours:
                file.ids[value] = legend.colours[colour]
            elif colour == BLACK or (len(set(colour)) == 1 and colour[0] == background):
                file.ids[value] = colour[0]
            elif are_several or is_mapped:
                del file.ids[value]
                file.names[value], file.is_coloured = (_colour_name(colour),), True
            else:
                file.ids[value] = max(colour)


def colour_legend(labels: Labels) -> Legend | None:
    """The legend of classes that are named after their colours; None for other classes."""
    known = {name: colour for colour, name in _COLOUR_NAMES.items()}
    colours: dict[Colour, int] = {}
    for class_id, name in labels.names.items():
        if name not in known and not re.fullmatch("#[0-9a-f]{6}", name):
            return None
        red, green, blue = known.get(name) or bytes.fromhex(name[1:])
        colours[red, green, blue] = class_id
    return Legend(labels, colours) if colours else None


def _colour_name(colour: Colour) -> str:
    return _COLOUR_NAMES.get(colour) or hex_colour(colour)


def join_whites(
    files: list[Meanings], declared: Labels, ignore: int | None, background: int
) -> int | None:
    """Binary masks may mix 1 and 255. They take the one declared id, or else the commonest."""
    filled = [ids for file in files if (ids := set(file.ids.values()) - {0})]
    counts = Counter(i for ids in filled for i in ids)
    is_binary = are_one_class(counts) and all(len(ids) == 1 for ids in filled)
    if not is_binary or ignore in counts or len(counts.keys() & declared.names.keys()) > 1:
        return None
    white = max(sorted(counts), key=counts.__getitem__)
    if len(declared.names) == 1 and not background:
        (white,) = declared.names
    for file in files:
        file.ids = {value: white if i else 0 for value, i in file.ids.items()}
    return white
