"""Files that are the channels of one image, where no mask shows which belong together."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from lapformer.data.dataset import Case
from lapformer.data.names import NUMBERED_CHANNEL, folded
from lapformer.errors import LapformerError, listing
from lapformer.io import Source, read_image


def join_channels(cases: Sequence[Case], names: Sequence[str], count: int) -> list[Case]:
    """Join single files that are the channels of one case: `a_t1` and `a_t2`, or `a_0000`…"""
    if count < 2:
        return list(cases)
    groups: dict[tuple[object, str], list[tuple[str, Case]]] = defaultdict(list)
    whole = []
    for case in cases:
        is_single = len(case.images) == 1 and not case.channels and not case.masks
        cut = _cut_channel(case.name, names, count) if is_single else None
        if cut:
            groups[case.split, cut[0]].append((cut[1], case))
        else:
            whole.append(case)
    numbered_on = {
        match[1] for case in whole if (match := NUMBERED_CHANNEL.fullmatch(case.name))
    }  # numbers that run past the channels count frames or cases
    has_whole_case = any(len(group) >= max(2, len(names) or count) for group in groups.values())
    for (_, stem), group in groups.items():
        group.sort(key=lambda member: member[0])
        first = group[0][1]
        is_named = not group[0][0].isdigit()
        are_channels = (has_whole_case or is_named) and stem not in numbered_on
        if are_channels and not _is_colour(first.images[0]):
            name = stem or first.images[0].location.absolute().parent.name
            images = tuple(case.images[0] for _, case in group)
            whole.append(
                replace(first, name=name, images=images, channels=tuple(t for t, _ in group))
            )
        else:
            whole += [case for _, case in group]
    return whole


def _cut_channel(name: str, channel_names: Sequence[str], count: int) -> tuple[str, str] | None:
    """(the case, the channel) in a file's name."""
    for channel in sorted(channel_names, key=len, reverse=True):
        alone = rf"(?<![^\W_]){re.escape(channel)}(?![^\W_])"
        if re.search(alone, name, re.IGNORECASE):
            pieces = re.split(alone, name, flags=re.IGNORECASE)
            return "_".join(filter(None, (piece.strip("-_ .") for piece in pieces))), channel
    match = NUMBERED_CHANNEL.fullmatch(name)
    return (match[1], match[2]) if match and int(match[2]) < count else None


def _is_colour(source: Source) -> bool:
    """Photos called `IMG_0000` to `IMG_0002` have their channels already."""
    try:
        return source.format in ("picture", "tiff") and len(read_image(source).array) > 1
    except LapformerError:
        return False


def in_order(case: Case, names: Sequence[str], count: int) -> Case:
    """The images that the model wants, in its order: by name, else by number or as listed."""
    files = dict(zip(map(folded, case.channels), case.images, strict=False))
    wanted = [folded(name) for name in names]
    if all(tag.isdigit() for tag in files) and not files.keys() & set(wanted):
        files = {
            wanted[int(tag)] if int(tag) < len(wanted) else tag: file for tag, file in files.items()
        }
    if wanted and all(name in files for name in wanted):
        return replace(case, images=tuple(files[name] for name in wanted), channels=tuple(names))
    is_misnamed = wanted and files and count > 1 and (len(files) > 1 or files.keys() <= set(wanted))
    are_numbers = all(name.isdigit() for name in wanted) and len(case.images) == count
    if (is_misnamed and not are_numbers) or (len(case.images) > 1 and len(case.images) != count):
        has = listing(case.channels or (image.name for image in case.images), 8)
        raise LapformerError(
            f"{case.name} has the channels {has}, and the model needs {listing(names, 8) or count}."
            " Name the files after them, or say which they are with --images or in a manifest."
        )
    return case
