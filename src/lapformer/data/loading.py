"""Reading one case."""

from lapformer.data.dataset import Case
from lapformer.io import MaskCoding, ReadOptions, align, read_channels, read_mask
from lapformer.io.image import Image, Mask
from lapformer.io.source import DEFAULTS


def load_case(
    case: Case, coding: MaskCoding | None = None, options: ReadOptions = DEFAULTS
) -> tuple[Image, Mask]:
    """The image, and its mask on the same grid."""
    image = read_channels(case.images, options)
    mask = read_mask(case.mask, options, coding)
    return image, align(mask, image.geometry, (case.mask, case.images[0]), options)
