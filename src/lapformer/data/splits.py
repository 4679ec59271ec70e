"""Dividing cases into training, validation and test, with no leak between them."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from lapformer.data.dataset import Case, Dataset
from lapformer.data.duplicates import connect
from lapformer.data.names import SplitName, words
from lapformer.data.options import DataOptions
from lapformer.data.presets import preset_of
from lapformer.errors import LapformerError, counted, listing
from lapformer.groups import collected

HANDFUL = 5  # so few cases are all needed for training, and one would make a poor score
_FEWEST_PATIENTS = 3

Duplicates = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Split:
    """Cases in name order.

    Attributes:
        origin: How the validation cases were chosen, as a phrase.
        notes: The choices that the user should know of.
        doubts: The leaks that a given split has.
    """

    train: tuple[Case, ...]
    val: tuple[Case, ...]
    test: tuple[Case, ...]
    origin: str = ""
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()

    def by_name(self) -> dict[str, SplitName]:
        parts: dict[SplitName, tuple[Case, ...]]
        parts = {"train": self.train, "val": self.val, "test": self.test}
        return {case.name: split for split, cases in parts.items() for case in cases}


def split_cases(dataset: Dataset, options: DataOptions, duplicates: Duplicates = ()) -> Split:
    """Honour the given splits, and hold patients back where no validation cases are given."""
    notes: list[str] = []
    cases = sorted(dataset.cases, key=lambda case: case.name)
    test = [case for case in cases if case.split == "test"]
    pool = [case for case in cases if case.split != "test"]
    pool = _without_copies(pool, test, "test", duplicates, notes)
    given = {case.name for case in pool if case.split == "val"}
    preset = preset_of(options)

    if options.no_validation or (preset and not preset.validates and options.fold is None):
        held, origin = set(), "no validation"
    elif given and options.fold is None:
        held, origin = given, "validation as given"
    elif dataset.folds:
        pool, held = _given_fold(pool, dataset, options.fold or 0, notes)
        origin = f"fold {options.fold or 0} of the {len(dataset.folds)} given"
    elif options.fold is not None:
        held = _dealt_fold(pool, duplicates, options.fold, options.folds)
        origin = f"fold {options.fold} of {options.folds}, by patient"
    else:
        held = _held_back(pool, duplicates, options.folds, notes)
        origin = f"one patient in {options.folds} held back" if held else "no validation"

    val = [case for case in pool if case.name in held]
    train = [case for case in pool if case.name not in held]
    train = _without_copies(train, val, "validation", duplicates, notes)
    doubts = _shared_patients({"training": train, "validation": val, "test": test})
    return Split(tuple(train), tuple(val), tuple(test), origin, tuple(notes), tuple(doubts))


def pinned(split: Split, dataset: Dataset, splits: Mapping[str, str]) -> Split:
    """The split of a run that has begun. A case that it never had stays in, to be noticed."""
    in_use = {case.name for case in (*split.train, *split.val)} | set(splits)
    pool = [case for case in dataset.cases if case.name in in_use]
    val = tuple(case for case in pool if splits.get(case.name) == "val")
    train = tuple(case for case in pool if splits.get(case.name) != "val")
    if (train, val) == (split.train, split.val):
        return split
    test = tuple(case for case in split.test if case.name not in splits)
    return replace(split, train=train, val=val, test=test, origin="as the run began", notes=())


def _held_back(pool: list[Case], duplicates: Duplicates, folds: int, notes: list[str]) -> set[str]:
    """Each patient's side follows from its own name, so that other patients cannot change it.

    Where that gives no usable split there is none, since evening it out would move old cases.
    """
    patients = by_patient(pool)
    drawn = [patient for patient, lot in _lots(pool).items() if lot % folds == folds - 1]
    held = _with_copies({name for each in drawn for name in patients[each]}, pool, duplicates)
    chosen = [patient for patient, names in patients.items() if names[0] in held]
    if len(pool) <= HANDFUL:
        reason = f"with only {counted(len(pool), 'case')}, all is needed for training"
    elif len(patients) < _FEWEST_PATIENTS:
        reason = f"with only {counted(len(patients), 'patient')}, all is needed for training"
    elif not 1 <= len(chosen) <= len(patients) * max(0.5, 1.5 / folds):
        reason = f"the patients' names would hold back {len(chosen)} of {len(patients)}"
    else:
        return held
    notes.append(f"There is no validation: {reason}. --fold 0 holds some back all the same.")
    return set()


def _with_copies(held: set[str], pool: list[Case], duplicates: Duplicates) -> set[str]:
    """Patients who share an image go where the first of them does: copies tend to come later."""
    groups = _inseparable(pool, duplicates)
    # Where copies chain most patients together, the training copies are left out instead.
    if any(len(group) > len(pool) // 2 for group in groups):
        return held
    return {name for group in groups if min(group, key=_counted_order) in held for name in group}


def _counted_order(name: str) -> list[tuple[int, str]]:
    """`c9` comes before `c10`."""
    return [(len(word) if word.isdecimal() else 0, word) for word in words(name)]


def _lots(cases: Sequence[Case]) -> dict[str, int]:
    """DICOM's id counts first, since a patient may be named after whichever scan sorts first."""
    lots = {patient: _lot(patient) for patient in by_patient(cases)}
    owners = defaultdict(set)
    for case in cases:
        if case.images and case.images[0].patient_id:
            owners[case.images[0].patient_id].add(case.patient or case.name)
    for dicom_id, (patient, *others) in sorted(owners.items()):
        if not others:  # anonymisers may give everyone the same
            lots[patient] = _lot(dicom_id)
    return lots


def _lot(patient: str) -> int:
    """The sum of the digits runs through all remainders as patients are counted up."""
    digits = [int(character) for character in patient if character.isdecimal()]
    return sum(digits) if digits else _hash(patient)


def _hash(name: str) -> int:
    return int.from_bytes(hashlib.sha256(ascii(name).encode()).digest())


def _dealt_fold(pool: list[Case], duplicates: Duplicates, fold: int, folds: int) -> set[str]:
    """Folds of equal size, as cross-validation wants them."""
    _check_fold(fold, folds)
    groups = sorted(_inseparable(pool, duplicates), key=lambda group: _hash(group[0]))
    if len(groups) < max(2, fold + 1):
        patients = counted(len(groups), "patient")
        raise LapformerError(f"Fold {fold} cannot be held back from {patients}.")
    dealt: list[list[str]] = [[] for _ in range(folds)]
    for group in groups:
        min(dealt, key=len).extend(group)
    return set(dealt[fold])


def _given_fold(
    pool: list[Case], dataset: Dataset, number: int, notes: list[str]
) -> tuple[list[Case], set[str]]:
    _check_fold(number, len(dataset.folds))
    fold = dataset.folds[number]
    listed = {*fold.train, *fold.val}
    if unknown := sorted(listed - {case.name for case in dataset.cases}):
        notes.append(f"Fold {number} names cases that are not there: {listing(unknown)}.")
    if fold.train and (unlisted := [case.name for case in pool if case.name not in listed]):
        notes.append(f"Left out, since fold {number} does not list them: {listing(unlisted)}.")
        pool = [case for case in pool if case.name in listed]
    return pool, set(fold.val)


def _check_fold(fold: int, count: int) -> None:
    if fold >= count:
        raise LapformerError(f"There is no fold {fold} of {count}. Folds count from 0.")


def by_patient(cases: Sequence[Case]) -> dict[str, list[str]]:
    return collected((case.patient or case.name, case.name) for case in cases)


def _inseparable(cases: Sequence[Case], duplicates: Duplicates) -> list[tuple[str, ...]]:
    """Cases joined by patient or by image."""
    names = {case.name for case in cases}
    copies = [[name for name in group if name in names] for group in duplicates]
    return connect([*by_patient(cases).values(), *copies])


def _without_copies(
    cases: list[Case], others: Sequence[Case], kind: str, duplicates: Duplicates, notes: list[str]
) -> list[Case]:
    protected = {case.name for case in others}
    original = {}
    for group in duplicates:
        if twins := sorted(protected.intersection(group)):
            original.update(dict.fromkeys(group, twins[0]))
    if copies := [
        f"{case.name} (= {original[case.name]})" for case in cases if case.name in original
    ]:
        notes.append(f"Left out as copies of {kind} images ({len(copies)}): {listing(copies, 10)}.")
    return [case for case in cases if case.name not in original]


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
