"""What a model stores beside its weights: everything that changes its output."""

from typing import Any, Literal

from pydantic import PositiveFloat, PositiveInt

from lapformer.config import Config
from lapformer.io.image import Modality
from lapformer.labels import Labels
from lapformer.nn.architecture import Architecture

Window = tuple[float, float]


class Preprocessing(Config):
    """How an image becomes the slices that the network sees."""

    windows: tuple[Window | None, ...]
    """Per channel, the values that map to −1 and 1. None: the image's own 0.5 and 99.5 centiles."""
    modalities: tuple[Modality, ...]
    volumes: bool
    """Whether the model was trained on volumes or on pictures."""
    axes: str = "SPL"
    """Where slices, rows and columns run in the patient."""
    spacing_mm: PositiveFloat | None = None
    """The working pixel size. Without it, or a spacing in the file, `size` applies."""
    size: tuple[PositiveInt, PositiveInt]
    """Rows and columns of a typical working slice; others get about its area."""
    stretch: bool = False
    """Resize every slice to exactly `size`, by cubic interpolation, as the paper does."""
    crop_to_body: bool = False
    slice_mm: PositiveFloat | None = None
    """The working step between slices. Much thinner ones are averaged in groups."""
    neighbours: tuple[int, ...] = (0,)
    """The slices that make up one input, in working steps from the one being segmented."""

    @property
    def in_channels(self) -> int:
        return len(self.windows) * len(self.neighbours)


class Cleaning(Config):
    """What the training labels say about one class's parts."""

    smallest_part: float = 0.0
    """In mL; as a share of the image where there is no spacing. 0 leaves the class as it is."""
    fill_holes: bool = False


class ModelSpec(Config):
    format_version: Literal[1] = 1
    architecture: Architecture
    preprocessing: Preprocessing
    classes: dict[int, str]
    """Foreground id to name, in the order of the logits after the background."""
    structures: dict[str, tuple[int, ...]] = {}  # noqa: RUF012
    """Where structures overlap, each one's name and the ids that make it up."""
    background: int = 0
    channel_names: tuple[str, ...] = ()
    """As the training data named them, to find a new case's files by. Empty if it did not."""
    mirror: bool = False
    """Average over the four flips of a picture."""
    cleaning: dict[int, Cleaning] = {}  # noqa: RUF012
    appearance: tuple[Window, ...] = ()
    """The range, over the training images, of each of `Slices.appearance`'s numbers."""
    provenance: dict[str, Any] = {}  # noqa: RUF012

    @property
    def labels(self) -> Labels:
        return Labels(self.classes, self.structures, self.background)
