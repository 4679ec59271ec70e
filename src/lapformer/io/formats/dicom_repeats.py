"""Several images at one position of a series: echoes, phases, copies, or the seam of two scans."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydicom import Dataset

from lapformer.errors import LapformerError
from lapformer.groups import grouped
from lapformer.io.formats.dicom_frames import depths_mm, frame_group
from lapformer.io.source import Frame

_SAME_PLACE_MM = 0.005
_SEAM_SHARE = 0.25  # of the positions, at most

# What tells apart the volumes of one series: a classic file's keyword, and the functional group
# and keyword under which an enhanced file has it.
_CONTRASTS = (
    ("ImageType", "MRImageFrameTypeSequence", "FrameType"),
    ("EchoNumbers", "", ""),
    ("EchoTime", "MREchoSequence", "EffectiveEchoTime"),
    ("DiffusionBValue", "MRDiffusionSequence", "DiffusionBValue"),
)
_TIMES = (
    ("TemporalPositionIdentifier", "FrameContentSequence", "TemporalPositionIndex"),
    ("TriggerTime", "CardiacSynchronizationSequence", "NominalCardiacTriggerDelayTime"),
    ("AcquisitionNumber", "FrameContentSequence", "FrameAcquisitionNumber"),
)
REPEAT_KEYWORDS = [keyword for keyword, _, _ in (*_CONTRASTS, *_TIMES)]


@dataclass(frozen=True, eq=False)
class Slice:
    frame: Frame
    header: Dataset

    def value(self, attribute: tuple[str, str, str]) -> tuple[float, str]:
        """In a form that sorts numbers as numbers."""
        keyword, group, keyword_in_group = attribute
        found: Any = None
        if group:
            found = frame_group(self.header, self.frame.index, group).get(keyword_in_group)
        if found is None:
            found = self.header.get(keyword)
        return (float(found), "") if isinstance(found, int | float) else (0.0, str(found))


def without_repeats(stack: list[Slice], messages: list[str]) -> list[list[Slice]]:
    """The volumes among these parallel slices, each in order along their normal."""
    order = np.argsort(depths_mm([each.frame for each in stack]), kind="stable")
    stack = [stack[index] for index in order]
    if not _has_repeats(stack):
        return [stack]
    folder = stack[0].frame.path.parent
    originals = [copies[0] for copies in grouped(stack, _instance).values()]
    if copies := len(stack) - len(originals):
        messages.append(f"Skipped {copies} second copies of images in {folder}.")
        if not _has_repeats(originals):
            return [originals]

    places = _by_place(originals)
    if _is_seam(places):
        extra = [each.frame.path.name for place in places for each in place[1:]]
        messages.append(
            f"Skipped {len(extra)} slice(s) in {folder}, such as {extra[0]}, that repeat a "
            "position where two acquisitions meet. The rest is read as one volume."
        )
        return [[place[0] for place in places]]
    volumes = _split_by_attribute(originals, max(map(len, places))) or _split_by_rank(places)
    if not volumes:
        raise LapformerError(
            f"{folder} has several images at one position, as a time or diffusion series does, "
            "and nothing tells them apart. Put one volume in a folder of its own."
        )
    if any(len(volume) < len(places) for volume in volumes):
        messages.append(
            f"A series in {folder} is read as {len(volumes)} volumes, which overlap only in part."
        )
    return volumes


def _instance(each: Slice) -> Hashable:
    frame = each.frame
    uid = each.header.get("SOPInstanceUID") or frame.path
    return uid, frame.index, frame.position, frame.path.parent


def _is_seam(places: Sequence[Sequence[Slice]]) -> bool:
    """A few positions, away from the ends, have a second image of the same contrast."""
    repeated = [place for place in places if len(place) > 1]
    return (
        len(repeated) <= max(1, _SEAM_SHARE * len(places))
        and len(places[0]) == len(places[-1]) == 1
        and all(
            len({each.value(attribute) for each in place}) == 1
            for place in repeated
            for attribute in _CONTRASTS
        )
    )


def _split_by_attribute(stack: Sequence[Slice], count: int) -> list[list[Slice]] | None:
    """Into `count` volumes, by their folders or by the one attribute that separates them."""
    by_folder = list(grouped(stack, lambda each: each.frame.path.parent).values())
    if not any(map(_has_repeats, by_folder)):
        return by_folder
    for attribute in (*_CONTRASTS, *_TIMES):
        parts = grouped(stack, lambda each: each.value(attribute)).values()  # noqa: B023
        if len(parts) == count and not any(map(_has_repeats, parts)):
            return sorted(parts, key=lambda part: part[0].value(attribute))
    return None


def _split_by_rank(places: Sequence[Sequence[Slice]]) -> list[list[Slice]] | None:
    """The first image of every position, the second, and so on.

    This serves echoes within phases, and a cine in which each slice has its own trigger times.
    """
    columns = []
    for place in places:
        keyed = {tuple(map(each.value, (*_CONTRASTS, *_TIMES))): each for each in place}
        if len(keyed) != len(place) or len(place) != len(places[0]):
            return None
        columns.append([keyed[key] for key in sorted(keyed)])
    return [list(volume) for volume in zip(*columns, strict=True)]


def _by_place(stack: Sequence[Slice]) -> list[list[Slice]]:
    """Sorted slices, grouped by position."""
    steps = np.diff(depths_mm([each.frame for each in stack]), prepend=-np.inf)
    places: list[list[Slice]] = []
    for each, step in zip(stack, steps, strict=True):
        if step >= _SAME_PLACE_MM:
            places.append([])
        places[-1].append(each)
    return places


def _has_repeats(stack: Sequence[Slice]) -> bool:
    return len(_by_place(stack)) < len(stack)
