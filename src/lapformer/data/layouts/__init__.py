"""From a folder, a `dataset.json` or a manifest to the table of cases. No image is decoded."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lapformer.data.channels import join_channels
from lapformer.data.dataset import Dataset, with_distinct_names
from lapformer.data.layouts.contents import Exclude, list_files
from lapformer.data.layouts.folders import read_folders
from lapformer.data.layouts.legends import with_legends
from lapformer.data.layouts.manifest import is_manifest, read_manifest
from lapformer.data.layouts.nnunet import DESCRIPTION, read_described
from lapformer.data.options import DataOptions
from lapformer.data.patients import with_patients
from lapformer.data.presets import preset_of
from lapformer.errors import LapformerError, counted, listing
from lapformer.files import Location, as_path
from lapformer.io import Source

TABLE_SUFFIXES = (".json", ".csv", ".tsv", ".txt")
_ADVICE = {
    **dict.fromkeys((".zip", ".tar", ".tgz", ".gz", ".7z", ".rar"), "Unpack the archives first."),
    ".xml": "Outlines in XML are not read: export them as COCO or as mask pictures.",
    ".xlsx": "Save a table of paths as CSV.",
}
_HOW_TO_SAY = (
    'Say where they are, as in --images "{case}/ct.nii.gz" --masks "{case}/seg.nii.gz"; or put '
    "them in images/ and masks/ under the same names; or list them in a CSV file with the "
    "columns image and mask."
)


def find_dataset(path: Location, options: DataOptions | None = None) -> Dataset:
    """The table of a labelled data set. It is refused if it has no case, or several readings."""
    dataset = read_table(as_path(path, "data"), options or DataOptions())
    if dataset.ambiguities:
        raise LapformerError(f"In {dataset.root}, {dataset.ambiguities[0]}")
    if not dataset.cases:
        faults = (*dataset.broken, *dataset.errors)
        raise LapformerError(faults[0] if faults else _why_empty(dataset))
    return dataset


def read_table(path: Path, options: DataOptions, exclude: Exclude = None) -> Dataset:
    """The table, whatever its faults. It may hold unlabelled cases alone."""
    dataset = _read_layout(path, options, exclude)
    if (preset := preset_of(options)) and dataset.cases:
        dataset = preset.arrange(dataset)
    return finished(dataset, options)


def finished(dataset: Dataset, options: DataOptions) -> Dataset:
    """Add what every layout needs: whole channels, a split for all, patients, names, legends."""
    dataset = _with_one_kind_of_split(_with_channels(dataset, options), options)
    given_from = "the patient column" if dataset.layout == "CSV manifest" else "the {patient} field"
    cases, patients_from = with_patients(dataset.cases, given_from)
    named = with_distinct_names([*cases, *dataset.unlabelled])
    return with_legends(replace(dataset.holding(named), patients_from=patients_from))


def _read_layout(path: Path, options: DataOptions, exclude: Exclude) -> Dataset:
    if not path.exists():
        raise LapformerError(f"{path} does not exist.")
    has_patterns = options.images or options.masks
    if path.is_file():
        if path.suffix.lower() not in TABLE_SUFFIXES:
            raise LapformerError(f"{path} is not a data set. Give a folder or a CSV manifest.")
        if path.suffix.lower() == ".json":
            return read_described(path, options, exclude)
        if has_patterns:
            raise LapformerError(f"{path} lists its own files. Leave out --images and --masks.")
        return read_manifest(path, options.reading)
    if (path / DESCRIPTION).is_file():
        return read_described(path / DESCRIPTION, options, exclude)
    tables = [] if has_patterns else sorted(path.glob("[!.]*.[cC][sS][vV]"))
    manifests = [file for file in tables if is_manifest(file)]
    if len(manifests) == 1:
        dataset = read_manifest(manifests[0], options.reading)
        note = f"The cases are those that {manifests[0].name} lists."
        return replace(dataset, notes=(note, *dataset.notes))
    dataset = read_folders(list_files(path, options, exclude), options)
    if manifests:
        doubt = (
            f"Several tables list files ({listing(file.name for file in manifests)}), and none is "
            "used. If they hold the split, join them into one with a split column."
        )
        return replace(dataset, doubts=(*dataset.doubts, doubt))
    return dataset


def _why_empty(dataset: Dataset) -> str:
    kinds = {
        "image": [case.images[0] for case in dataset.unlabelled],
        "mask": list(dataset.unpaired),
    }
    seen = [
        f"{counted(len(files), kind)} ({_examples(files, dataset.root)})"
        for kind, files in kinds.items()
        if files
    ]
    sentences = [f"{dataset.root} holds no image with a mask to match."]
    sentences += [f"It has {' and '.join(seen) or 'no image at all'}."]
    if dataset.passed_over:
        others = (f"{count} {suffix}" for suffix, count in dataset.passed_over.items())
        sentences += [f"Files of other kinds were passed over: {listing(others)}."]
        sentences += dict.fromkeys(_ADVICE[each] for each in dataset.passed_over if each in _ADVICE)
    return " ".join([*sentences, *dataset.notes[:2], *(dataset.doubts or [_HOW_TO_SAY])])


def _examples(files: Sequence[Source], root: Path) -> str:
    return listing(sorted(os.path.relpath(file.location, root) for file in files), 4)


def _with_channels(dataset: Dataset, options: DataOptions) -> Dataset:
    """Every labelled case must have every channel."""
    named = {channel for case in dataset.cases for channel in case.channels}
    channels = dataset.channel_names or tuple(sorted(named))
    lacking = {
        case: missing
        for case in dataset.cases
        if case.channels and (missing := [name for name in channels if name not in case.channels])
    }
    unlabelled = join_channels(dataset.unlabelled, channels, len(named))
    dataset = replace(dataset, unlabelled=tuple(unlabelled), channel_names=channels)
    if not lacking:
        return dataset
    examples = listing(f"{case.name} ({', '.join(missing)})" for case, missing in lacking.items())
    whole = tuple(case for case in dataset.cases if case not in lacking)
    if options.skip_incomplete:
        note = f"Left out, as they lack a channel ({len(lacking)}): {examples}."
        return replace(dataset, cases=whole, notes=(*dataset.notes, note))
    error = (
        f"A channel is missing in {counted(len(lacking), 'case')}: {examples}. Leave them out with "
        "--skip-incomplete, or name only the channels that all have with --images."
    )
    return replace(dataset, errors=(*dataset.errors, error))


def _with_one_kind_of_split(dataset: Dataset, options: DataOptions) -> Dataset:
    """A folder called `holdout` beside `train` must not be trained on by accident."""
    without = [case for case in dataset.cases if case.split is None]
    if len(without) in (0, len(dataset.cases)):
        return dataset
    if options.other_split == "skip":
        return replace(dataset, cases=tuple(case for case in dataset.cases if case.split))
    if split := options.other_split:
        cases = tuple(replace(case, split=case.split or split) for case in dataset.cases)
        return replace(dataset, cases=cases)
    examples = listing((case.images[0] for case in without if case.images), 2)
    error = (
        f"No split is given for {counted(len(without), 'case')}, though the others have one: "
        f"{examples}. Say what they are with --other-split train, val, test or skip."
    )
    return replace(dataset, errors=(*dataset.errors, error))
