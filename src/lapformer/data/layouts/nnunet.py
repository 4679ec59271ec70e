"""Data sets with a `dataset.json`: nnU-Net and the Medical Segmentation Decathlon."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from lapformer.data.dataset import Case, Dataset, Fold, Legend, MaskFile
from lapformer.data.layouts.contents import Exclude, Listing, list_files, listing_of
from lapformer.data.layouts.folders import read_folders
from lapformer.data.layouts.listed import Row, listed_path, read_listed
from lapformer.data.layouts.readings import corrections_note
from lapformer.data.names import SplitName, says_mask, split_named
from lapformer.data.options import DataOptions
from lapformer.data.pairing import pair
from lapformer.errors import LapformerError, listing
from lapformer.io import find_sources
from lapformer.labels import Labels, is_background

DESCRIPTION = "dataset.json"
_FOLDERS = ("imagesTr", "labelsTr", "imagesTs", "labelsTs")
_SPLIT_OF_LIST: dict[str, SplitName] = {"training": "train", "validation": "val", "test": "test"}


def read_described(file: Path, options: DataOptions, exclude: Exclude = None) -> Dataset:
    root = file.parent
    with _understanding(file):
        description = json.loads(file.read_bytes())
        channels = description.get("channel_names") or description.get("modality") or {}
        if isinstance(channels, dict):
            channels = [channels[index] for index in sorted(channels, key=int)]
        channels = tuple(map(str, [channels] if isinstance(channels, str) else channels))
        rows = list(_listed_rows(description, file))
        ending = str(description.get("file_ending") or "")

    if options.images or options.masks:
        dataset = read_folders(list_files(root, options, exclude), options)
    elif "dataset" in description:
        dataset = read_listed(file, "nnU-Net", rows, options.reading)
    # nnU-Net v1 lists its files without their channel numbers.
    elif any((root / "imagesTr").glob("*_0000.*")):
        dataset = _read_nnunet_folders(root, ending, options, exclude)
    elif rows:
        dataset = _with_new_masks(read_listed(file, "Decathlon", rows, options.reading), options)
    else:
        dataset = read_folders(list_files(root, options, exclude), options)
    if len(set(channels)) < len(channels):  # such as "zscore" for each
        channels = tuple(f"{name}_{number:04}" for number, name in enumerate(channels))
    cases = [_with_channel_names(case, channels) for case in (*dataset.cases, *dataset.unlabelled)]
    is_ours = all(set(case.channels) <= set(channels) for case in cases if case.masks)
    return replace(
        dataset.holding(cases),
        legend=legend_in(file),
        channel_names=channels if is_ours else (),
        folds=_folds(root / "splits_final.json"),
    )


def legend_in(file: Path) -> Legend:
    """The labels as {id: name}, or as {name: id}, where a region has a list of ids."""
    with _understanding(file):
        labels = json.loads(file.read_bytes()).get("labels", {})
        if all(key.strip().isdigit() for key in labels):
            return Legend(
                Labels.declared({int(i): str(name).strip() for i, name in labels.items()})
            )
        regions = {
            name.strip(): [int(i) for i in (ids if isinstance(ids, list) else [ids])]
            for name, ids in labels.items()
        }
        if all(len(ids) == 1 for ids in regions.values()):
            return Legend(Labels.declared({ids[0]: name for name, ids in regions.items()}))
        ignore = next((ids[0] for name, ids in regions.items() if name == "ignore"), None)
        regions = {
            name: ids
            for name, ids in regions.items()
            if name != "ignore" and ids != [0] and not is_background(name)
        }
        return Legend(replace(Labels.of_regions(regions), ignore=ignore))


@contextmanager
def _understanding(file: Path) -> Iterator[None]:
    try:
        yield
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise LapformerError(f"{file} is not valid JSON: {error}.") from error
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise LapformerError(
            f"{file} is not laid out as nnU-Net or the Decathlon write it ({error!r})."
        ) from error


def _listed_rows(description: dict[str, Any], file: Path) -> Iterator[Row]:
    for name, entry in (description.get("dataset") or {}).items():
        images = tuple(map(str, entry["images"]))
        yield Row(f"'{name}'", images, ((str(entry["label"]), ""),), "train", name=name)
    for key, split in _SPLIT_OF_LIST.items():
        for item in description.get(key) or []:
            entry = item if isinstance(item, dict) else {"image": item}
            listed = entry["image"] if isinstance(entry["image"], list) else [entry["image"]]
            images = tuple(map(str, listed))
            masks = ((str(entry["label"]), ""),) if "label" in entry else ()
            # The unlabelled test images are often not downloaded.
            if masks or listed_path(file, images[0]).exists():
                yield Row(f"'{key}'", images, masks, split)


def _with_new_masks(dataset: Dataset, options: DataOptions) -> Dataset:
    """A mask that was saved among the listed ones, under a listed image's name, is a correction."""
    listed = {mask.source.location for case in dataset.cases for mask in case.masks}
    folders = sorted(
        folder for folder in {path.parent for path in listed} if says_mask(folder.name)
    )
    found = find_sources(folders, options.reading, exclude=listed.__contains__)
    cases = {case.images[0]: case for case in (*dataset.cases, *dataset.unlabelled)}
    pairs, others, _ = pair(found.sources, list(cases))
    for mask, image in pairs:
        case = cases[image]
        split = case.split if case.masks else split_named(mask.location.parent.name) or case.split
        cases[image] = replace(case, masks=(MaskFile(mask),), split=split)
    notes = [corrections_note([mask.location.name for mask, _ in pairs])] if pairs else []
    if others:
        names = listing((mask.location.name for mask in others), 3)
        notes.append(f"Left out, as {DESCRIPTION} does not list them ({len(others)}): {names}.")
    return replace(dataset.holding(cases.values()), notes=tuple(notes))


def _read_nnunet_folders(
    root: Path, ending: str, options: DataOptions, exclude: Exclude
) -> Dataset:
    """Exactly nnU-Net's rule: `CASE_0000` and its further channels go with the mask `CASE`."""
    folders = [root / name for name in _FOLDERS if (root / name).is_dir()]
    files = listing_of(root, folders, options, exclude)
    regular = {(e.folders, e.stem) for e in files.entries if e.suffix.endswith(ending)}
    # A corrected mask may come in another format.
    entries = [
        entry
        for entry in files.entries
        if entry.suffix.endswith(ending)
        or (
            entry.place.holds_masks
            and (entry.is_edited or (entry.folders, entry.stem) not in regular)
        )
    ]
    images = f"images{{split}}/{{case}}_{{channel}}{ending or '.*'}"
    has_masks = any(entry.folders[0].startswith("labels") for entry in entries)
    patterns = options.but(images=images, masks="labels{split}/{case}.*" if has_masks else None)
    dataset = read_folders(Listing(root, entries, files.found), patterns)
    return replace(dataset, layout="nnU-Net")


def _with_channel_names(case: Case, names: tuple[str, ...]) -> Case:
    """`_0001` is the second name; files that are listed come in the names' order."""
    if case.channels and all(tag.isdigit() and int(tag) < len(names) for tag in case.channels):
        if len(case.images) == 1 and len(names) == 3 and case.images[0].format != "nifti":
            return replace(case, channels=())  # R, G and B in one file
        return replace(case, channels=tuple(names[int(tag)] for tag in case.channels))
    if not case.channels and len(case.images) == len(names):
        return replace(case, channels=names)
    return case


def _folds(file: Path) -> tuple[Fold, ...]:
    if not file.is_file():
        return ()
    with _understanding(file):
        return tuple(
            Fold(tuple(map(str, fold["val"])), tuple(map(str, fold.get("train", ()))))
            for fold in json.loads(file.read_bytes())
        )
