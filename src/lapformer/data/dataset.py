"""A labelled data set, as found on disk and before any image is read."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from lapformer.io import Source
from lapformer.io.image import Modality

SplitName = Literal["train", "val", "test"]


@dataclass(frozen=True)
class Case:
    """One image, in one file per channel or all in one, and its mask."""

    name: str
    images: tuple[Source, ...]
    mask: Source
    split: SplitName | None = None
    patient: str = ""


@dataclass(frozen=True)
class Dataset:
    """The cases, sorted by name, and what the layout declares about them.

    Attributes:
        class_names: Of the foreground ids.
        ignore_label: The id of voxels that were not labelled.
        channel_names: Empty if the channels have none.
        windowed: The files come with the preset's window applied, as 0..1.
        folds: The validation cases of each given fold.
        unpaired: Images without a mask, and masks without an image.
        skipped: A message for each file that was passed over, such as a localizer.
        errors: A message for each file that is broken or missing.
    """

    root: Path
    layout: str
    cases: tuple[Case, ...]
    class_names: dict[int, str] = field(default_factory=dict)
    ignore_label: int | None = None
    channel_names: tuple[str, ...] = ()
    windowed: bool = False
    folds: tuple[tuple[str, ...], ...] = ()
    unpaired: tuple[Source, ...] = ()
    skipped: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()
    patients_from: str = "the names"

    @property
    def modalities(self) -> tuple[Modality | None, ...]:
        """What the channels' names say."""
        from lapformer.data.modality import modality_named

        return tuple(map(modality_named, self.channel_names))
