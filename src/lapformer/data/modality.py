"""Whether a channel is CT. Everything that needs to know asks here."""

import numpy as np

from lapformer.data.names import words
from lapformer.io.image import Image, Modality

_MR_WORDS = {"mr", "mri", "t", "flair", "adc", "dwi"}  # T1w and T2 begin with the word `t`
_OTHER_WORDS = {"pet", "pt", "suv", "spect"}


def modality_of(
    sample: np.ndarray, is_volume: bool, stated: Modality | None = None, name: str = ""
) -> Modality | None:
    """By the channel's name, or else the file's word, or else a sample of its finite values.

    None if nothing tells: a CT that is cut to a small box shows neither fat nor air.
    """
    if known := _named(name) or stated:
        return known
    if not is_volume or not sample.size or sample.min() >= 0:
        return "other"
    # Fat and air, at −100 and −1000 HU, fill much of any CT and are in no MR.
    return "CT" if np.mean(sample < -50) > 0.03 and sample.max() > 50 else None


def is_ct(image: Image, channel: int = 0) -> bool:
    steps = (slice(None, None, max(1, size // 48)) for size in image.geometry.shape)
    sample = image.array[channel][tuple(steps)]
    finite = sample[np.isfinite(sample)]
    return modality_of(finite, image.geometry.is_volume, image.modality) == "CT"


def _named(channel_name: str) -> Modality | None:
    """What a name such as `CT`, `t1ce` or `SUV` says."""
    terms = set(words(channel_name))
    if terms & _OTHER_WORDS:
        return "other"
    if terms & {"ct", "cta"}:
        return "CT"
    return "MR" if terms & _MR_WORDS else None
