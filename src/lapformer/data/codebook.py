"""One set of ids for all the masks of a data set, however each file numbers or colours its own."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

from lapformer.data.dataset import Legend
from lapformer.data.options import DataOptions
from lapformer.errors import LapformerError, listing
from lapformer.io.anatomy import Colour
from lapformer.io.coding import Evidence, MaskCoding, decide_coding
from lapformer.io.colours import OWN_COLOURS, class_colours, hex_colour
from lapformer.labels import (
    MAX_ID,
    Choice,
    Labels,
    are_one_class,
    is_background,
    is_ignored,
    is_placeholder,
    name_key,
    number_in,
    parse_classes,
)

_BLACK = (0, 0, 0)
_COLOUR_NAMES = {
    **{(255, 0, 0): "red", (0, 255, 0): "green", (0, 0, 255): "blue", (255, 255, 255): "white"},
    **{(255, 255, 0): "yellow", (0, 255, 255): "cyan", (255, 0, 255): "magenta"},
}
_SPARE_ID = 254

Members = frozenset[str]  # the `name_key` of each structure that a voxel belongs to


@dataclass(frozen=True)
class Decoding:
    """From one mask's stored values to the data set's ids.

    Attributes:
        moves: The ids that change, after `coding`.
        unlabelled: The id that slices without any label are given, if they are to be ignored.
    """

    coding: MaskCoding
    moves: dict[int, int]
    unlabelled: int | None = None


@dataclass(frozen=True)
class Codebook:
    """What the masks hold, and how each one is decoded.

    Attributes:
        found: The classes as the files have them.
        labels: Those that `--classes` chooses, renamed and merged. The masks keep the others too.
        is_named: The files or a legend name the classes, and so also say what the background is.
    """

    found: Labels
    labels: Labels
    decodings: tuple[Decoding, ...]
    is_named: bool = False


@dataclass
class _File:
    """What each value of one mask stands for: a bare id, or names."""

    file: str
    ids: dict[int, int]
    names: dict[int, tuple[str, ...]]
    is_coloured: bool = False
    by_name: bool = False


def make_codebook(masks: Sequence[Evidence], legend: Legend, options: DataOptions) -> Codebook:
    """A predicted mask that was painted over may have lost all but the colours that we gave it."""
    drafts = [
        not mask.labels.names and not OWN_COLOURS.isdisjoint(mask.colours.values())
        for mask in masks
    ]
    if any(drafts) and not all(drafts):
        others = [mask for mask, is_draft in zip(masks, drafts, strict=True) if not is_draft]
        book = _codebook_of(others, legend, options)
        id_of = {_BLACK: 0} | {colour: i for i, colour in class_colours(book.labels.names).items()}
        if all(set(mask.colours.values()) <= id_of.keys() for mask in compress(masks, drafts)):
            rest = iter(book.decodings)
            decodings = (
                Decoding(MaskCoding(), {value: id_of[rgb] for value, rgb in mask.colours.items()})
                if is_draft
                else next(rest)
                for mask, is_draft in zip(masks, drafts, strict=True)
            )
            return replace(book, decodings=tuple(decodings))
    return _codebook_of(masks, legend, options)


def _codebook_of(masks: Sequence[Evidence], legend: Legend, options: DataOptions) -> Codebook:
    """Names decide wherever a file has them. Until the very end, ids are those of the files."""
    coding = decide_coding(masks)
    masks = [_after(coding, mask) for mask in masks]
    declared = legend.labels
    stated = next((mask.labels.background for mask in masks if mask.labels.background), 0)
    background = options.background
    if background is None:
        background = declared.background or stated
    ignore = options.ignore_label or declared.ignore

    files = [_by_its_names(mask, background) for mask in masks]
    _follow_placeholders(files, masks, declared)
    _read_colours(files, masks, legend, background)
    white = _join_whites(files, declared, ignore, background)
    if white and are_one_class({white, background}):
        background = white
    labels, id_of_members = _join_names(files, declared, parse_classes(options.classes), background)
    ignore = ignore or id_of_members.get(frozenset(["ignore"]))

    moves = [
        file.ids | {value: id_of_members[_members(names)] for value, names in file.names.items()}
        for file in files
    ]
    present = {i for each in moves for i in each.values()}
    if options.unlabelled_slices == "ignore" and ignore is None:
        ignore = _SPARE_ID if _SPARE_ID not in present else MAX_ID
    found = _in_memory(labels, present, background, ignore)
    merged, merges = found.select(parse_classes(options.classes), strict=False)
    unlabelled = ignore if options.unlabelled_slices == "ignore" else None

    def decoding(own: Mapping[int, int]) -> Decoding:
        final = {value: found.stored_id(i) for value, i in own.items()}
        final = {value: merges.get(i, i) for value, i in final.items()}
        return Decoding(coding, {old: new for old, new in final.items() if old != new}, unlabelled)

    is_named = bool(declared.names) or any(mask.labels.names for mask in masks)
    return Codebook(found, merged, tuple(map(decoding, moves)), is_named)


def _after(coding: MaskCoding, mask: Evidence) -> Evidence:
    """The evidence as it stands once blurred edges are cut at half."""
    if coding.binary_id is None:
        return mask
    values = frozenset([coding.binary_id] if mask.top else [])
    labels = Labels(coding.names(mask.labels.names))
    return replace(mask, values=values, labels=labels, colours={}, by_colour=False, has_zero=True)


def _by_its_names(mask: Evidence, background: int) -> _File:
    own = mask.labels
    values = {*(mask.values or ()), *([0] if mask.has_zero else [])}
    file = _File(mask.file, {value: value for value in values}, {}, by_name=mask.by_name)
    if not own.names:
        return file
    file.ids[own.background] = background
    for value, name in own.names.items():
        if is_background(name):
            file.ids[value] = background
        elif value == own.background:
            continue
        elif own.structures:
            file.names[value] = tuple(n for n, ids in own.structures.items() if value in ids) or (
                name,
            )
        elif is_placeholder(name):
            file.ids[value] = value
        else:
            file.names[value] = (name,)
    file.ids = {value: i for value, i in file.ids.items() if value not in file.names}
    return file


def _follow_placeholders(files: list[_File], masks: Sequence[Evidence], declared: Labels) -> None:
    """A viewer may number `class 200` as 1, and keep only its name."""
    bare = [file for file, mask in zip(files, masks, strict=True) if not mask.labels.names]
    known = {i for file in bare for i in file.ids.values()} | set(declared.names)
    for file, mask in zip(files, masks, strict=True):
        said = {v: n for v, n in mask.labels.names.items() if v in file.ids and is_placeholder(n)}
        numbers = {v: number for v, name in said.items() if (number := number_in(name)) is not None}
        are_ours = all(name.startswith("class ") for name in said.values())
        if are_ours or (set(numbers.values()) <= known and not set(numbers) <= known):
            file.ids |= numbers


def _read_colours(
    files: list[_File], masks: Sequence[Evidence], legend: Legend, background: int
) -> None:
    """A palette gives indices where all files share it. Otherwise the colours are the classes."""
    bare = [(f, mask) for f, mask in zip(files, masks, strict=True) if not mask.labels.names]
    pairs = {item for _, mask in bare for item in mask.colours.items()}
    colours = {colour for _, colour in pairs}
    is_shared = len(pairs) == len(dict(pairs)) and (_BLACK not in colours or (0, _BLACK) in pairs)
    is_mapped = len(colours) > 1 and colours <= legend.colours.keys()
    if is_shared and not is_mapped and not any(mask.by_colour for _, mask in bare):
        return

    hues = {colour for colour in colours if len(set(colour)) > 1}
    is_mapped = not hues.isdisjoint(legend.colours)
    are_several = bool(hues) and len(colours - {_BLACK}) > 1
    for file, mask in bare:
        for value in list(file.ids):
            is_index = not mask.colours and 0 < value <= max(len(colours), len(legend.colours))
            if is_index or value > 255:
                continue
            colour: Colour = mask.colours.get(value, (value, value, value))
            if is_mapped and colour in legend.colours:
                file.ids[value] = legend.colours[colour]
            elif colour == _BLACK or (len(set(colour)) == 1 and colour[0] == background):
                file.ids[value] = colour[0]
            elif are_several or is_mapped:
                del file.ids[value]
                file.names[value], file.is_coloured = (_colour_name(colour),), True
            else:
                file.ids[value] = max(colour)


def _colour_name(colour: Colour) -> str:
    return _COLOUR_NAMES.get(colour) or hex_colour(colour)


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


def _join_whites(
    files: list[_File], declared: Labels, ignore: int | None, background: int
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


def _join_names(
    files: list[_File], declared: Labels, choices: Sequence[Choice], background: int
) -> tuple[Labels, dict[Members, int]]:
    """The names of all ids, and the id of each combination of names."""
    spelling = {name_key(name): name for name in declared.regions}
    members_of = {
        i: _members([name for name, ids in declared.regions.items() if i in ids])
        for i in declared.names
    }
    values_of: dict[Members, dict[int, str]] = {}  # with a file that uses each value
    colours: set[Members] = set()
    for file in files:
        for value, names in file.names.items():
            values_of.setdefault(_members(names), {}).setdefault(value, file.file)
            colours.update([_members(names)] if file.is_coloured else [])
            for name in names:
                spelling.setdefault(name_key(name), name)

    id_of = {members: i for i, members in reversed(members_of.items())}
    bare = {i for file in files for i in file.ids.values()} - {background}
    for choice in choices:  # `--classes 200=myocardium` tells which bare id has that name
        if (i := choice.class_id) in bare and _members([choice.name]) in values_of.keys() - id_of:
            assert i is not None
            id_of[_members([choice.name])], members_of[i] = i, _members([choice.name])
    new = {m: values for m, values in values_of.items() if m not in id_of and m not in colours}
    has_ids = not any(file.by_name for file in files)
    is_all_new = declared.names and len(new) == len(values_of) and not bare
    if is_all_new and has_ids and _is_one_numbering(new):
        # No mask uses any declared name, so theirs are other words for the same ids.
        own_ids = {members: min(values) for members, values in new.items()}
        if not members_of.keys().isdisjoint(own_ids.values()):
            return declared, id_of | own_ids

    # An id that a file leaves unnamed beside its names is none of those.
    settled = {*members_of, *(i for file in files if file.names for i in file.ids.values())}
    id_of |= _ids_among_bare(new, bare - settled, settled, spelling, has_ids)
    taken = {0, background, *bare, *members_of, *id_of.values()}
    for members in sorted(values_of, key=lambda m: (len(m), sorted(m) if m in colours else [])):
        if members not in id_of:
            wanted = _grey_level(members) if members in colours else next(iter(values_of[members]))
            is_free = wanted not in taken or (wanted == 0 and background and 0 not in bare)
            free = (i for i in range(1, MAX_ID) if i not in taken)
            id_of[members] = (
                wanted if is_free and (wanted or members not in colours) else next(free)
            )
            taken.add(id_of[members])
    members_of = {i: members for members, i in id_of.items()} | members_of
    regions = {
        name: [i for i, members in members_of.items() if key in members]
        for key, name in spelling.items()
    }
    return Labels.of_regions({name: ids for name, ids in regions.items() if ids}), id_of


def _ids_among_bare(
    named: Mapping[Members, dict[int, str]],
    bare: set[int],
    taken: set[int],
    spelling: Mapping[str, str],
    has_ids: bool,
) -> dict[Members, int]:
    """Where some masks name their classes and others only number them, which goes with which."""
    single = {m: values for m, values in named.items() if len(m) == 1 and not is_ignored(min(m))}
    if not bare or not single:
        return {}
    if len(bare) == len(single) == 1:
        return dict.fromkeys(single, min(bare))
    ids = {members: min(values) for members, values in single.items()}
    own = set(ids.values())
    if has_ids and _is_one_numbering(single) and (own <= bare or bare <= own):
        return {members: i for members, i in ids.items() if i not in taken}
    names = [spelling[min(members)] for members in single]
    raise LapformerError(
        f"{next(iter(next(iter(single.values())).values()))} names its classes ({listing(names)}), "
        f"and other masks only number theirs ({listing(sorted(bare))}), differently. Say which is "
        f'which, as in --classes "{min(bare)}={names[0]}".'
    )


def _is_one_numbering(named: Mapping[Members, Mapping[int, str]]) -> bool:
    values = [value for each in named.values() for value in each]
    return len(named) == len(values) == len(set(values))


def _grey_level(colour: Members) -> int:
    """Greys keep their level as their id, so that white is 255. Other colours have none: 0."""
    (name,) = colour
    if name == "white":
        return 255
    return int(name[:2], 16) if len(name) == 6 and name[:2] == name[2:4] == name[4:] else 0


def _members(names: Sequence[str]) -> Members:
    return frozenset(map(name_key, names))


def _in_memory(labels: Labels, present: set[int], background: int, ignore: int | None) -> Labels:
    """With a name for every id, and the background changed places with 0."""
    known = replace(labels, background=background, ignore=ignore).swapped()
    ids = {known.stored_id(i) for i in (present | set(labels.names)) - {background, ignore}}
    names = Labels.of_ids(ids, known.names, background).names
    others = {name: (i,) for i, name in names.items() if i not in known.names and known.structures}
    return replace(known, names=names, structures=known.structures | others).only(ids)
