"""Data sets that patterns describe, or only the names of their folders and files."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from lapformer.data.dataset import GUESSED, Case, Dataset
from lapformer.data.layouts.annotations import per_picture, read_annotations
from lapformer.data.layouts.by_names import match_by_names
from lapformer.data.layouts.describing import options_text, patterns_of, sample_of
from lapformer.data.layouts.entries import Entry, Match, entries_of
from lapformer.data.layouts.patterns import Pattern, Selection, match_by_fields, select, with_fields
from lapformer.data.layouts.readings import (
    Remarks,
    masks_in_disguise,
    settle_given,
    settle_guessed,
    without_byproducts,
)
from lapformer.data.names import is_generic, says_mask, shared_name, split_named
from lapformer.data.options import DataOptions
from lapformer.errors import LapformerError, listing
from lapformer.io import Found, find_sources

Exclude = Callable[[Path], bool] | None

_OUR_RESULTS = ("volumes.csv", "predictions.jsonl", "scores.json", "plan.json", "contact_sheet.png")
_OUR_FOLDERS = ("probabilities", "uncertainty", "report_files")


@dataclass(frozen=True)
class Listing:
    """All that lies in some folders."""

    root: Path
    entries: list[Entry]
    found: Found


def list_files(root: Path, options: DataOptions, exclude: Exclude = None) -> Listing:
    """What lies where the patterns point, or else under `root`, without our own results."""
    images, masks = _patterns(root, options)
    folders = {images.folder if images else root, masks.folder if masks else root}

    def is_excluded(path: Path) -> bool:
        if exclude and exclude(path):
            return True
        is_meant = path in folders or says_mask(path.name) or (images and masks)
        return not path.suffix and (is_our_folder(path) or (not is_meant and holds_results(path)))

    return listing_of(root, sorted(f for f in folders if f.is_dir()), options, is_excluded)


def listing_of(
    root: Path, paths: Sequence[Path], options: DataOptions, exclude: Exclude
) -> Listing:
    found = find_sources(paths, options.reading, segmentations=True, exclude=exclude)
    broken = list(found.errors)
    annotations = read_annotations(found.other_files, broken)
    entries: list[Entry] = []
    for entry in entries_of([*found.sources, *annotations], root):
        is_annotation = entry.source.format in ("coco", "labelme")
        entries += per_picture(entry, annotations[entry.source]) if is_annotation else [entry]
    read = {source.location for source in annotations}
    others = tuple(file for file in found.other_files if file not in read)
    return Listing(root, entries, replace(found, errors=tuple(broken), other_files=others))


def holds_results(folder: Path) -> bool:
    return any((folder / name).exists() for name in _OUR_RESULTS)


def is_our_folder(folder: Path) -> bool:
    """One that `predict` writes beside its masks."""
    return folder.name in _OUR_FOLDERS and holds_results(folder.parent)


def read_folders(files: Listing, options: DataOptions) -> Dataset:
    """Take each side from its pattern if it has one, and else from what the names say."""
    remarks = Remarks()
    image_pattern, mask_pattern = _patterns(files.root, options)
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


def table_of(
    files: Listing,
    layout: str,
    matches: Sequence[Match],
    lone_masks: Sequence[Entry],
    images: Sequence[Entry],
    remarks: Remarks,
    patterns: Callable[[], str] = str,
) -> Dataset:
    """The matches as cases. Those of `images` that are in none are unlabelled."""
    matched = {image.source for match in matches for image in match.images}
    matches = [*matches, *(Match([image]) for image in images if image.source not in matched)]
    cases = _with_splits_in_names(_cases(matches), remarks)
    kinds = Counter(file.suffix.lower() or "no suffix" for file in files.found.other_files)
    lone = [replace(m.source, name=m.wanted) if m.wanted else m.source for m in lone_masks]
    return Dataset(
        files.root,
        layout,
        tuple(case for case in cases if case.masks),
        tuple(case for case in cases if not case.masks),
        patterns,
        unpaired=tuple(lone),
        passed_over=dict(kinds.most_common()),
        notes=(*files.found.skipped, *remarks.notes),
        doubts=tuple(remarks.doubts),
        ambiguities=tuple(remarks.ambiguities),
        broken=files.found.errors,
    )


def _patterns(root: Path, options: DataOptions) -> tuple[Pattern | None, Pattern | None]:
    return (
        Pattern(options.images, "images", root) if options.images else None,
        Pattern(options.masks, "masks", root) if options.masks else None,
    )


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
        images, masks = _patterns(files.root, DataOptions(images=patterns[0], masks=patterns[1]))
        again = _given(files, images, masks, remarks)[0]
    except LapformerError:
        return False
    return not remarks.ambiguities and table(again) == table(tried)


def _cases(matches: Sequence[Match]) -> list[Case]:
    cases = []
    for match, (name, context) in zip(matches, _names(matches), strict=True):
        first, images = match.first, sorted(match.images, key=lambda image: image.tag)
        said_by_mask = next((mask.split for mask in match.masks if mask.split), None)
        cases.append(
            Case(
                name.strip(),
                tuple(replace(image.source, name=image.name(context)) for image in images),
                tuple(mask.as_mask() for mask in sorted(match.masks, key=lambda m: m.path)),
                first.split or said_by_mask,
                first.fields.get("patient", ""),
                tuple(image.tag for image in images if image.tag),
            )
        )
    return cases


def _names(matches: Sequence[Match]) -> list[tuple[str, list[str]]]:
    """Each case's name, and the folders that went into it: as few as tell all cases apart."""
    firsts = [match.first for match in matches]
    contexts = {first.place.context for first in firsts}
    everywhere = set.intersection(*map(set, contexts)) if len(matches) > 1 else set()
    sharing = Counter((first.split, first.place.context) for first in firsts)
    fielded = Counter((first.split, _field_name(first)) for first in firsts)

    def named(match: Match, depth: int) -> tuple[str, list[str]]:
        first = match.first
        folders = [f for f in first.place.context if f not in everywhere and f != first.tag]
        context = folders[-depth:] if depth else []
        if (name := _field_name(first)) and fielded[first.split, name] == 1:
            return name, folders
        if folders and not context and is_generic(first.stem):
            context = folders[-1:]
        return _name(match, context, sharing[first.split, first.place.context] == 1), context

    for depth in range(max(map(len, contexts), default=0) + 1):
        names = [named(match, depth) for match in matches]
        distinct = {(first.split, name) for first, (name, _) in zip(firsts, names, strict=True)}
        if len(distinct) == len(names):
            break
    return names


def _field_name(entry: Entry) -> str:
    patient, case = entry.fields.get("patient", ""), entry.fields.get("case", "")
    return case if patient in case else "_".join(filter(None, (patient, case)))


def _name(match: Match, context: Sequence[str], is_alone: bool) -> str:
    """`s0001/ct.nii.gz` is case `s0001`, and `a_t1` with `a_t2` is case `a`."""
    first = match.first
    name = first.name(context)
    if is_alone and (is_generic(first.stem) or first.stem == first.tag):
        if context:
            return replace(first, stem=context[-1]).name(context[:-1])
        if match.masks and (match.images or first.tag):  # the one case of a patient's folder
            above = reversed(first.source.location.absolute().parent.parts)
            return next((folder for folder in above if not is_generic(folder)), name)
    if first.tag and first.tag in name:
        head, _, tail = name.rpartition(first.tag)
        return "_".join(filter(None, (head.rstrip("-_ ."), tail.lstrip("-_ .")))) or name
    if match.masks and name == f"{match.masks[0].name(context)}_0000":
        return name.removesuffix("_0000")
    if len(match.images) > 1:
        return shared_name(image.name(context) for image in match.images) or name
    return name


def _with_splits_in_names(cases: list[Case], remarks: Remarks) -> list[Case]:
    """`train_1.bmp` beside `testA_1.bmp`, in one folder."""
    if any(case.split for case in cases):
        return cases
    splits = {case.name: split_named(case.name) for case in cases}
    of_labelled = {splits[case.name] for case in cases if case.masks}
    if len(set(splits.values()) - {None}) > 1 and None not in of_labelled:
        return [replace(case, split=splits[case.name]) for case in cases]
    if {None, "test"} <= of_labelled:
        tests = listing(case.name for case in cases if splits[case.name] == "test")
        remarks.doubts.append(
            f"Some cases are called like test cases, and have no split: {tests}. To keep them out "
            "of training, move them into a folder test, or list the split in a manifest."
        )
    return cases
