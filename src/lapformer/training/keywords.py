"""`Settings` as a type checker sees them. A test holds the two to the same names."""

from collections.abc import Sequence
from typing import Literal

from lapformer.config import Device, Precision
from lapformer.data.keywords import DataKeywords
from lapformer.files import Location
from lapformer.io.image import Modality
from lapformer.io.orientation import Plane
from lapformer.nn.architecture import Size, Variant


class Keywords(DataKeywords, total=False):
    recipe: Literal["fast", "paper"]
    size: Size | None
    minutes: float | None
    steps: int | None
    epochs: int | None
    seed: int
    pretrained: Literal["auto", "none"] | Location
    from_model: Location | None
    teacher: Location | None

    modality: Modality | Sequence[Modality] | None
    window: tuple[float, float] | Sequence[tuple[float, float]] | None
    plane: Plane | None
    spacing_mm: float | None
    working_size: int | None
    tiles: bool | None

    widths: Sequence[int]
    depths: Sequence[int]
    convolutions: Sequence[int]
    detail_width: int
    variant: Variant
    pyramid_levels: int
    network: str | None

    learning_rate: float
    pretrained_rate: float
    weight_decay: float
    batch_size: int | None
    micro_batch: int | None
    patch: Sequence[int] | None
    deep_supervision: float
    foreground_share: float
    neighbours: Sequence[int]
    augmentation: float | None
    mirror: bool | None
    precision: Precision

    device: Device
    compile: bool | None
    cache: Location | None
    checkpoint_seconds: float
