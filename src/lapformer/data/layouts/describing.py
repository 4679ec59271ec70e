"""Writing down, as patterns, a layout that was found by its names."""

import re
from collections.abc import Sequence

from lapformer.data.layouts.entries import Entry, Match
from lapformer.data.names import (
    as_whole,
    common_start,
    identity,
    is_modality,
    occurs_in,
    skeleton,
    split_named,
    words,
)

_SAMPLE = 200
_BOUNDARY = re.compile(r"\d+|[^\W\d_]+|.", re.DOTALL)
_FIELD = re.compile(r"(\{\w+\})")


def options_text(patterns: tuple[str, str]) -> str:
    """Ready to paste into a shell."""
    return '--images "{}" --masks "{}"'.format(*patterns)


def patterns_of(matches: Sequence[Match], with_modalities: bool = False) -> tuple[str, str]:
    """The narrowest patterns for the images and the masks. They may well take in other files.

    `with_modalities` lets a word such as `CT` be the {case}, where each patient has several.
    """
    images, masks = [], []
    for match in sample_of(matches):
        case = _common_part(match, with_modalities)
        images += [_template(entry, case, "{channel}") for entry in match.images]
        masks += [_template(entry, case, "{class}") for entry in match.masks]
    patterns = _merged(images), _merged(masks)
    # One {split} must read the same wherever it stands.
    image_pattern, mask_pattern = (re.sub(r"(\{split\}.*)\{split\}", r"\1*", p) for p in patterns)
    return image_pattern, mask_pattern


def sample_of(matches: Sequence[Match]) -> list[Match]:
    """Some hundred, spread over all, and one of each shape of name."""
    unusual = {_shape(match): match for match in matches}
    return [*matches[:: max(1, len(matches) // _SAMPLE)], *list(unusual.values())[:_SAMPLE]]


def kind_of(entry: Entry, match: Match) -> tuple[str, ...]:
    """Equal for the files that play the same part in their cases."""
    names = _template(entry, _common_part(match), "*")[:-1]
    for_all = {
        name
        for other in (*match.images, *match.masks)
        if other is not entry
        for name in other.folders
    }
    own = [name for name in names[:-1] if name not in for_all and not split_named(name)]
    stem = [word for word in words(names[-1]) if not split_named(word)]
    return (*own, *stem, entry.source.format)


def _shape(match: Match) -> tuple[object, ...]:
    files = (*match.images, *match.masks)
    return tuple((entry.split, skeleton(entry.path)[-12:], len(entry.folders)) for entry in files)


def _common_part(match: Match, with_modalities: bool = False) -> str:
    """The longest piece of one of the image's names that every file of the case has."""
    first, *others = files = [*match.images, *match.masks]
    if any(mask.source.format == "coco" for mask in match.masks):
        return first.stem
    tags = {entry.tag for entry in files}
    paths = ["/".join([*entry.folders, entry.stem]) for entry in others]
    for name in (first.stem, *reversed(first.place.context)):
        pieces = _BOUNDARY.findall(name)
        spans = (
            "".join(pieces[start:end])
            for start in range(len(pieces))
            for end in range(start + 1, len(pieces) + 1)
            if start == 0 or pieces[start].isalnum()
            if pieces[end - 1].isalnum() or pieces[end - 1] == ")"
        )
        for span in sorted(spans, key=len, reverse=True):
            says_whose = identity(span) and not (split_named(span) and span.isalpha())
            if not says_whose or span in tags or (is_modality(span) and not with_modalities):
                continue
            if all(occurs_in(span, path) for path in paths):
                return span
    return ""


def _template(entry: Entry, case: str, tag_field: str) -> list[str]:
    """The names on a file's path, with fields in them, and last its suffix."""
    names = [*entry.folders, entry.stem]
    if entry.source.format == "coco":  # one file for all cases
        return [*names, entry.suffix]
    for position, name in enumerate(names):
        is_own = position == len(entry.folders) or name in entry.place.context
        if case and (position == len(entry.folders) or len(case) > 2 or name == case):
            # A short number recurs by chance, as in `1_manual1`.
            name = as_whole(case).sub("{case}", name, count=1)
        if entry.tag and is_own:
            pieces = _FIELD.split(name)
            if found := list(as_whole(entry.tag).finditer(pieces[-1])):
                start, end = found[-1].span()
                name = "".join([*pieces[:-1], pieces[-1][:start], tag_field, pieces[-1][end:]])
            else:
                name = as_whole(entry.tag).sub(tag_field, pieces[0], count=1) + "".join(pieces[1:])
        names[position] = name
    return [*names, entry.suffix.lower()]


def _merged(templates: Sequence[list[str]]) -> str:
    suffixes = {template[-1] for template in templates}
    suffix = suffixes.pop() if len(suffixes) == 1 else ".*"
    paths = [template[:-1] for template in templates]
    top: list[str] = []
    if len(set(map(len, paths))) > 1:
        top = common_start(path[:-1] for path in paths)
        depth = min(map(len, paths)) - len(top)
        top, paths = [*top, "**"], [path[-depth:] for path in paths]
    return "/".join([*top, *map(_merged_name, zip(*paths, strict=True))]) + suffix


def _merged_name(names: Sequence[str]) -> str:
    distinct = set(names)
    if len(distinct) == 1:
        return names[0]
    splits = {None if _FIELD.search(name) else split_named(name) for name in distinct}
    if len(splits) > 1 and None not in splits:
        return _merged_text(distinct, "{split}")
    cut = [_FIELD.split(name) for name in distinct]
    if len({tuple(pieces[1::2]) for pieces in cut}) > 1:
        return "*"
    return "".join(_merged_text(set(column), "*") for column in zip(*cut, strict=True))


def _merged_text(texts: set[str], wildcard: str) -> str:
    """What all begin and end with, in whole words, around the wildcard."""
    if len(texts) == 1:
        return next(iter(texts))
    cut = [re.findall(r"\d+|[A-Z]?[a-z]+|[^\W\d_]+|.", text, re.DOTALL) for text in texts]
    start = common_start(cut)
    end = common_start([pieces[len(start) :][::-1] for pieces in cut])[::-1]
    return "".join([*start, wildcard, *end])
