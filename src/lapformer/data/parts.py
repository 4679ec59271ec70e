"""The cases of one split, for the verbs that do not train."""

from dataclasses import replace
from typing import Literal

from lapformer.data.dataset import Case, Dataset
from lapformer.data.duplicates import Fingerprint, find_duplicates, fingerprint
from lapformer.data.names import SplitName
from lapformer.data.options import DataOptions
from lapformer.data.splits import split_cases
from lapformer.data.threads import read_each
from lapformer.errors import LapformerError, listing
from lapformer.io import read_channels

Part = Literal["train", "val", "test", "unlabelled"]


def cases_in(dataset: Dataset, part: Part, options: DataOptions) -> list[Case]:
    """Those that `train` would put there. Test images count also without their masks."""
    if part == "unlabelled":
        chosen = list(dataset.unlabelled)
    else:
        sides = _sides(dataset, options, with_copies=part != "test")
        chosen = [replace(c, split=part) for c in dataset.cases if sides.get(c.name) == part]
        if part == "test" or not chosen:
            chosen += [case for case in dataset.unlabelled if case.split == part]
    if not chosen:
        there: list[str] = sorted(set(_sides(dataset, options, part == "val").values()))
        there += ["unlabelled"] if dataset.unlabelled else []
        raise LapformerError(
            f"{dataset.root} has no {part} case. It has: {listing(there) or 'no image'}."
        )
    return chosen


def _sides(
    dataset: Dataset, options: DataOptions, with_copies: bool = False
) -> dict[str, SplitName]:
    """Copies stay together in a split that we make, so only the images can tell that split."""

    def read(case: Case) -> tuple[str, Fingerprint]:
        return case.name, fingerprint(read_channels(case.images, options.reading))

    split = split_cases(dataset, options)
    is_given = dataset.folds or (options.fold is None and any(c.split == "val" for c in split.val))
    if with_copies and split.val and not is_given:
        cases = [case for case in dataset.cases if case.images]
        unreadable: list[str] = []  # reported when they are used
        copies = find_duplicates(dict(read_each(read, cases, unreadable)))
        split = split_cases(dataset, options, copies)
    return split.by_name()
