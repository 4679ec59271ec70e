"""Deciding once, for all images, which values the network tells apart."""

from collections.abc import Sequence

import numpy as np

from lapformer.data.facts import CaseFacts
from lapformer.data.labelled import LabelledData
from lapformer.errors import LapformerError
from lapformer.io.image import Modality
from lapformer.model.preprocess import BYTE_WINDOW, UNIT_WINDOW, lies_in
from lapformer.model.spec import Window
from lapformer.training.settings import Settings

MIN_WINDOW_HU = 400.0


def choose_modalities(data: LabelledData, settings: Settings) -> tuple[Modality, ...]:
    found = data.modalities
    return _per_channel(settings.modality, found, "--modality") if settings.modality else found


def choose_windows(
    data: LabelledData, settings: Settings, modalities: Sequence[Modality]
) -> tuple[tuple[Window | None, ...], bool]:
    """Each channel's window, and whether images on another scale are converted to it."""
    if settings.window:
        return _per_channel(settings.window, modalities, "--window"), False
    if data.preset and data.preset.window:
        return (data.preset.window,) * len(modalities), True
    facts = [data.facts[case.name] for case in data.split.train]
    floats = [
        data.facts[case.name] for case in data.split.train if data.measured[case.name].is_float
    ]
    in_unit = [lies_in(each.sample, UNIT_WINDOW) for each in floats]
    scale = None
    if facts[0].geometry.affine is None:
        if len(floats) == len(facts) and all(in_unit) and _spans(facts, UNIT_WINDOW):
            scale = UNIT_WINDOW
        elif all(_is_bytes(each, each in floats) for each in facts) and _spans(facts, BYTE_WINDOW):
            scale = BYTE_WINDOW

    def window(channel: int) -> Window | None:
        if scale and modalities[channel] != "MR":
            return scale
        return _ct_window(facts, channel) if modalities[channel] == "CT" else None

    # Floats on the scale of bytes must stay on it, even the darkest of them.
    return tuple(map(window, range(len(modalities)))), all(in_unit)


def _is_bytes(facts: CaseFacts, is_float: bool) -> bool:
    if is_float:
        return lies_in(facts.sample, BYTE_WINDOW) and facts.sample.min(initial=0) > -0.1 * 255
    return bool(facts.minimum.min() >= 0 and facts.maximum.max() <= 255)


def _spans(facts: Sequence[CaseFacts], window: Window) -> bool:
    """Values that fill only a sliver of a range, as z-scores do of 0..255, are not on its scale."""
    return max(each.maximum.max() for each in facts) > window[1] / 8


def _ct_window(facts: Sequence[CaseFacts], channel: int) -> Window:
    inside = np.concatenate([each.foreground_sample[channel] for each in facts])
    low, high = np.percentile(inside, [1, 99.5]).tolist()
    # Borders are drawn against the tissue around a class, so the window takes that in too.
    margin = max(0.1 * (high - low), (MIN_WINDOW_HU - (high - low)) / 2)
    return float(round(low - margin)), float(round(high + margin))


def _per_channel[Value](
    given: tuple[Value, ...], modalities: Sequence[Modality], option: str
) -> tuple[Value, ...]:
    """One value serves all channels only if they are of one kind."""
    if len(given) == len(modalities):
        return given
    if len(given) == 1 and len(set(modalities)) == 1:
        return given * len(modalities)
    raise LapformerError(
        f"The data has {len(modalities)} channel(s) ({', '.join(modalities)}). "
        f"Give {option} once for each, in that order."
    )
