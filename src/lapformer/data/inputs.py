"""The cases that `predict` is given: loose files, folders, data sets and manifests."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from lapformer.data.dataset import GUESSED, Case, Dataset
from lapformer.data.layouts import TABLE_SUFFIXES, read_table
from lapformer.data.layouts.by_names import NUMBERED_CHANNEL
from lapformer.data.names import folded, says_mask
from lapformer.data.options import DataOptions
from lapformer.data.splits import split_cases
from lapformer.errors import LapformerError, listing
from lapformer.io import Source, find_sources, read_image

Part = Literal["train", "val", "test", "unlabelled"]


@dataclass(frozen=True)
class Inputs:
    """Cases with their images in the model's order, and a message for all that is left out."""

    cases: tuple[Case, ...]
    skipped: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()


def find_inputs(
    paths: Sequence[Path],
    options: DataOptions,
    *,
    split: Part | None = None,
    channel_names: Sequence[str] = (),
    channels: int = 1,
    exclude: Callable[[Path], bool] | None = None,
) -> Inputs:
    """Masks are never inputs, unless one is named as a file.

    Args:
        split: Only these cases of a data set; "val" are those that `train` holds back.
        channel_names, channels: Those of the model.
        exclude: Files and folders to pass over, such as earlier results.
    """
    cases: list[Case] = []
    skipped: list[str] = []
    errors: list[str] = []
    loose = []
    for path in paths:
        is_table = path.suffix.lower() in TABLE_SUFFIXES and path.is_file()
        dataset = read_table(path, options, exclude) if is_table or path.is_dir() else None
        if dataset and (is_table or split or options.images or _has_masks(dataset)):
            cases += _part(dataset, split, options)
            skipped += [note for note in dataset.notes if note.startswith(("Skipped", "Columns"))]
            errors += dataset.broken
        elif split and path.exists():
            raise LapformerError(f"--split needs a data set, and {path} is one file.")
        else:
            loose.append(path)
    if loose:
        found = find_sources(loose, options.reading, exclude=exclude)
        cases += [Case(source.name, (source,)) for source in found.sources]
        skipped += found.skipped
        errors += found.errors

    ready: dict[str, Case] = {}
    for case in sorted(_gathered(cases, channel_names, channels), key=lambda case: case.name):
        try:
            case = _in_order(case, channel_names, channels)
        except LapformerError as error:
            errors.append(str(error))
            continue
        name = case.name
        if folded(name) in ready and ready[folded(name)].images != case.images:
            name = f"{case.images[0].location.absolute().parent.name}_{name}"
            while folded(name) in ready:
                name += "_"
        ready[folded(name)] = replace(case, name=name)
    return Inputs(tuple(ready.values()), tuple(skipped), tuple(errors))


def _has_masks(dataset: Dataset) -> bool:
    """A scan that is merely called `label_study` is an input; one in a folder `masks` is not."""
    in_folder = any(says_mask(mask.location.parent.name) for mask in dataset.unpaired)
    is_listed = dataset.layout != GUESSED
    return bool(dataset.cases or (dataset.unlabelled and (in_folder or is_listed)))


def _part(dataset: Dataset, split: Part | None, options: DataOptions) -> list[Case]:
    if split is None:
        return [*dataset.cases, *dataset.unlabelled]
    sides = split_cases(dataset, options).by_name()
    if split == "unlabelled":
        chosen = list(dataset.unlabelled)
    else:
        chosen = [replace(c, split=split) for c in dataset.cases if sides.get(c.name) == split]
        if split == "test" or not chosen:
            chosen += [case for case in dataset.unlabelled if case.split == split]
    if not chosen:
        there = sorted({*sides.values(), *(["unlabelled"] if dataset.unlabelled else [])})
        raise LapformerError(
            f"{dataset.root} has no {split} case. It has: {listing(there) or 'no image'}."
        )
    return chosen


def _gathered(cases: Sequence[Case], names: Sequence[str], count: int) -> list[Case]:
    """Join single files that are the channels of one case: `a_t1` and `a_t2`, or `a_0000`…"""
    if count == 1 and not names:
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
        are_channels = count > 1 and (has_whole_case or is_named) and stem not in numbered_on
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


def _in_order(case: Case, names: Sequence[str], count: int) -> Case:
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
