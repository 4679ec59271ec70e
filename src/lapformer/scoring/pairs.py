"""Reading predictions and truth as pairs of masks on one grid, with the same ids."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from lapformer.data.survey import mask_coding
from lapformer.errors import LapformerError
from lapformer.io import MaskCoding, ReadOptions, Source, align_masks, read_mask
from lapformer.io.image import Mask
from lapformer.parallel import ordered_map
from lapformer.scoring.inputs import CaseFiles, Inputs
from lapformer.scoring.matching import NUMBERINGS, Survey, adopt_names, match_classes, renumber
from lapformer.scoring.overlap import joint_counts
from lapformer.scoring.protocols import check_rules

_KEPT_BYTES = 2**28  # masks beyond this are read again, so memory does not grow with the cases


@dataclass(frozen=True)
class Rules:
    """How to read, match and score. The fields are explained at `lapformer.evaluate`."""

    protocol: str
    classes: Sequence[str]
    tolerance_mm: float
    ignore_label: int | None
    predicted_ids: str | None
    truth_ids: str | None
    trust_ids: bool
    reading: ReadOptions

    def __post_init__(self) -> None:
        check_rules(self.protocol, self.tolerance_mm)
        for numbering in (self.predicted_ids, self.truth_ids):
            if numbering not in (None, *NUMBERINGS):
                choices = " or ".join(NUMBERINGS)
                raise LapformerError(f"There is no numbering {numbering!r}. Choose {choices}.")


class MaskPairs:
    """Yields (files, predicted, truth), both in the ids of `classes`.

    Which classes there are is a fact about all cases, so making this reads every mask once.
    """

    def __init__(self, inputs: Inputs, rules: Rules) -> None:
        self.inputs, self._options = inputs, rules.reading
        dataset = inputs.dataset
        self.ignore_label = rules.ignore_label
        if dataset and rules.ignore_label is None:
            self.ignore_label = dataset.ignore_label
        self._given_names = (
            NUMBERINGS.get(rules.predicted_ids or "", {}),
            NUMBERINGS.get(rules.truth_ids or "", dataset.class_names if dataset else {}),
        )
        self._survey = Survey(
            predicted_names=dict(self._given_names[0]), truth_names=dict(self._given_names[1])
        )
        self._codings = (
            self._coding([case.predicted for case in inputs.cases]),
            self._coding([case.truth for case in inputs.cases]),
        )
        self._kept: dict[CaseFiles, tuple[Mask, Mask]] = {}

        room = _KEPT_BYTES
        for files, predicted, truth in self._as_stored():
            self._survey.overlap += joint_counts(predicted.array, truth.array)
            if (room := room - predicted.array.nbytes - truth.array.nbytes) >= 0:
                self._kept[files] = (predicted, truth)
        if self.ignore_label is not None:
            self._survey.forget(self.ignore_label)
        matching = match_classes(self._survey, rules.protocol, rules.classes, rules.trust_ids)
        self.classes = matching.classes
        self._moves = {said: true for true, said in matching.predicted_ids.items()}

    def __iter__(self) -> Iterator[tuple[CaseFiles, Mask, Mask]]:
        for files, predicted, truth in self._as_stored():
            # An unscored id may be the number that a scored class moves to.
            moves = dict.fromkeys(self.classes, 0) | self._moves
            yield files, renumber(predicted, moves), truth

    def _as_stored(self) -> Iterator[tuple[CaseFiles, Mask, Mask]]:
        """Each side in its own ids, made the same in all of its files."""
        known = (self._survey.predicted_names, self._survey.truth_names)
        with ThreadPoolExecutor(2) as pool:
            read = ordered_map(pool, self._read, self.inputs.cases, ahead=1)
            for files, masks in zip(self.inputs.cases, read, strict=True):
                predicted, truth = (
                    mask if given else adopt_names(mask, names)
                    for mask, given, names in zip(masks, self._given_names, known, strict=True)
                )
                yield files, predicted, truth

    def _read(self, files: CaseFiles) -> tuple[Mask, Mask]:
        if files in self._kept:
            return self._kept[files]
        predicted = read_mask(files.predicted, self._options, self._codings[0])
        truth = read_mask(files.truth, self._options, self._codings[1])
        return align_masks(predicted, truth, (files.predicted, files.truth), self._options)

    def _coding(self, masks: list[Source]) -> MaskCoding | None:
        """Pictures are what gets saved as JPEG or smoothly resized; a volume speaks for itself."""
        are_pictures = all(mask.format == "picture" for mask in masks)
        return mask_coding(masks, self._options) if are_pictures else None
