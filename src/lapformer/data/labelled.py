"""A data set made ready for training: found, checked, split, and with its classes chosen."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

from lapformer.data import presets
from lapformer.data.dataset import Case, Dataset
from lapformer.data.layouts import find_dataset
from lapformer.data.loading import load_case
from lapformer.data.options import DataOptions
from lapformer.data.splits import Split, split_cases
from lapformer.data.survey import Survey, survey
from lapformer.errors import LapformerError, listing
from lapformer.io import ReadOptions
from lapformer.io.image import Image, Mask
from lapformer.labels import Labels

log = logging.getLogger(__name__)

MAX_CLASSES = 254


@dataclass(frozen=True, eq=False)
class LabelledData:
    """`classes` maps each foreground id that is to be learned to its name, in id order."""

    dataset: Dataset
    survey: Survey
    split: Split
    classes: dict[int, str]
    options: ReadOptions

    @property
    def labels(self) -> Labels:
        return Labels(self.classes, ignore=self.dataset.ignore_label)

    def load(self, case: Case) -> tuple[Image, Mask]:
        return load_case(case, self.survey.coding, self.options)

    def digests(self) -> dict[str, str]:
        """A value for each case in use, which changes with its content or its split."""
        splits = {"train": self.split.train, "val": self.split.val}
        return {
            case.name: f"{split}:{self.survey.facts[case.name].digest[:16]}"
            for split, cases in splits.items()
            for case in cases
        }


def open_labelled(path: Path, settings: DataOptions) -> LabelledData:
    """Run the checks of `lapformer check`, and stop on what would make the labels wrong."""
    options = ReadOptions(settings.trust_grid, settings.allow_gaps, settings.series)
    dataset = find_dataset(path, options)
    if settings.preset:
        dataset = {"synapse": presets.synapse, "isic": presets.isic}[settings.preset](dataset)
    if settings.ignore_label:
        dataset = replace(dataset, ignore_label=settings.ignore_label)
    found = survey(dataset, options)
    if found.errors:
        more = f"\n{len(found.errors) - 1} more: `lapformer check` lists them all."
        raise LapformerError(found.errors[0] + (more if found.errors[1:] else ""))
    uses_all = settings.no_validation or (settings.preset == "synapse" and settings.fold is None)
    split = split_cases(dataset, found, settings.fold, settings.folds, validate=not uses_all)
    for message in (*found.warnings, *split.notes):
        log.warning(message)
    return LabelledData(dataset, found, split, _classes(found, split, settings), options)


def _classes(found: Survey, split: Split, settings: DataOptions) -> dict[int, str]:
    seen = {i for case in (*split.train, *split.val) for i in found.facts[case.name].class_voxels}
    ids = [class_id for class_id in found.class_ids if class_id in seen]
    if not any(i in found.facts[case.name].class_voxels for case in split.train for i in ids):
        raise LapformerError("Every training mask is empty, so there is nothing to learn.")
    unnamed = "foreground" if ids in ([1], [255]) else "class {}"
    classes = {i: found.class_names.get(i, unnamed.format(i)) for i in ids}

    if settings.classes is None and settings.preset == "synapse":
        organs = presets.TRANSUNET_CLASSES.values()
        classes = {i: name for i, name in classes.items() if name in organs}
    elif settings.classes and settings.classes != ("all",):
        wanted = [item for entry in settings.classes for item in entry.split(",")]
        classes = dict(sorted(_named(item, classes) for item in wanted))
    if len(classes) > MAX_CLASSES:
        raise LapformerError(
            f"The masks hold {len(classes)} different ids, past the limit of {MAX_CLASSES}. "
            "Choose some with --classes."
        )
    return classes


def _named(item: str, classes: dict[int, str]) -> tuple[int, str]:
    key, _, new_name = (part.strip() for part in item.partition("="))
    for class_id, name in classes.items():
        if key.casefold() in (str(class_id), name.casefold()):
            return class_id, new_name or name
    choices = listing((f"{class_id}={name}" for class_id, name in classes.items()), 14)
    raise LapformerError(f"--classes: there is no class {key!r}. There are {choices}.")
