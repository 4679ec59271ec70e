"""The cases that `predict` is given: loose files, folders, data sets and manifests."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from lapformer.data.channels import in_order, join_channels
from lapformer.data.dataset import GUESSED, Case, Dataset, with_distinct_names
from lapformer.data.layouts import TABLE_SUFFIXES, read_table
from lapformer.data.names import says_mask
from lapformer.data.options import DataOptions
from lapformer.data.parts import Part, cases_in
from lapformer.errors import LapformerError
from lapformer.io import Source, find_sources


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
            every = [*dataset.cases, *dataset.unlabelled]
            cases += cases_in(dataset, split, options) if split else every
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

    ready: dict[tuple[Source, ...], Case] = {}  # an input that is given twice counts once
    for case in join_channels(cases, channel_names, channels):
        try:
            ready.setdefault(case.images, in_order(case, channel_names, channels))
        except LapformerError as error:
            errors.append(str(error))
    return Inputs(tuple(with_distinct_names(list(ready.values()))), tuple(skipped), tuple(errors))


def _has_masks(dataset: Dataset) -> bool:
    """A scan that is merely called `label_study` is an input; one in a folder `masks` is not."""
    in_folder = any(says_mask(mask.location.parent.name) for mask in dataset.unpaired)
    is_listed = dataset.layout != GUESSED
    return bool(dataset.cases or (dataset.unlabelled and (in_folder or is_listed)))
