"""A training run's settings. Each is a flag, a TOML key and a Python keyword of the same name."""

import tomllib
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from lapformer.config import Config, Device, Precision
from lapformer.data.options import DataOptions
from lapformer.errors import LapformerError
from lapformer.files import read_text
from lapformer.nn.architecture import SIZES, Design, Size

if TYPE_CHECKING:
    from lapformer.training.recipes import Recipe

BUDGETS = ("minutes", "steps", "epochs")


class Goal(Config):
    """What to train, and for how long."""

    recipe: Literal["fast", "paper"] = Field(
        "fast", description="How to train: our recipe, or the paper's."
    )
    size: Size | None = Field(None, description="Default: small; paper with the paper's recipe.")
    minutes: PositiveFloat | None = Field(
        None, description="Finish after this long, validation included. Default: 3 to 10."
    )
    steps: PositiveInt | None = Field(
        None,
        description="Finish after this many optimiser steps. Unlike minutes, this is repeatable.",
    )
    epochs: PositiveInt | None = Field(
        None, description="Finish after drawing each training slice this many times, on average."
    )
    seed: int = Field(
        0, ge=0, lt=2**32, description="Seeds the weights, the batches and the augmentation."
    )
    pretrained: str = Field(
        "auto",
        description="The starting weights: auto (ImageNet's, downloaded once; our own for "
        "volumes), none, or a copy of the ImageNet file.",
    )
    from_model: str | None = Field(
        None,
        description="Fine-tune this model. Its classes and channels may differ from the data's.",
    )
    teacher: str | None = Field(
        None, description="Learn from this model's probabilities as well as from the labels."
    )

    @model_validator(mode="after")
    def _one_budget(self) -> Self:
        if sum(getattr(self, budget) is not None for budget in BUDGETS) > 1:
            raise ValueError("give only one of minutes, steps and epochs")
        return self

    @property
    def method(self) -> Recipe:
        """The recipe that `recipe` names."""
        from lapformer.training.recipes import RECIPES  # `--help` should not wait for NumPy

        return RECIPES[self.recipe]


class Grid(Config):
    """Overrides for how images become the slices that the network sees."""

    modality: tuple[Literal["CT", "MR", "other"], ...] | None = Field(
        None,
        description="CT gets one fixed window; the others are scaled image by image. "
        "Repeat it for channels of different kinds.",
    )
    window: tuple[tuple[float, float], ...] | None = Field(
        None,
        description="The lowest and highest value that matter, as in HU. "
        "Repeat it for channels of different kinds.",
    )
    plane: Literal["axial", "coronal", "sagittal"] | None = Field(
        None, description="The plane of the slices. Default: that of the thick slices, else axial."
    )
    spacing_mm: PositiveFloat | None = Field(None, description="The working pixel size of scans.")
    working_size: int | None = Field(
        None,
        ge=32,
        le=2048,
        description="Resize a typical slice to about this many pixels across. "
        "Default: larger for thinner structures, up to the data's own size.",
    )
    tiles: bool | None = Field(
        None,
        description="The pictures are cut from larger ones, which are then predicted at the same "
        "scale. Default: if their labels reach every edge and corner.",
    )

    @field_validator("modality", "window", mode="before")
    @classmethod
    def _one_for_all_channels(cls, value: Any) -> Any:
        is_pair = isinstance(value, list | tuple) and value and isinstance(value[0], Real)
        return (value,) if is_pair or isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_rising_scale(self) -> Self:
        if any(low >= high for low, high in self.window or ()):
            raise ValueError("the window's first value must be below its second")
        if self.spacing_mm and self.working_size:
            raise ValueError("give spacing_mm or working_size, not both")
        return self


class Hyperparameters(Config):
    """The numbers of the fast recipe."""

    learning_rate: PositiveFloat = Field(6e-3, description="The peak rate.")
    pretrained_rate: NonNegativeFloat = Field(
        0.05, description="The share of that rate at which a pretrained encoder learns."
    )
    weight_decay: NonNegativeFloat = Field(0.05, description="Decay of the weight matrices.")
    batch_size: PositiveInt | None = Field(
        None, description="Slices in a step, over all processes. Default: from the device."
    )
    patch: tuple[PositiveInt, PositiveInt] | None = Field(
        None, description="Rows and columns of a training crop. Default: from the working size."
    )
    deep_supervision: NonNegativeFloat = Field(
        0.3, description="The weight of the loss on each decoder stage."
    )
    foreground_share: float = Field(
        0.8, ge=0, le=1, description="The share of crops drawn around a labelled voxel."
    )
    neighbours: tuple[int, ...] = Field(
        (-3, -1, 0, 1, 3),
        min_length=1,
        description="The slices of a volume that make up one input.",
    )
    augmentation: float | None = Field(
        None,
        ge=0,
        le=2,
        description="Strength, from 0 (none) to 2. Default: 1.5 for few patients, 1 for many.",
    )
    mirror: bool | None = Field(
        None, description="Flip and turn freely. Default: pictures whose classes keep to no side."
    )


class Machine(Config):
    """Where the run executes. These may change when it is resumed."""

    device: Device = Field("auto", description="Default: a GPU if there is one.")
    precision: Precision = Field(
        "auto", description="Default: bf16 where the hardware is faster at it."
    )
    micro_batch: PositiveInt | None = Field(
        None,
        description="Slices that one process holds at once. Default: as many as fit the memory.",
    )
    compile: bool | None = Field(
        None, description="Use torch.compile. Default: on CUDA, for runs long enough to repay it."
    )
    cache: str | None = Field(
        None, description="Keep the preprocessed data here. Default: in the run, until it ends."
    )
    checkpoint_seconds: NonNegativeFloat = Field(45.0, description="The time between checkpoints.")


class Settings(Machine, Design, Hyperparameters, Grid, DataOptions, Goal):
    @classmethod
    def resolve(cls, given: Mapping[str, Any]) -> Self:
        """Fill what was not given from the named size and recipe."""
        recipe = Goal.checked({"recipe": given.get("recipe", "fast")}, "Bad setting").method
        values = {"size": "small", **recipe.defaults, **given}
        design = SIZES.get(values["size"], SIZES["small"])
        return cls.checked(design | values, "Bad setting")

    @model_validator(mode="after")
    def _nothing_is_ignored(self) -> Self:
        if self.from_model and self.pretrained not in ("auto", "none"):
            raise ValueError("give from_model or pretrained, not both")
        if self.pretrained != "none" and not self.method.takes_pretrained:
            raise ValueError("the paper's recipe starts from scratch; leave out pretrained")
        if self.method.whole_slices and (self.spacing_mm or self.tiles):
            raise ValueError(
                "the paper's recipe stretches every slice to working_size; "
                "leave out spacing_mm and tiles"
            )
        if self.teacher:
            for name in Grid.model_fields:
                if getattr(self, name) is not None:
                    raise ValueError(f"a student sees images as its teacher does; leave out {name}")
        return self

    @property
    def has_usual_design(self) -> bool:
        """The paper's size and a design of one's own are asked for to be studied as they are."""
        named = SIZES[self.size or "small"]
        is_named = all(getattr(self, name) == value for name, value in named.items())
        return is_named and self.size != "paper"


def read_settings(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise LapformerError(f"Cannot read the settings in {path} as TOML: {error}") from error
    return {key.replace("-", "_"): value for key, value in values.items()}
