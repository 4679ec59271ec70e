"""A data set made ready for training: found, checked, split, and with its classes chosen."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from lapformer.data.dataset import Case, Dataset
from lapformer.data.facts import CaseFacts
from lapformer.data.layouts import find_dataset
from lapformer.data.loading import load_case
from lapformer.data.modality import looks_like_ct
from lapformer.data.options import DataOptions
from lapformer.data.presets import PRESETS, Preset
from lapformer.data.splits import Split, split_cases
from lapformer.data.survey import Survey, survey
from lapformer.errors import LapformerError
from lapformer.io import ReadOptions
from lapformer.io.image import Image, Mask, Modality
from lapformer.labels import MAX_CLASSES, Labels, parse_classes

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class LabelledData:
    """`labels` holds the classes that are to be learned. A mask may have other ids besides."""

    dataset: Dataset
    survey: Survey
    split: Split
    labels: Labels
    options: ReadOptions
    preset: Preset | None

    @property
    def classes(self) -> dict[int, str]:
        return self.labels.names

    @property
    def facts(self) -> dict[str, CaseFacts]:
        return self.survey.facts

    @property
    def measured(self) -> dict[str, Any]:
        """What `measure` gave for each case outside the test split."""
        return self.survey.measured

    @property
    def channel_names(self) -> tuple[str, ...]:
        return self.dataset.channel_names

    @property
    def modalities(self) -> tuple[Modality, ...]:
        """For each channel: by the preset, its name, the files' word, or else its values."""
        facts = [self.facts[case.name] for case in self.split.train]
        stated = Counter(each.modality for each in facts).most_common(1)[0][0]
        named = dict(enumerate(self.dataset.modalities))

        def modality(channel: int) -> Modality:
            if known := (self.preset and self.preset.modality) or named.get(channel) or stated:
                return known
            if not facts[0].geometry.is_volume:
                return "other"
            votes = [looks_like_ct(each.sample[channel], each.maximum[channel]) for each in facts]
            return "CT" if np.mean(votes) >= 0.5 else "other"

        return tuple(map(modality, range(max(each.channels for each in facts))))

    @property
    def patients(self) -> str:
        """Such as "12 patients, taken from the folders"."""
        count = len({case.patient for case in self.dataset.cases})
        return f"{count} patients, taken from {self.dataset.patients_from}"

    def load(self, case: Case) -> tuple[Image, Mask]:
        return load_case(case, self.survey.coding, self.options)

    def digests(self) -> dict[str, str]:
        """A value for each case in use, which changes with its content or its split."""
        splits = {"train": self.split.train, "val": self.split.val}
        return {
            case.name: f"{split}:{self.facts[case.name].digest[:16]}"
            for split, cases in splits.items()
            for case in cases
        }


def open_labelled(
    path: Path,
    options: DataOptions,
    *,
    measure: Callable[[Image, Mask], Any] | None = None,
    splits: Mapping[str, str] | None = None,
) -> LabelledData:
    """Run the checks of `lapformer check`, and stop on what would make the labels wrong.

    Args:
        measure: Called from several threads during the one read of the data, with each case outside
            the test split. The mask holds ids, those of classes that are not learned too.
        splits: The `digests()` of a run that has begun, or just "train" or "val" for each case.
    """
    reading = ReadOptions(options.trust_grid, options.allow_gaps, options.series)
    dataset = find_dataset(path, reading)
    preset = PRESETS.get(options.preset or "")
    if preset:
        dataset = preset.arrange(dataset)
    if options.ignore_label:
        dataset = replace(dataset, ignore_label=options.ignore_label)
    found = survey(dataset, reading, measure)
    if found.errors:
        more = f"\n{len(found.errors) - 1} more: `lapformer check` lists them all."
        raise LapformerError(found.errors[0] + (more if found.errors[1:] else ""))
    uses_all = options.no_validation or (preset and not preset.validates and options.fold is None)
    split = split_cases(dataset, found, options.fold, options.folds, validate=not uses_all)
    if splits:
        pool = sorted((*split.train, *split.val), key=lambda case: case.name)
        val = tuple(case for case in pool if splits.get(case.name, "").startswith("val"))
        split = replace(split, train=tuple(case for case in pool if case not in val), val=val)
    for message in (*found.warnings, *split.notes):
        log.warning(message)

    seen = {i for case in (*split.train, *split.val) for i in found.facts[case.name].class_voxels}
    ids = [class_id for class_id in found.class_ids if class_id in seen]
    if not any(i in found.facts[case.name].class_voxels for case in split.train for i in ids):
        raise LapformerError("Every training mask is empty, so there is nothing to learn.")
    labels = replace(Labels.of_ids(ids, found.class_names), ignore=dataset.ignore_label)
    choices = parse_classes(options.classes or (preset and preset.classes))
    labels = labels.select(choices, strict=bool(options.classes))[0]
    if len(labels.names) > MAX_CLASSES:
        raise LapformerError(
            f"The masks hold {len(labels.names)} different ids, past the limit of {MAX_CLASSES}. "
            "Choose some with --classes."
        )
    return LabelledData(dataset, found, split, labels, reading, preset)
