"""What a model stores beside its weights: everything that changes its output."""

import math
from typing import Any, Literal

from pydantic import PositiveFloat, PositiveInt, model_validator

from lapformer.config import Config
from lapformer.io.image import Geometry, Modality
from lapformer.io.orientation import THICK_RATIO, Stacking, slice_axis, tilt_degrees
from lapformer.labels import Labels
from lapformer.model.postprocess import Cleaning
from lapformer.model.reference import Reference
from lapformer.nn.architecture import Architecture

FORMAT_VERSION = 2
CROSSWISE_DEGREES = 75
RESLICED_PIXELS = 3  # the longest step, in working pixels, across which a scan is cut anew

Window = tuple[float, float]
Flip = Literal["left-right", "top-bottom", "both"]


class Preprocessing(Config):
    """How an image becomes the slices that the network sees."""

    windows: tuple[Window | None, ...]
    """Per channel, the values that map to −1 and 1. None: the image's own 0.5 and 99.5 centiles."""
    modalities: tuple[Modality, ...]
    volumes: bool
    """Whether the model was trained on volumes or on pictures."""
    converts_scale: bool = False
    """Bring a picture of another bit depth, or floats of 0..1, to the scale of the window."""
    axes: str = "SPL"
    """Where slices, rows and columns run in the patient."""
    own_plane: bool = False
    """Cut a thick-sliced scan in its own slices, however they are tilted against `axes`."""
    spacing_mm: PositiveFloat | None = None
    """The working pixel size. Without it, or a spacing in the file, `size` applies."""
    size: tuple[PositiveInt, PositiveInt]
    """Rows and columns of a typical working slice; others get about its area."""
    zoom: PositiveFloat | None = None
    """If the training pictures were tiles: working pixels for each of a picture's own."""
    rounds_size: bool = True
    """Stretch a picture a little, to the network's stride, and so spare it the padding."""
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

    def stacking(self, geometry: Geometry) -> Stacking:
        """How the network's slices lie in this grid."""
        across = slice_axis(geometry)
        if across is not None and geometry.shape[across] > 1:
            assert geometry.spacing_mm
            # A network that knows one plane does better on blurred slices of it than on sharp
            # ones of another, as long as the blur is slight.
            is_crosswise = tilt_degrees(geometry, across, self.axes) > CROSSWISE_DEGREES
            is_fine = geometry.spacing_mm[across] <= RESLICED_PIXELS * (self.spacing_mm or 0)
            if not self.own_plane or (is_crosswise and is_fine):
                across = None
        return Stacking.of(geometry, self.axes, across)


class ModelSpec(Config):
    format_version: Literal[2] = 2
    architecture: Architecture
    preprocessing: Preprocessing
    classes: dict[int, str]
    """Foreground id to name, in the order of the logits after the background."""
    structures: dict[str, tuple[int, ...]] = {}  # noqa: RUF012
    """Where structures overlap, each one's name and the ids that make it up."""
    background: int = 0
    channel_names: tuple[str, ...] = ()
    """As the training data named them, to find a new case's files by. Empty if it did not."""
    grid_channel: int = 0
    """The channel onto whose grid the others are resampled, where their grids differ."""
    flips: tuple[Flip, ...] = ()
    """Of models of format 1: the views of a picture whose scores are averaged with its own."""
    cleaning: dict[int, Cleaning] = {}  # noqa: RUF012
    appearance: tuple[Window, ...] = ()
    """The range, over the training images, of each of `Slices.appearance`'s numbers."""
    reference: Reference | None = None
    """What the training data looked like, to warn of other cases."""
    provenance: dict[str, Any] = {}  # noqa: RUF012

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, values: Any) -> Any:
        if not isinstance(values, dict) or values.get("format_version") != 1:
            return values
        values = values | {"format_version": FORMAT_VERSION}
        if values.pop("mirror", False):
            values["flips"] = ("top-bottom", "left-right", "both")
        if isinstance(trained := values.get("preprocessing"), dict):
            # Format 1 does not record --plane, but thick working slices show that it was not used.
            step_mm, pixel_mm = trained.get("slice_mm") or 0, trained.get("spacing_mm") or math.inf
            added = {"converts_scale": True, "own_plane": step_mm >= THICK_RATIO * pixel_mm}
            values["preprocessing"] = trained | added
        return values

    @property
    def labels(self) -> Labels:
        return Labels(self.classes, self.structures, self.background)
