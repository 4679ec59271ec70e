"""The options of every verb that reads a data set. Each is a flag, a TOML key and a keyword."""

from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from lapformer.config import Config


class DataOptions(Config):
    """Which cases and classes a data set holds, and how it is split."""

    preset: Literal["synapse", "isic"] | None = Field(
        None, description="A public data set's split, classes and window."
    )
    classes: tuple[str, ...] | None = Field(
        None,
        description="Train only these names or ids; 6=liver names one; all overrides a preset.",
    )
    ignore_label: PositiveInt | None = Field(
        None, description="Voxels with this id are neither learned nor scored."
    )
    fold: NonNegativeInt | None = Field(
        None, description="Hold this fold of the training patients back for validation, from 0."
    )
    folds: int = Field(5, ge=2, description="The number of folds.")
    no_validation: bool = Field(False, description="Hold no fold back.")
    trust_grid: bool = Field(
        False, description="Pair images and masks voxel by voxel, whatever their headers say."
    )
    allow_gaps: bool = Field(
        False, description="Accept DICOM series with missing slices or uneven steps."
    )
    series: str | None = Field(None, description="Read only DICOM series of this number or name.")

    @model_validator(mode="after")
    def _one_way_to_validate(self) -> Self:
        if self.fold is not None and self.no_validation:
            raise ValueError("give fold or no_validation, not both")
        return self
