"""Which predictions to correct next: those that are doubtful, and unlike each other."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lapformer import files
from lapformer.model.reference import unpack
from lapformer.outputs.record import CaseRecord

NEXT = "next.csv"


class Suggestion(NamedTuple):
    case: str
    confidence: float
    reason: str
    image: Path
    draft: Path  # not `mask`, which would make next.csv a manifest of labels


def suggest(
    cases: Sequence[CaseRecord], decisions: Mapping[str, str], count: int, folder: Path
) -> list[Suggestion]:
    """Rejected cases come first. Accepted ones, and those that were trained on, never come."""
    open_ = [
        c for c in cases if c.frames and not c.trained_on and decisions.get(c.case) != "accept"
    ]
    if not open_:
        return []
    confidences = np.array([case.confidence for case in open_])
    rejected = np.array([decisions.get(case.case) == "reject" for case in open_])
    suggestions = []
    for index in choose(1 - confidences, np.array([_looks(c) for c in open_]), count, rejected):
        case = open_[index]
        reason = "rejected in review" if rejected[index] else next(iter(case.warnings), "")
        paths = Path(case.input), (folder / case.mask).absolute()
        suggestions.append(Suggestion(case.case, float(confidences[index]), reason, *paths))
    return suggestions


def choose(doubts: np.ndarray, looks: np.ndarray, count: int, first: np.ndarray) -> list[int]:
    """Take, in turn, the case with the most doubt × distance to the nearest one taken.

    Doubt counts by its rank, and distance only up to its upper quartile, so that neither an empty
    mask nor one odd image outweighs all else.

    Args:
        doubts, first: (cases,). Those that `first` marks are taken before any other.
        looks: (cases, features).
    """
    looks = (looks - looks.mean(axis=0)) / (looks.std(axis=0) + 1e-6)
    rank = np.searchsorted(np.sort(doubts), doubts, "right") / len(doubts)
    nearest = np.full(len(doubts), np.inf)
    chosen: list[int] = []
    for _ in range(min(count, len(doubts))):
        far = np.quantile(nearest, 0.75) if chosen else 0
        novelty = (nearest / far).clip(max=1) if far else 1
        merit = rank * novelty + 2 * first
        merit[chosen] = -1
        chosen.append(int(merit.argmax()))
        nearest = np.minimum(nearest, np.linalg.norm(looks - looks[chosen[-1]], axis=1))
    return chosen


def write_suggestions(suggestions: Sequence[Suggestion], folder: Path) -> None:
    files.write_csv(folder / NEXT, Suggestion._fields, suggestions)


def _looks(case: CaseRecord) -> np.ndarray:
    """A model of format 1 gives no features, so what it found stands in for them."""
    if case.features:
        return unpack(case.features)
    volumes = case.frames[0].volumes
    return np.array([x for v in volumes for x in (np.log1p(v.voxels), v.mean_intensity or 0)])
