"""The options of every verb that reads a data set. Each is a flag, a TOML key and a keyword."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from lapformer.config import Config

if TYPE_CHECKING:
    from lapformer.io import ReadOptions

# The names of what `presets` holds, here so that `--help` need not wait for it.
PresetName = Literal["synapse", "isic"]
ProtocolName = Literal["standard", PresetName]
Numbering = Literal["synapse", "transunet"]
OtherSplit = Literal["train", "val", "test", "skip"]
UnlabelledSlices = Literal["ignore", "background"]
SPLITTING = ("preset", "fold", "folds", "other_split", "skip_incomplete")


class DataOptions(Config):
    """Which cases and classes a data set holds, and how it is split."""

    images: str | None = Field(
        None,
        description="Where the images are in the data set: a folder, or a pattern with * and the "
        "fields {case}, {patient}, {split} and {channel}. Default: found by their names.",
    )
    masks: str | None = Field(
        None, description="Where its masks are, likewise. {class} stands for a class's name."
    )
    preset: PresetName | None = Field(
        None, description="A public data set's split, classes and window."
    )
    classes: tuple[str, ...] | None = Field(
        None,
        description="Use only these classes, by name or id. 6=liver names a class. 2+3=kidney "
        "merges two, and all=cell merges them all. Add the word all to keep the others too.",
    )
    background: int | None = Field(
        None, ge=0, lt=2**16, description="The masks' background, where it is not 0."
    )
    ignore_label: PositiveInt | None = Field(
        None, lt=2**16, description="Voxels with this id are neither learned nor scored."
    )
    unlabelled_slices: UnlabelledSlices | None = Field(
        None, description="What the slices without any label are, where only some were drawn."
    )
    other_split: OtherSplit | None = Field(
        None, description="The split of cases that have none, where the others have one."
    )
    skip_incomplete: bool = Field(False, description="Leave out the cases that lack a channel.")
    fold: NonNegativeInt | None = Field(
        None,
        description="Cut the training and validation patients into --folds parts, and validate on "
        "this one. The first is 0.",
    )
    folds: int = Field(5, ge=2, description="The number of folds.")
    no_validation: bool = Field(False, description="Train on the validation cases too.")
    trust_grid: bool = Field(
        False, description="Pair files of one shape voxel by voxel, whatever their headers say."
    )
    allow_gaps: bool = Field(
        False, description="Accept DICOM series with missing slices or uneven steps."
    )
    series: str | None = Field(
        None, description="Read only the DICOM series of this number, UID or name."
    )

    @field_validator("images", "masks", mode="before")
    @classmethod
    def _as_text(cls, value: object) -> object:
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    @field_validator("classes", mode="before")
    @classmethod
    def _as_items(cls, value: Any) -> object:
        """A text or {id: name} as well as a list."""
        if isinstance(value, Mapping):
            return [f"{class_id}={name}" for class_id, name in value.items()]
        items = [value] if isinstance(value, str) else value
        return list(map(str, items)) or None if isinstance(items, list | tuple) else items

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.fold is not None and self.no_validation:
            raise ValueError("give fold or no_validation, not both")
        if self.ignore_label is not None and self.ignore_label == self.background:
            raise ValueError("the background cannot be the ignore label too")
        return self

    @property
    def reading(self) -> ReadOptions:
        from lapformer.io import ReadOptions  # `--help` should not wait for NumPy

        return ReadOptions(self.trust_grid, self.allow_gaps, self.series)
