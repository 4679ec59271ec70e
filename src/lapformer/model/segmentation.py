"""The network's reading of one image, between its scores and the finished mask."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from lapformer import io
from lapformer.io.image import Image
from lapformer.labels import Labels
from lapformer.model import postprocess
from lapformer.model.logits import expected_dice
from lapformer.model.postprocess import Cleaning, Edit
from lapformer.model.prediction import Change, Prediction
from lapformer.model.preprocess import Slices


@dataclass(eq=False)
class Segmentation:
    """Arrays are stacks, (slices, rows, columns), at the image's own resolution.

    Attributes:
        numbers: Class numbers.
        doubt: 255 × (1 − the winning probability).
        overlap: (3, classes) in voxels, as `SliceScores.expected_overlap` gives it.
        features: (working slices, features), or None where the model gives none.
    """

    image: Image
    slices: Slices
    labels: Labels
    numbers: np.ndarray
    doubt: np.ndarray
    overlap: np.ndarray
    features: np.ndarray | None
    probabilities: np.ndarray | io.PackedProbabilities | None
    edits: list[Edit] = field(default_factory=list)

    def clean(self, rules: Mapping[int, Cleaning]) -> None:
        """Apply rules that are given by class id."""
        by_number = {self.number_of(class_id): rule for class_id, rule in rules.items()}
        self._note(postprocess.clean(self.numbers, self.doubt, by_number))

    def keep_largest(self, ids: Sequence[int]) -> None:
        self._note(postprocess.keep_largest(self.numbers, [self.number_of(i) for i in ids]))

    def confidence(self) -> float:
        return expected_dice(self.overlap)

    def voxels(self) -> dict[int, float]:
        """Of each class id, as counted on the working grid."""
        return dict(zip(self.labels.names, self.overlap[2, 1:].clip(0).tolist(), strict=True))

    @cached_property
    def found_in(self) -> np.ndarray:
        """The working slices that hold any class."""
        own = np.flatnonzero(self.numbers.max(axis=(1, 2)))
        return np.unique(own // self.slices.group)

    def features_where_found(self) -> np.ndarray | None:
        """A scan may reach far beyond the training scans, and is no less like them for that."""
        found = self.found_in
        return self.features[found] if self.features is not None and found.size else self.features

    def prediction(self, uncertainty: bool = False) -> Prediction:
        to_grid, ids = self.slices.stacking.to_grid, [0, *self.labels.names]
        features, kept = self.features_where_found(), self.probabilities
        changes = (
            Change(ids[edit.number], _action(edit), edit.parts, len(edit.voxels))
            for edit in self.edits
        )
        return Prediction(
            to_grid(self.labels.decode(self.numbers)),
            self.image.geometry,
            dict(self.labels.names),
            structures=dict(self.labels.structures),
            background=self.labels.background,
            image=self.image,
            confidence=self.confidence(),
            changes=tuple(changes),
            cut_ids=tuple(ids[number] for number in self._at_the_edge()),
            features=np.zeros(0, np.float32) if features is None else features.mean(axis=0),
            uncertainty=to_grid(self.doubt) if uncertainty else None,
            probabilities=to_grid(kept) if isinstance(kept, np.ndarray) else None,
            packed_probabilities=None if isinstance(kept, np.ndarray) else kept,
        )

    def number_of(self, class_id: int) -> int:
        return list(self.labels.names).index(class_id) + 1

    def _note(self, edits: list[Edit]) -> None:
        """Keep the edits, and move their voxels in the sums behind the confidence."""
        self.edits += edits
        vars(self).pop("found_in", None)  # it is out of date
        inside, _, area = self.overlap
        for edit in edits:
            doubt = self.doubt.ravel()[edit.voxels] / 255
            inside -= np.bincount(edit.before, 1 - doubt, len(area))
            area -= np.bincount(edit.before, minlength=len(area))
            inside += np.bincount(edit.after, doubt, len(area))
            area += np.bincount(edit.after, minlength=len(area))

    def _at_the_edge(self) -> list[int]:
        faces = [
            np.moveaxis(self.numbers, axis, 0)[end]
            for axis, length in enumerate(self.numbers.shape)
            if length > 1
            for end in (0, -1)
        ]
        return sorted({number for face in faces for number in np.unique(face[face > 0]).tolist()})


def _action(edit: Edit) -> str:
    return "filled" if edit.rule == "fill_holes" else "removed"
