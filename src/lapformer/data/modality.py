"""Whether a channel is CT. Everything that needs to know asks here."""

import numpy as np

from lapformer.data.names import words
from lapformer.io.image import Image, Modality

_MR_WORDS = {"mr", "mri", "t", "flair", "adc", "dwi"}  # T1w and T2 begin with the word `t`
_OTHER_WORDS = {"pet", "pt", "suv", "spect"}


def modality_named(channel_name: str) -> Modality | None:
    """What a name such as `CT`, `t1ce` or `SUV` says."""
    terms = set(words(channel_name))
    if terms & _OTHER_WORDS:
        return "other"
    if terms & {"ct", "cta"}:
        return "CT"
    return "MR" if terms & _MR_WORDS else None


def looks_like_ct(sample: np.ndarray, highest: float) -> bool:
    """Fat and air, at −100 and −1000 HU, fill much of any CT and are in no MR."""
    return bool(sample.size and np.mean(sample < -50) > 0.03 and highest > 50)


def is_ct(image: Image, channel: int = 0) -> bool:
    """As the file states it, or else as the values of a volume suggest."""
    if image.modality or not image.geometry.is_volume:
        return image.modality == "CT"
    steps = (slice(None, None, max(1, size // 48)) for size in image.geometry.shape)
    sample = image.array[channel][tuple(steps)]
    sample = sample[np.isfinite(sample)]
    return looks_like_ct(sample, float(sample.max(initial=0)))
