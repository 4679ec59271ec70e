"""Data sets with a `dataset.json`: nnU-Net v2 and the Medical Segmentation Decathlon."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from lapformer.data.dataset import Case, Dataset, SplitName
from lapformer.data.layouts.folders import match_cases, read_folders
from lapformer.data.layouts.listed import Row, read_listed
from lapformer.errors import LapformerError
from lapformer.io import ReadOptions, Source, find_sources

_SPLIT_OF_LIST: dict[str, SplitName | None] = {
    "training": None,
    "validation": "val",
    "test": "test",
}


def read_described(file: Path, options: ReadOptions) -> Dataset:
    root = file.parent
    with _understanding(file):
        description = json.loads(file.read_bytes())
        names = _class_names(description.get("labels", {}), file)
        channels = description.get("channel_names") or description.get("modality") or {}
        if isinstance(channels, dict):
            channels = [channels[index] for index in sorted(channels, key=int)]
        channels = tuple(map(str, [channels] if isinstance(channels, str) else channels))
        rows = list(_listed_rows(description))
    # nnU-Net v1 lists files without their channel numbers, so those are found by folder too.
    if rows and not any((root / "imagesTr").glob("*_0000.*")):
        dataset = read_listed(file, "Decathlon", rows, options)
    elif (root / "imagesTr").is_dir():
        dataset = _read_nnunet_folders(root, len(channels) or None, options)
    else:
        dataset = read_folders(root, options)
    ignore_label = next((i for i, name in names.items() if name.casefold() == "ignore"), None)
    return replace(
        dataset,
        class_names={i: name for i, name in sorted(names.items()) if i not in (0, ignore_label)},
        ignore_label=ignore_label,
        channel_names=channels,
        folds=_folds(root / "splits_final.json"),
    )


@contextmanager
def _understanding(file: Path) -> Iterator[None]:
    try:
        yield
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise LapformerError(f"{file} is not valid JSON: {error}.") from error
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise LapformerError(
            f"{file} is not laid out as nnU-Net or the Decathlon write it ({error!r})."
        ) from error


def _class_names(labels: dict[str, Any], file: Path) -> dict[int, str]:
    if all(key.strip().isdigit() for key in labels):
        return {int(key): str(name).strip() for key, name in labels.items()}
    names = {}
    for name, value in labels.items():
        ids = value if isinstance(value, list) else [value]
        if len(ids) > 1:
            raise LapformerError(
                f"In {file}, '{name}' is a region of several ids, and a voxel can have only one "
                "class. Give each id a name of its own."
            )
        names[int(ids[0])] = name.strip()
    return names


def _listed_rows(description: dict[str, Any]) -> Iterator[Row]:
    for key, split in _SPLIT_OF_LIST.items():
        for entry in description.get(key) or []:
            if key == "training" or (isinstance(entry, dict) and "label" in entry):
                images = entry["image"] if isinstance(entry["image"], list) else [entry["image"]]
                yield Row(f"'{key}'", tuple(map(str, images)), str(entry["label"]), split)


def _read_nnunet_folders(root: Path, channels: int | None, options: ReadOptions) -> Dataset:
    cases: list[Case] = []
    unpaired: list[Source] = []
    errors: tuple[str, ...] = ()
    parts: dict[str, SplitName | None] = {"Tr": None, "Ts": "test"}
    for part, split in parts.items():
        if split is None or (root / f"labels{part}").is_dir():
            images = find_sources([root / f"images{part}"], options)
            masks = find_sources([root / f"labels{part}"], options)
            matched, lone_images, lone_masks = match_cases(
                images.sources, masks.sources, split, channels
            )
            cases += matched
            unpaired += lone_images + lone_masks
            errors += images.errors + masks.errors
    return Dataset(root, "nnU-Net", tuple(cases), unpaired=tuple(unpaired), errors=errors)


def _folds(file: Path) -> tuple[tuple[str, ...], ...]:
    if not file.is_file():
        return ()
    with _understanding(file):
        return tuple(tuple(map(str, fold["val"])) for fold in json.loads(file.read_bytes()))
