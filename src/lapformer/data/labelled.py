"""A data set made ready for training: found, checked, split, and with its classes chosen."""

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lapformer.data.dataset import Case, Dataset
from lapformer.data.facts import CaseFacts
from lapformer.data.layouts import find_dataset
from lapformer.data.options import DataOptions
from lapformer.data.presets import Preset, preset_of
from lapformer.data.splits import Split, pinned, split_cases
from lapformer.data.survey import Measure, Survey, survey
from lapformer.errors import LapformerError
from lapformer.groups import grouped
from lapformer.io.image import Image, Mask, Modality
from lapformer.labels import MAX_CLASSES, Labels, parse_classes

log = logging.getLogger(__name__)

_DIGEST_LENGTH = 16


@dataclass(frozen=True, eq=False)
class LabelledData:
    """`labels` holds the classes that are to be learned. A mask may have other ids besides."""

    dataset: Dataset
    survey: Survey
    split: Split
    labels: Labels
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
    def grid_channel(self) -> int:
        """Where the channels' grids differ, the others are resampled onto this one's."""
        return self.survey.grid_channel

    @property
    def modalities(self) -> tuple[Modality, ...]:
        """For each channel: the preset's, or else that of most training cases."""
        facts = [self.facts[case.name] for case in self.split.train]
        names = dict(enumerate(self.channel_names))

        def commonest(channel: int) -> Modality:
            having = (each for each in facts if each.channels > channel)
            votes = Counter(each.modality_in(channel, names.get(channel, "")) for each in having)
            return max(filter(None, votes), key=votes.__getitem__, default="other")

        fixed = self.preset.modality if self.preset else None
        return tuple(fixed or commonest(k) for k in range(max(each.channels for each in facts)))

    @property
    def patients(self) -> str:
        return self.dataset.patients

    @property
    def layout(self) -> str:
        return self.dataset.describe_layout()

    def load(self, case: Case) -> tuple[Image, Mask]:
        return self.survey.load(case)

    def digests(self) -> dict[str, str]:
        """A value for each case in use, which changes with its content or its split."""
        splits = {"train": self.split.train, "val": self.split.val}
        return {
            case.name: f"{split}:{self.facts[case.name].digest[:_DIGEST_LENGTH]}"
            for split, cases in splits.items()
            for case in cases
        }


def open_labelled(
    path: Path,
    options: DataOptions,
    *,
    measure: Measure | None = None,
    splits: Mapping[str, str] | None = None,
) -> LabelledData:
    """Run the checks of `lapformer check`, and stop on what would make the labels wrong.

    Args:
        measure: Called from several threads during the one read of the data, with each case outside
            the test split. The mask holds ids, those of classes that are not learned too.
        splits: The `digests()` of a run that has begun, or just "train" or "val" for each case.
    """
    if splits:  # what a run began with is settled, also if it began before that was asked
        options = options.but(other_split=options.other_split or "train")
    dataset = find_dataset(path, options)
    _stop_on([*dataset.errors, *dataset.broken])  # before minutes are spent on reading
    found = survey(dataset, options, measure, suspicious=not splits)
    _stop_on(list(found.errors))
    if splits:
        dataset, found = _under_recorded_names(dataset, found, splits)
    split = split_cases(dataset, options, found.duplicates)
    if splits:
        sides = {name: value.partition(":")[0] for name, value in splits.items()}
        split = pinned(split, dataset, sides)
    for message in (*found.doubts, *split.doubts, *found.notes, *split.notes):
        log.warning(message)
    labels = choose_labels(dataset, found, split, options)
    return LabelledData(dataset, found, split, labels, preset_of(options))


def choose_labels(dataset: Dataset, found: Survey, split: Split, options: DataOptions) -> Labels:
    """The classes that are asked for, and that a training or validation case has."""
    if not split.train:
        raise LapformerError(f"{dataset.root} has no case left to train on. Add a training split.")
    preset = preset_of(options)
    choices = parse_classes(options.classes or (preset.classes if preset else None))
    labels = found.codebook.found.select(choices, strict=bool(options.classes))[0]

    def ids_in(cases: tuple[Case, ...]) -> set[int]:
        facts = (found.facts[case.name] for case in cases if case.name in found.facts)
        return {i for each in facts for i in each.class_voxels}

    if ids_in(split.train).isdisjoint(labels.names):
        raise LapformerError("Every training mask is empty, so there is nothing to learn.")
    labels = labels.only(ids_in((*split.train, *split.val)))
    if len(labels.names) > MAX_CLASSES:
        what = "combinations of structures" if labels.structures else "different ids"
        raise LapformerError(
            f"The masks hold {len(labels.names)} {what}, past the limit of {MAX_CLASSES}. "
            "Choose or merge some with --classes."
        )
    return labels


def _stop_on(errors: list[str]) -> None:
    if errors:
        more = f"\n{len(errors) - 1} more: `lapformer check` lists them all."
        raise LapformerError(errors[0] + (more if len(errors) > 1 else ""))


def _under_recorded_names(
    dataset: Dataset, found: Survey, splits: Mapping[str, str]
) -> tuple[Dataset, Survey]:
    """A run of format 1 may know a case by another name, but knows it by the same digest."""
    lost = [name for name in splits if name not in found.facts]
    recorded = grouped(lost, lambda name: splits[name].partition(":")[2])
    names = {}
    for case in dataset.cases:
        others = recorded.get(found.facts[case.name].digest[:_DIGEST_LENGTH])
        is_renamed = others and case.name not in splits and case.split != "test"
        names[case.name] = others.pop(0) if others and is_renamed else case.name
    cases = sorted((replace(c, name=names[c.name]) for c in dataset.cases), key=lambda c: c.name)
    return replace(dataset, cases=tuple(cases)), replace(
        found,
        facts={names[name]: each for name, each in found.facts.items()},
        measured={names[name]: each for name, each in found.measured.items()},
        decodings={names[name]: each for name, each in found.decodings.items()},
        duplicates=tuple(tuple(names[name] for name in group) for group in found.duplicates),
    )
