"""A 4D file as the series of volumes that it is."""

from dataclasses import replace

from lapformer.io.image import Image
from lapformer.io.stored import header_of


def time_frames(image: Image) -> list[Image]:
    """One image for each step of a file's fourth axis; any other image is its own only frame.

    Headers seldom say whether that axis is time or channels, so the caller decides.
    """
    if header_of(image.geometry).frame_step is None:
        return [image]
    return [replace(image, array=frame[None]) for frame in image.array]
