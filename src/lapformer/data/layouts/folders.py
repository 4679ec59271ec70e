"""Data sets that patterns describe, or only the names of their folders and files."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from lapformer.data.dataset import GUESSED, Dataset
from lapformer.data.layouts.by_names import match_by_names
from lapformer.data.layouts.contents import Listing, given_patterns
from lapformer.data.layouts.describing import options_text, patterns_of, sample_of
from lapformer.data.layouts.entries import Entry, Match
from lapformer.data.layouts.patterns import Pattern, Selection, match_by_fields, select, with_fields
from lapformer.data.layouts.readings import (
    Remarks,
    masks_in_disguise,
    settle_given,
    settle_guessed,
    without_byproducts,
)
from lapformer.data.layouts.table import table_of
from lapformer.data.names import says_mask
from lapformer.data.options import DataOptions
from lapformer.errors import LapformerError, listing


def read_folders(files: Listing, options: DataOptions) -> Dataset:
    """Take each side from its pattern if it has one, and else from what the names say."""
    remarks = Remarks()
    image_pattern, mask_pattern = given_patterns(files.root, options)
    if image_pattern or mask_pattern:
        matches, lone, images = _given(files, image_pattern, mask_pattern, remarks)
        layout = "as given"
    else:
        matches, lone, images = _guessed(files.entries, remarks)
        layout = GUESSED
    labelled = [match for match in matches if match.masks]

    @cache
    def patterns() -> str:
        if options.images and options.masks:
            return options_text((options.images, options.masks))
        for with_modalities in (False, True) if labelled else ():
            derived = patterns_of(labelled, with_modalities)
            both = (options.images or derived[0], options.masks or derived[1])
            if _reproduces(files, both, labelled):
                return options_text(both)
        return ""

    return table_of(files, layout, matches, lone, images, remarks, patterns)


def _roles(entries: Sequence[Entry]) -> tuple[list[Entry], list[Entry]]:
    """(images, masks). Where there are folders of masks, the folders decide."""
    is_paired = any(entry.place.holds_masks and not entry.is_drawn for entry in entries)
    images: list[Entry] = []
    masks: list[Entry] = []
    for entry in entries:
        is_mask = entry.place.holds_masks if is_paired else None
        if is_mask is None:
            is_mask = says_mask(entry.stem)
        (masks if is_mask or entry.is_drawn else images).append(entry)
    return images, masks


def _guessed(
    entries: Sequence[Entry], remarks: Remarks
) -> tuple[list[Match], list[Entry], list[Entry]]:
    """(matches, masks without an image, images)."""
    images, masks = _roles(without_byproducts(entries, remarks))
    whole = []
    if not any(mask.source.format == "arrays" for mask in masks):
        # NPZ and HDF5 files hold the label beside the image.
        whole = [Match([each], [each]) for each in images if each.source.format == "arrays"]
    matches, lone = match_by_names(images, masks)
    matches = settle_guessed(matches, remarks)
    if not matches:
        matches = whole
    if not matches:
        masks_in_disguise(images, remarks)
    return matches, lone, images


def _given(
    files: Listing, image_pattern: Pattern | None, mask_pattern: Pattern | None, remarks: Remarks
) -> tuple[list[Match], list[Entry], list[Entry]]:
    """(matches, masks without an image, images)."""
    images, masks = _sides(files, image_pattern, mask_pattern, remarks)
    if image_pattern and mask_pattern and image_pattern.fields & mask_pattern.fields - {"split"}:
        matches, lone = match_by_fields(images, masks, (image_pattern, mask_pattern))
        return settle_given(matches, remarks), lone, []
    listed = [with_fields(image, readings[0]) for image, readings in images.items()]
    drawn = [with_fields(mask, readings[0]) for mask, readings in masks.items()]
    matches, lone = match_by_names(listed, drawn)
    if image_pattern and image_pattern.fields & {"case", "patient"}:
        matches = _with_channels(matches, listed)
    matches = settle_guessed(matches, remarks, bool(image_pattern), bool(mask_pattern))
    return matches, lone, listed


def _sides(
    files: Listing, image_pattern: Pattern | None, mask_pattern: Pattern | None, remarks: Remarks
) -> tuple[Selection, Selection]:
    """(images, masks). A side without a pattern is found by its names."""
    entries = files.entries
    masks: Selection = {}
    if mask_pattern:
        masks = _selected(files, entries, mask_pattern, "masks")
        if any(mask.source.is_segmentation for mask in masks):  # `*.dcm` matches the scan too
            masks = {mask: read for mask, read in masks.items() if mask.source.format != "dicom"}
        entries = [e for e in entries if e not in masks or e.source.format == "arrays"]
    if image_pattern:
        images = _selected(files, [e for e in entries if not e.is_drawn], image_pattern, "images")
    else:
        images = {image: [{}] for image in _roles(without_byproducts(entries, remarks))[0]}
    if not mask_pattern:
        masks = _masks_beside(images, without_byproducts(entries, remarks))
    if masks.keys() == images.keys():  # NPZ and HDF5 files hold the label beside the image
        return images, masks
    return {image: read for image, read in images.items() if image not in masks}, masks


def _masks_beside(images: Selection, entries: Sequence[Entry]) -> Selection:
    """Other files that are called masks; or else some of the images that are; or their labels."""
    masks = [mask for mask in _roles(entries)[1] if mask not in images]
    among_images = [image for image in _roles(list(images))[1] if says_mask(image.stem)]
    if not masks and len(among_images) < len(images):
        masks = among_images
    if masks:
        return {mask: [{}] for mask in masks}
    return images if all(image.source.format == "arrays" for image in images) else {}


def _with_channels(matches: Sequence[Match], images: Sequence[Entry]) -> list[Match]:
    """The images' own fields say which of them belong together, labelled or not."""

    def case_of(image: Entry) -> tuple[object, ...]:
        alone = None if image.tag else image
        return image.split, image.fields.get("patient"), image.fields.get("case"), alone

    cases: dict[tuple[object, ...], Match] = {}
    for image in images:
        cases.setdefault(case_of(image), Match([])).images.append(image)
    for match in matches:
        cases[case_of(match.images[0])].masks += match.masks
        if not match.images[0].tag:
            cases[case_of(match.images[0])].images = match.images
    return list(cases.values())


def _selected(files: Listing, entries: Sequence[Entry], pattern: Pattern, role: str) -> Selection:
    if chosen := select(entries, pattern):
        return chosen
    there = {entry.folders[-1:]: entry.path for entry in files.entries}
    seen = f"There are files such as {listing(there.values(), 3)}."
    if not there:
        folders = sorted(path.name for path in files.root.glob("[!.]*"))
        seen = next(iter(files.found.errors), f"It holds {listing(folders) or 'nothing'}.")
    raise LapformerError(f'--{role} "{pattern.text}" matches nothing in {files.root}. {seen}')


def _reproduces(files: Listing, patterns: tuple[str, str], matches: Sequence[Match]) -> bool:
    """Whether these patterns give the very same cases."""

    def table(matches: Sequence[Match]) -> set[object]:
        return {
            (
                frozenset((image.path, image.stem, image.split) for image in match.images),
                frozenset((mask.path, mask.tag) for mask in match.masks),
            )
            for match in matches
            if match.masks
        }

    # They are tried on a sample of the cases, and on all files that are in no case.
    tried = sample_of(matches)
    untried = {e for match in set(matches).difference(tried) for e in (*match.images, *match.masks)}
    files = replace(files, entries=[entry for entry in files.entries if entry not in untried])
    remarks = Remarks()
    try:
        images, masks = given_patterns(
            files.root, DataOptions(images=patterns[0], masks=patterns[1])
        )
        again = _given(files, images, masks, remarks)[0]
    except LapformerError:
        return False
    return not remarks.ambiguities and table(again) == table(tried)
