"""Listing what lies in a data set's folders, without our own results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lapformer.data.layouts.annotations import per_picture, read_annotations
from lapformer.data.layouts.entries import Entry, entries_of
from lapformer.data.layouts.patterns import Pattern
from lapformer.data.names import says_mask
from lapformer.data.options import DataOptions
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
    images, masks = given_patterns(root, options)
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


def given_patterns(root: Path, options: DataOptions) -> tuple[Pattern | None, Pattern | None]:
    return (
        Pattern(options.images, "images", root) if options.images else None,
        Pattern(options.masks, "masks", root) if options.masks else None,
    )
