"""Dividing cases into training, validation and test, with no leak between them."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lapformer.data.dataset import Case, Dataset
from lapformer.data.duplicates import connect
from lapformer.data.survey import Survey
from lapformer.errors import LapformerError, listing


@dataclass(frozen=True)
class Split:
    """Cases in name order, and a message for each choice that the user should know of."""

    train: tuple[Case, ...]
    val: tuple[Case, ...]
    test: tuple[Case, ...]
    notes: tuple[str, ...] = ()


def split_cases(
    dataset: Dataset,
    survey: Survey,
    fold: int | None = None,
    folds: int = 5,
    validate: bool = True,
) -> Split:
    """Honour the given splits, and hold back a fold where no validation cases are given.

    Args:
        fold: Counted from 0. Naming one pools the given training and validation cases first.
        folds: How many to make, unless the data set brings its own.
        validate: If false, every case outside the test split is trained on.
    """
    notes: list[str] = []
    cases = sorted(dataset.cases, key=lambda case: case.name)
    test = [case for case in cases if case.split == "test"]
    pool = [case for case in cases if case.split != "test"]
    pool = _without_copies(pool, test, "test", survey, notes)
    val = [case for case in pool if case.split == "val" and validate]
    if validate and (fold is not None or not val):
        val = _held_back(pool, dataset, survey, fold or 0, folds, notes)
    held = {case.name for case in val}
    train = [case for case in pool if case.name not in held]
    train = _without_copies(train, val, "validation", survey, notes)
    if not train:
        raise LapformerError(f"{dataset.root} has no case left to train on. Add a training split.")
    notes += _shared_patients({"training": train, "validation": val, "test": test})
    return Split(tuple(train), tuple(val), tuple(test), tuple(notes))


def _without_copies(
    cases: list[Case], others: Sequence[Case], kind: str, survey: Survey, notes: list[str]
) -> list[Case]:
    protected = {case.name for case in others}
    original = {}
    for group in survey.duplicates:
        if twins := sorted(protected.intersection(group)):
            original.update(dict.fromkeys(group, twins[0]))
    if copies := [
        f"{case.name} (= {original[case.name]})" for case in cases if case.name in original
    ]:
        notes.append(f"Left out as copies of {kind} images ({len(copies)}): {listing(copies, 10)}.")
    return [case for case in cases if case.name not in original]


def _held_back(
    pool: list[Case], dataset: Dataset, survey: Survey, fold: int, folds: int, notes: list[str]
) -> list[Case]:
    count = len(dataset.folds) or folds
    if not 0 <= fold < count or (count < 2 and not dataset.folds):
        raise LapformerError(
            f"There is no fold {fold} of {count}. Folds count from 0, and two are the least."
        )
    if dataset.folds:
        held = set(dataset.folds[fold])
        if unknown := sorted(held - {case.name for case in dataset.cases}):
            notes.append(f"Fold {fold} names cases that are not there: {listing(unknown)}.")
    else:
        groups = _inseparable(pool, survey)
        if len(groups) < 2 and fold == 0:
            notes.append("There is only one patient to train on, so none is kept for validation.")
            return []
        if fold >= len(groups):
            raise LapformerError(f"Fold {fold} is empty: there are only {len(groups)} patient(s).")
        dealt: list[list[str]] = [[] for _ in range(count)]
        for group in groups:
            min(dealt, key=len).extend(group)
        held = set(dealt[fold])
    return [case for case in pool if case.name in held]


def _inseparable(cases: Sequence[Case], survey: Survey) -> list[tuple[str, ...]]:
    """Cases joined by patient or by image, in an order that depends on their names alone."""
    patients = defaultdict(list)
    for case in cases:
        patients[case.patient or case.name].append(case.name)
    names = {case.name for case in cases}
    copies = [[name for name in group if name in names] for group in survey.duplicates]
    groups = connect([*patients.values(), *copies])
    return sorted(groups, key=lambda group: hashlib.sha256(ascii(group[0]).encode()).digest())


def _shared_patients(splits: dict[str, list[Case]]) -> Iterator[str]:
    """Only a given split can do this. Cases are named, as a patient's id may identify them."""
    seen: set[str] = set()
    for kind, cases in splits.items():
        if shared := [case.name for case in cases if case.patient and case.patient in seen]:
            yield (
                f"These {kind} cases share a patient with an earlier split, which will flatter "
                f"their scores: {listing(shared)}."
            )
        seen.update(case.patient for case in cases)
