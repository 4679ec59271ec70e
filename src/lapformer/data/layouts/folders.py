"""Data sets that only the names of their folders and files describe."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lapformer.data.dataset import Case, Dataset, SplitName
from lapformer.data.pairing import (
    IMAGE_WORDS,
    MASK_WORDS,
    group_channels,
    numbered_channels,
    pair,
    patient_of,
    split_named,
    words,
)
from lapformer.io import ReadOptions, Source, find_sources
from lapformer.io.source import split_suffix


def read_folders(root: Path, options: ReadOptions) -> Dataset:
    """Paired folders, mixed folders and TransUNet's files, with or without split folders."""
    found = find_sources([root], options, segmentations=True)
    cases, layout = [], "mixed folder"
    shelves: dict[SplitName | None, tuple[list[Source], list[Source]]] = defaultdict(
        lambda: ([], [])
    )
    places: dict[Path, tuple[SplitName | None, bool | None, list[str]]] = {}
    for source in found.sources:
        location = source.location
        if location.parent not in places:
            folders = () if location == root else location.parent.relative_to(root).parts
            places[location.parent] = _read_folder_names(folders)
        split, in_mask_folder, context = places[location.parent]
        own_name = source.name if source.format == "dicom" else split_suffix(location)[0]
        if source.format == "arrays":
            cases.append(Case(own_name, (source,), source, split, patient_of(own_name)))
            layout = "TransUNet"
            continue
        if in_mask_folder:
            layout = "paired folders"
        is_mask = source.format == "dicom_seg" or bool(MASK_WORDS.intersection(words(own_name)))
        if source.format == "dicom" and len(source.paths) > 1 and location != root:
            own_name = location.name + source.name.rpartition(location.name)[2]
        # Folders such as a patient's are part of the name, unless the file repeats them.
        name = "_".join([*(part for part in context if part not in own_name), own_name])
        shelves[split][bool(in_mask_folder or is_mask)].append(replace(source, name=name))

    unpaired = []
    for split, (images, masks) in shelves.items():
        matched, left_over = match_cases(images, masks, split)
        cases += matched
        unpaired += left_over
    return Dataset(
        root,
        layout,
        tuple(cases),
        unpaired=tuple(unpaired),
        skipped=found.skipped,
        errors=found.errors,
    )


def match_cases(
    images: Sequence[Source],
    masks: Sequence[Source],
    split: SplitName | None,
    channels: int | None = None,
) -> tuple[list[Case], list[Source]]:
    """(cases, unpaired files). Without `channels`, the count that leaves fewest unpaired."""
    if channels is None:
        counts = dict.fromkeys([1, numbered_channels(images)])
        tries = [match_cases(images, masks, split, count) for count in counts]
        return min(tries, key=lambda result: len(result[1]))
    groups = {
        replace(group[0], name=name): group for name, group in group_channels(images, channels)
    }
    pairs, lone_images, lone_masks = pair(list(groups), masks)
    cases = []
    for first, mask in pairs:
        name = mask.name if first.name == f"{mask.name}_0000" else first.name
        cases.append(Case(name, groups[first], mask, split, patient_of(name)))
    return cases, [*(source for first in lone_images for source in groups[first]), *lone_masks]


def _read_folder_names(folders: Sequence[str]) -> tuple[SplitName | None, bool | None, list[str]]:
    """(the split, whether they hold masks, the folders that say neither). The innermost decides."""
    split, holds_masks, context = None, None, []
    for folder in folders:
        terms = words(folder)
        says_masks = bool(MASK_WORDS.intersection(terms))
        # `img0001` and `test_12` are cases; `ISIC2018_Task1_Training_Input` is not.
        is_case = bool(terms) and terms[-1].isdigit() and terms[-2:] != ["h", "5"]
        says_role = says_masks or bool(IMAGE_WORDS.intersection(terms))
        if is_case or not (says_role or split_named(folder)):
            context.append(folder)
            continue
        split = split_named(folder) or split
        holds_masks = says_masks if says_role else holds_masks
    return split, holds_masks, context
