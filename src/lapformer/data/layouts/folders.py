"""Data sets that only the names of their folders and files describe."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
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

_PATIENT_FOLDERS_FROM = 5  # fewer folders than this are more likely sites or diagnoses


@dataclass(frozen=True)
class _Place:
    """What the folders above a file say. `context` are those, such as a patient's, that say
    neither which split it is in nor whether it is a mask."""

    split: SplitName | None = None
    holds_masks: bool | None = None
    context: tuple[str, ...] = ()


def read_folders(root: Path, options: ReadOptions) -> Dataset:
    """Paired folders, mixed folders and TransUNet's files, with or without split folders."""
    found = find_sources([root], options, segmentations=True)
    parents = {source.location.parent for source in found.sources if source.location != root}
    places = {parent: _place(parent.relative_to(root).parts) for parent in parents}
    is_paired = any(place.holds_masks for place in places.values())
    contexts = [set(place.context) for place in places.values()]
    everywhere = set.intersection(*contexts) if contexts else set()

    cases: list[Case] = []
    images: dict[SplitName | None, list[Source]] = defaultdict(list)
    masks: dict[SplitName | None, list[Source]] = defaultdict(list)
    for source in found.sources:
        place, name = places.get(source.location.parent, _Place()), _own_name(source)
        says_mask = source.format == "dicom_seg" or not MASK_WORDS.isdisjoint(words(name))
        context = (part for part in place.context if part not in everywhere and part not in name)
        source = replace(source, name="_".join([*context, name]))
        if source.format == "arrays" and not is_paired:
            cases.append(Case(source.name, (source,), source, place.split, patient_of(source.name)))
        else:
            is_mask = (
                place.holds_masks if is_paired and place.holds_masks is not None else says_mask
            )
            (masks if is_mask else images)[place.split].append(source)
    layout = "paired folders" if is_paired else "TransUNet" if cases else "mixed folder"

    unpaired: list[Source] = []
    for split, sources in images.items():
        # One folder of masks may serve every split.
        shelf = split if split in masks or None in images else None
        matched, lone_images, masks[shelf] = match_cases(sources, masks[shelf], split)
        cases += matched
        unpaired += lone_images
    unpaired += [mask for lone_masks in masks.values() for mask in lone_masks]
    if len({place.context for place in places.values()}) >= _PATIENT_FOLDERS_FROM:
        for index, case in enumerate(cases):
            if folders := places.get(case.images[0].location.parent, _Place()).context:
                cases[index] = replace(case, patient=patient_of("/".join(folders)))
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
) -> tuple[list[Case], list[Source], list[Source]]:
    """(cases, lone images, lone masks). Without `channels`, the count that pairs most files."""
    if channels is None:
        counts = dict.fromkeys([1, numbered_channels(images)])
        tries = [match_cases(images, masks, split, count) for count in counts]
        return min(tries, key=lambda result: len(result[1]) + len(result[2]))
    groups = {
        replace(group[0], name=name): group for name, group in group_channels(images, channels)
    }
    pairs, lone_images, lone_masks = pair(list(groups), masks)
    cases = []
    for first, mask in pairs:
        name = mask.name if first.name == f"{mask.name}_0000" else first.name
        cases.append(Case(name, groups[first], mask, split, patient_of(name)))
    return cases, [source for first in lone_images for source in groups[first]], lone_masks


def _own_name(source: Source) -> str:
    """The name without the folders that the search put in front to tell namesakes apart."""
    stem = split_suffix(source.location)[0]
    series = re.search(r"_series[\d_]*$", source.name) if source.format == "dicom" else None
    return (stem or source.name) + (series[0] if series and not stem.endswith(series[0]) else "")


def _place(folders: Sequence[str]) -> _Place:
    """The innermost folder that says something decides."""
    place = _Place()
    for folder in folders:
        terms = words(folder)
        says_masks = not MASK_WORDS.isdisjoint(terms)
        says_role = says_masks or not IMAGE_WORDS.isdisjoint(terms)
        split = split_named(folder)
        # `img0001` and `test_12` are cases; `train2017` and `test_vol_h5` are not.
        is_case = re.search(r"\d$", folder) and not re.search(r"(h5|[a-z]20\d\d)$", folder)
        if is_case or not (says_role or split):
            place = replace(place, context=(*place.context, folder))
        else:
            holds_masks = says_masks if says_role else place.holds_masks
            place = replace(place, split=split or place.split, holds_masks=holds_masks)
    return place
