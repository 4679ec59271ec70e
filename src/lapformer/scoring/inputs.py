"""Each prediction with its truth and its history, before any mask is read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

import numpy as np

from lapformer.data.dataset import Case, Dataset
from lapformer.data.masks import find_masks, pair_cases
from lapformer.data.names import SplitName, is_generic
from lapformer.data.options import DataOptions
from lapformer.data.parts import cases_in
from lapformer.errors import LapformerError, listing
from lapformer.io.image import Image
from lapformer.labels import Labels
from lapformer.model.prediction import Prediction
from lapformer.scoring import objects


@dataclass(frozen=True)
class History:
    """What `predict` knew of a case.

    Attributes:
        labels: All that the model can predict.
        class_choices: The `--classes` that the model was trained with.
        failure: Why there is no mask.
        cut: The classes that the edge of the image cuts.
        image: What was segmented, or its file.
    """

    labels: Labels | None = None
    class_choices: tuple[str, ...] = ()
    failure: str | None = None
    trained_on: bool | None = None
    confidence: float | None = None
    warnings: tuple[str, ...] = ()
    cut: tuple[str, ...] = ()
    image: Image | Path | None = None


@dataclass(frozen=True)
class Side:
    """The predictions, or the truth.

    Attributes:
        path: None for objects in memory.
        title: What to call it in a message.
        is_one_mask: It is paired with another such side whatever the two are called.
        histories: By case name. A case that failed may have no mask in `dataset`.
        bare: The cases that were given as arrays.
    """

    dataset: Dataset
    path: Path | None
    title: str
    is_one_mask: bool = False
    histories: Mapping[str, History] = field(default_factory=dict)
    bare: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Pair:
    name: str
    predicted: Case
    truth: Case
    history: History


@dataclass(frozen=True)
class Inputs:
    """The paired cases, and the names of those left over."""

    predicted: Side
    truth: Side
    pairs: tuple[Pair, ...]
    without_prediction: tuple[str, ...]
    without_truth: tuple[str, ...]


def find_truth(given: object, options: DataOptions, split: SplitName | None = None) -> Side:
    if not isinstance(given, str | PathLike):
        return _in_memory(given, "the truth")
    path = Path(given)
    dataset = find_masks(path, options)
    if split is not None:
        labelled = replace(dataset, unlabelled=())
        dataset = replace(dataset, cases=tuple(cases_in(labelled, split, options)))
    return Side(dataset, path, path.resolve().name, path.is_file() and len(dataset.cases) == 1)


def find_predictions(
    given: object, options: DataOptions, histories_at: Callable[[Path], dict[str, History]]
) -> Side:
    """`histories_at` reads the record that `predict` keeps beside its masks."""
    if not isinstance(given, str | PathLike):
        return _in_memory(given, "the prediction")
    path = Path(given)
    histories = histories_at(path)
    try:
        dataset = find_masks(path, options.but(images=None, masks=None), predicted=True)
    except LapformerError:
        if not histories or any(history.failure is None for history in histories.values()):
            raise
        dataset = Dataset(path, "failures", ())
    return Side(
        dataset, path, path.resolve().name, path.is_file() and len(dataset.cases) == 1, histories
    )


def pair_up(predicted: Side, truth: Side) -> Inputs:
    said = list(predicted.dataset.cases)
    # `predict` leaves no mask of a case that failed, so one that is there was made afterwards.
    drawn = {case.name for case in said}
    histories = {
        name: history
        for name, history in predicted.histories.items()
        if (history.failure is None) == (name in drawn)
    }
    failed = histories.keys() - drawn
    said += [Case(name, ()) for name in sorted(failed)]
    meant = truth.dataset.cases
    only_said: list[Case]
    only_meant: list[Case]
    is_nameless = len(said) == len(meant) == 1 and is_generic(said[0].name)  # such as mask.nii
    if predicted.is_one_mask and (truth.is_one_mask or is_nameless):
        matched, only_said, only_meant = [(said[0], meant[0])], [], []
    else:
        matched, only_said, only_meant = pair_cases(said, meant)
    if not matched:
        raise LapformerError(
            f"No name in {predicted.title} ({listing([case.name for case in said], 2)}) matches "
            f"one in {truth.title} ({listing([case.name for case in meant], 2)}). Name each mask "
            "after its case, or choose among cases of one name with --split."
        )
    pairs = [
        Pair(
            theirs.name if ours.name == objects.LONE_CASE else ours.name,
            ours,
            theirs,
            histories.get(ours.name, History()),
        )
        for ours, theirs in matched
    ]
    # Whoever predicts the test split has not left out the training cases.
    splits = {None, *(pair.truth.split for pair in pairs)}
    return Inputs(
        predicted,
        truth,
        tuple(pairs),
        tuple(sorted(case.name for case in only_meant if case.split in splits)),
        tuple(sorted(case.name for case in only_said if case.name not in failed)),
    )


def _in_memory(given: object, role: str) -> Side:
    named = objects.by_name(given)
    histories = {
        name: _history(each) for name, each in named.items() if isinstance(each, Prediction)
    }
    bare = frozenset(name for name, each in named.items() if isinstance(each, np.ndarray))
    is_one_mask = list(named) == [objects.LONE_CASE]
    return Side(objects.table_of(named, role), None, role, is_one_mask, histories, bare)


def _history(prediction: Prediction) -> History:
    labels = Labels(prediction.names, prediction.structures)
    return History(
        labels,
        prediction.class_choices,
        trained_on=prediction.trained_on,
        confidence=prediction.confidence,
        warnings=prediction.warnings,
        cut=tuple(labels.only(prediction.cut_ids).regions),
        image=prediction.image,
    )
