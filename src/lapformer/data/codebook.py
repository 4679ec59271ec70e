"""One set of ids for all the masks of a data set, however each file numbers or colours its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

from lapformer.data.dataset import Legend
from lapformer.data.meanings import (
    BLACK,
    follow_placeholders,
    join_whites,
    meanings_of,
    read_colours,
)
from lapformer.data.numbering import join_names, members_named
from lapformer.data.options import DataOptions
from lapformer.io.coding import Evidence, MaskCoding, decide_coding
from lapformer.io.colours import OWN_COLOURS, class_colours
from lapformer.labels import MAX_ID, Labels, are_one_class, parse_classes

_SPARE_ID = 254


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


def make_codebook(masks: Sequence[Evidence], legend: Legend, options: DataOptions) -> Codebook:
    """A predicted mask that was painted over may have lost all but the colours that we gave it."""
    drafts = [
        not mask.labels.names and not OWN_COLOURS.isdisjoint(mask.colours.values())
        for mask in masks
    ]
    if any(drafts) and not all(drafts):
        others = [mask for mask, is_draft in zip(masks, drafts, strict=True) if not is_draft]
        book = _codebook_of(others, legend, options)
        id_of = {BLACK: 0} | {colour: i for i, colour in class_colours(book.labels.names).items()}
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

    files = [meanings_of(mask, background) for mask in masks]
    follow_placeholders(files, masks, declared)
    read_colours(files, masks, legend, background)
    white = join_whites(files, declared, ignore, background)
    if white and are_one_class({white, background}):
        background = white
    labels, id_of_members = join_names(files, declared, parse_classes(options.classes), background)
    ignore = ignore or id_of_members.get(frozenset(["ignore"]))

    moves = [
        file.ids
        | {value: id_of_members[members_named(names)] for value, names in file.names.items()}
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


def _in_memory(labels: Labels, present: set[int], background: int, ignore: int | None) -> Labels:
    """With a name for every id, and the background changed places with 0."""
    known = replace(labels, background=background, ignore=ignore).swapped()
    ids = {known.stored_id(i) for i in (present | set(labels.names)) - {background, ignore}}
    names = Labels.of_ids(ids, known.names, background).names
    others = {name: (i,) for i, name in names.items() if i not in known.names and known.structures}
    return replace(known, names=names, structures=known.structures | others).only(ids)
