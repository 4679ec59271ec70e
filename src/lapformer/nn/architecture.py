"""The shape of a Laplacian-Former."""

from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from lapformer.config import Config

Size = Literal["small", "base", "paper"]
Variant = Literal["full", "no-bridge", "effformer", "standard"]
Counts = tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt, NonNegativeInt]

SIZES: dict[Size, dict[str, Any]] = {
    "small": {
        "widths": (32, 64, 96, 160),
        "depths": (0, 0, 1, 1),
        "convolutions": (1, 1, 1, 0),
        "detail_width": 16,
    },
    "base": {
        "widths": (64, 128, 192, 320),
        "depths": (0, 1, 2, 2),
        "convolutions": (2, 2, 1, 1),
        "detail_width": 48,
    },
    "paper": {
        "widths": (64, 128, 320, 512),
        "depths": (2, 2, 2, 2),
        "convolutions": (0, 0, 0, 0),
        "detail_width": 0,
    },
}
BACKBONE_WIDTHS = (40, 80, 160, 320)


def kronecker_side(width: int) -> int:
    """p = 2^⌈⌊log₂C⌋/2⌉: the shortcut views a token as a (C/p)×p matrix."""
    return 1 << width.bit_length() // 2


class Design(Config):
    """The part of an architecture that does not depend on the data."""

    widths: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt] = Field(
        description="Channels of the four stages. Default: from the size."
    )
    depths: Counts = Field(description="Transformer blocks in each stage. Default: from the size.")
    convolutions: Counts = Field(
        description="Residual 3×3 convolutions before each stage's blocks. Default: from the size."
    )
    detail_width: NonNegativeInt = Field(
        description="Channels of the detail path; 0 leaves it off. Default: from the size."
    )
    variant: Variant = Field(
        "full", description="The paper's network, one of its ablations, or a softmax transformer."
    )
    pyramid_levels: int = Field(
        3, ge=1, le=8, description="Levels of the Laplacian pyramid in the frequency attention."
    )
    network: str | None = Field(None, description="A benchmark's peer, in place of our network.")

    @model_validator(mode="after")
    def _widths_factorise(self) -> Self:
        for width in self.widths:
            if width % 2 or width % self.widths[0] or width % kronecker_side(width):
                raise ValueError(
                    f"width {width} must be even and a multiple of the first width "
                    f"({self.widths[0]}) and of {kronecker_side(width)}"
                )
        if not any(self.depths):
            raise ValueError("at least one stage needs a transformer block")
        return self


class Architecture(Design):
    """All that is needed to build the network."""

    in_channels: PositiveInt
    classes: PositiveInt
    """Background included."""
    mixed_shortcut: bool = False
    """Reread the shortcut's input in memory order, as the authors' released network does."""
    backbone: Literal["convnext-atto"] | None = None
    """An encoder whose stages take the place of our patch embeddings and convolutions."""

    @property
    def generic_features(self) -> int:
        """The number of pooled features, from the first, that tell what kind of image this is.

        Later stages describe what was found in it. Pretraining keeps one more stage generic.
        """
        return sum(BACKBONE_WIDTHS[:3] if self.backbone else self.widths[:2])

    @property
    def has_bridge(self) -> bool:
        return self.variant not in ("no-bridge", "effformer")
