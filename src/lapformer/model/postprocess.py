"""Cleaning: removing the stray parts, and filling the holes, that the network is unsure of.

Size is never a reason. Whatever the network is sure of stays, and so does each class's main part.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from pydantic import Field, model_validator

from lapformer.config import Config
from lapformer.errors import listing
from lapformer.io.image import Geometry
from lapformer.model.parts import Runs

MIN_CASES = 5  # fewer say too little about what a class looks like
MOST_CASES = 0.8
SURE = 0.9
SURE_OF_AN_ORGAN = 0.99  # a body has one liver, so a second needs more proof than a second lesion
MIN_ORGANS = 3  # one or two classes that were always in one piece may well be lesions
DOUBT_RATIO = 1.5  # a stray is at least this much more doubtful than its class's main part
MAIN_SHARE = 0.95  # of a class, in the parts that count; the rest is noise of drawing
DUST_PIXELS = 8  # so are holes this small


class Cleaning(Config):
    """One class's rules."""

    sure: float = Field(0.0, ge=0, le=1)
    """A part is a stray only if none of its voxels has this probability. 0 keeps every part."""
    fill_holes: bool = False
    """In a picture, fill the holes of which the network is nowhere sure."""

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, values: Any) -> Any:
        """It stored the smallest labelled part, and removed parts by their size."""
        if isinstance(values, dict) and "smallest_part" in values:
            values = dict(values)
            values["sure"] = SURE if values.pop("smallest_part") else 0.0
        return values


@dataclass(frozen=True)
class Parts:
    """One class in one labelled case: its parts' sizes, largest first, and whether it has holes."""

    sizes: list[float]
    has_holes: bool

    def lies_in(self, count: int) -> bool:
        return sum(self.sizes[:count]) >= MAIN_SHARE * sum(self.sizes)


@dataclass(frozen=True)
class Edit:
    """What one rule did to one class.

    Attributes:
        rule: The field of `Cleaning`, or "largest_part".
        voxels: Flat indices into the labels.
        before, after: The class number of each of them.
    """

    rule: str
    number: int
    parts: int
    voxels: np.ndarray
    before: np.ndarray
    after: np.ndarray


def voxel_size(geometry: Geometry) -> float:
    """In mL; as a share of the image where there is no spacing."""
    return geometry.voxel_ml or 1 / float(np.prod(geometry.shape))


def measure_parts(labels: np.ndarray, geometry: Geometry) -> dict[int, Parts]:
    """`labels` is (slices, rows, columns) of class numbers. Sizes are in `voxel_size`'s unit."""
    runs, found = Runs.of(labels), {}
    for number in np.unique(runs.numbers).tolist():
        sizes = np.sort(runs.sizes[runs.numbers == number])[::-1]
        holes = 0 if geometry.is_volume else np.count_nonzero(_holes(labels[0] == number))
        has_holes = bool(holes > max(DUST_PIXELS, 0.01 * sizes.sum()))
        found[number] = Parts((sizes * voxel_size(geometry)).tolist(), has_holes)
    return found


def candidate_rules(
    cases: Sequence[Mapping[int, Parts]], ids: Sequence[int], volumes: bool
) -> dict[int, Cleaning]:
    """The rules, by class id, that the training labels allow. Validation may still drop them."""
    labelled = {
        class_id: [case[number] for case in cases if number in case]
        for number, class_id in enumerate(ids, start=1)
    }
    organs = [
        class_id
        for class_id, found in labelled.items()
        if volumes and sum(parts.lies_in(1) for parts in found) >= MOST_CASES * len(cases)
    ]
    rules = {}
    for class_id, found in labelled.items():
        if len(found) < MIN_CASES:
            continue
        if class_id in organs and len(organs) >= MIN_ORGANS:
            sure = SURE_OF_AN_ORGAN
        elif volumes and np.mean([parts.lies_in(2) for parts in found]) >= MOST_CASES:
            sure = SURE
        else:  # many parts are the norm, or it is a picture, where removing strays gains nothing
            sure = 0.0
        solid = not volumes and np.mean([parts.has_holes for parts in found]) <= 0.01
        if sure or solid:
            rules[class_id] = Cleaning(sure=sure, fill_holes=bool(solid))
    return rules


def describe_cleaning(rules: Mapping[int, Cleaning], names: Mapping[int, str]) -> str:
    """The rules in one line."""

    def named(ids: list[int]) -> str:
        return "all classes" if len(ids) == len(names) > 1 else listing(map(names.get, ids), 13)

    phrases = []
    for sure in sorted({rule.sure for rule in rules.values()} - {0.0}):
        ids = [class_id for class_id, rule in rules.items() if rule.sure == sure]
        phrases.append(f"remove stray parts that are nowhere {sure:.0%} sure ({named(ids)})")
    if ids := [class_id for class_id, rule in rules.items() if rule.fill_holes]:
        phrases.append(f"fill holes that are nowhere {SURE:.0%} sure ({named(ids)})")
    return "; ".join(phrases) or "none"


def clean(labels: np.ndarray, doubt: np.ndarray, rules: Mapping[int, Cleaning]) -> list[Edit]:
    """Apply the rules of each class number, in place.

    Args:
        labels: (slices, rows, columns) of class numbers.
        doubt: Of that shape, 255 × (1 − the winning probability).
    """
    edits = []
    if any(rule.sure for rule in rules.values()):
        runs = Runs.of(labels)
        mean, least = runs.mean_and_least(doubt)
        sure = np.array([rules[n].sure if n in rules else 0 for n in runs.numbers.tolist()])
        # Judged against the main part, a briefly trained network, unsure of all, loses nothing.
        strays = (mean > DOUBT_RATIO * mean[runs.largest()]) & (mean > _as_doubt(SURE))
        edits += _dissolve(labels, runs, strays & (least > _as_doubt(sure)), "sure")
    for number, rule in rules.items():
        if rule.fill_holes and len(labels) == 1:
            edits += _fill_holes(labels[0], doubt[0], number)
    return edits


def keep_largest(labels: np.ndarray, numbers: Sequence[int]) -> list[Edit]:
    """Remove, in place, all but the largest part of the structure that these classes make up."""
    runs = Runs.of(np.isin(labels, numbers, kind="table").view(np.uint8))
    return _dissolve(labels, runs, runs.largest() != np.arange(len(runs.sizes)), "largest_part")


def _as_doubt(probability: np.ndarray | float) -> np.ndarray | float:
    return 255 * (1 - probability)


def _dissolve(labels: np.ndarray, runs: Runs, strays: np.ndarray, rule: str) -> list[Edit]:
    """Give each stray to the class that most of its rows end at, which is often the background."""
    if not strays.any():
        return []
    flat, columns = labels.reshape(-1), labels.shape[2]
    voxels, part = runs.voxels(strays)
    before = flat[voxels]
    flat[voxels] = 0

    taken = strays[runs.part]
    starts, stops = runs.starts[taken], runs.stops[taken]
    left = np.where(starts % columns, flat[starts - 1], 0)
    right = np.where(stops % columns, flat[stops % flat.size], 0)
    rank = np.cumsum(strays) - 1
    votes = np.zeros((rank[-1] + 1, int(max(left.max(), right.max())) + 1), np.int32)
    for side in (left, right):
        np.add.at(votes, (rank[runs.part[taken]], side), 1)
    flat[voxels] = after = votes.argmax(axis=1)[rank[part]].astype(labels.dtype)

    edits = []
    for number in np.unique(before).tolist():
        own = before == number
        parts = len(np.unique(part[own]))
        edits.append(Edit(rule, number, parts, voxels[own], before[own], after[own]))
    return edits


def _fill_holes(labels: np.ndarray, doubt: np.ndarray, number: int) -> list[Edit]:
    """Both arrays are a picture's, (rows, columns)."""
    holes = _holes(labels == number).ravel()
    pixels = np.flatnonzero(holes)
    is_real = (doubt.ravel()[pixels] <= _as_doubt(SURE)) | (labels.ravel()[pixels] != 0)
    pixels = pixels[~np.isin(holes[pixels], holes[pixels[is_real]])]
    if not pixels.size:
        return []
    labels.flat[pixels] = number
    before, after = np.zeros(len(pixels), labels.dtype), labels.flat[pixels]
    return [Edit("fill_holes", number, len(np.unique(holes[pixels])), pixels, before, after)]


def _holes(inside: np.ndarray) -> np.ndarray:
    """A number above 0 for each region that a (rows, columns) mask encloses."""
    holes = np.zeros(inside.shape, np.int32)
    left, top, width, height = cv2.boundingRect(np.ascontiguousarray(inside).view(np.uint8))
    box = slice(top, top + height), slice(left, left + width)
    outside = np.pad(~inside[box], 1, constant_values=True).view(np.uint8)
    regions = cv2.connectedComponents(outside, connectivity=4)[1]
    holes[box] = np.where(regions == regions[0, 0], 0, regions)[1:-1, 1:-1]
    return holes
