"""Two evaluations of the same cases, set against each other case by case."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from lapformer.errors import LapformerError
from lapformer.labels import name_key
from lapformer.scoring.protocols import DISTANCES
from lapformer.scoring.results import Results
from lapformer.scoring.statistics import (
    bootstrap_interval,
    holm,
    mean_score,
    paired_p_value,
    standard_deviation,
)


@dataclass(frozen=True)
class Differences:
    """`second` minus `first`, on the cases and classes that both have scored."""

    first: Results = field(repr=False)
    second: Results = field(repr=False)
    names: tuple[str, str] = ("first", "second")

    def __post_init__(self) -> None:
        for kind, shared in (("case", self.cases), ("class", self.classes)):
            if not shared:
                raise LapformerError(f"{' and '.join(self.names)} have no {kind} in common.")

    @cached_property
    def cases(self) -> list[str]:
        return sorted({c.name for c in self.first.cases} & {c.name for c in self.second.cases})

    @cached_property
    def classes(self) -> dict[int, str]:
        """As the first side numbers and names them."""
        return {number: self.first.class_names[number] for number in self._counterparts}

    @cached_property
    def _counterparts(self) -> dict[int, int]:
        """Each shared class's number on the second side: found by name, or failing that by id."""
        theirs = self.second.class_names
        by_name = {name_key(name): number for number, name in theirs.items()}
        left_over = theirs.keys() - {
            by_name.get(name_key(n)) for n in self.first.class_names.values()
        }
        found = {}
        for number, name in self.first.class_names.items():
            if name_key(name) in by_name:
                found[number] = by_name[name_key(name)]
            elif number in left_over:
                found[number] = number
        return found

    def unshared(self, side: Results) -> list[str]:
        """The cases and classes of one side that the other lacks, and that are left out."""
        cases = sorted({case.name for case in side.cases} - set(self.cases))
        shared = self._numbers_in(side)
        return cases + [name for i, name in side.class_names.items() if i not in shared]

    def _numbers_in(self, side: Results) -> list[int]:
        return list(self._counterparts if side is self.first else self._counterparts.values())

    @cached_property
    def scores(self) -> dict[str, dict[str, Any]]:
        """By score: {"mean": DIFFERENCE, "classes": {name: DIFFERENCE}}.

        A DIFFERENCE has "first" and "second" with their "deviations", "difference" with its 95%
        "interval", and "p".
        """
        results = {}
        for score in self.first.rules.scores:
            first, second = self.paired(score)
            classes = {
                name: _difference(first[:, [i]], second[:, [i]])
                for i, name in enumerate(self.classes.values())
            }
            corrected = holm([row["p"] for row in classes.values()])
            for row, p in zip(classes.values(), corrected, strict=True):
                row["p"] = p
            results[score] = {"mean": _difference(first, second), "classes": classes}
        return results

    def to_json(self) -> dict[str, Any]:
        return {
            "first": self.names[0],
            "second": self.names[1],
            "protocol": self.first.protocol,
            "distance_unit": self.first.distance_unit,
            "cases": self.cases,
            "scores": self.scores,
            "caveats": {"first": self.first.caveats(), "second": self.second.caveats()},
        }

    def paired(self, score: str) -> list[np.ndarray]:
        """Each side's scores as (shared cases, shared classes)."""
        sides = []
        for side in (self.first, self.second):
            rows = {case.name: row for row, case in enumerate(side.cases)}
            columns = [list(side.class_names).index(number) for number in self._numbers_in(side)]
            sides.append(side.values(score)[np.ix_([rows[n] for n in self.cases], columns)])
        # One side invented a class and the other rightly has none. To drop the pair would hide
        # the error, so the side that is right gets full marks.
        flawless = 0.0 if score in DISTANCES else 1.0
        lone = np.isnan(sides[0]) != np.isnan(sides[1])
        return [np.where(lone & np.isnan(values), flawless, values) for values in sides]


def _difference(first: np.ndarray, second: np.ndarray) -> dict[str, Any]:
    interval = bootstrap_interval(second - first)
    return {
        "first": mean_score(first),
        "second": mean_score(second),
        "deviations": [standard_deviation(first), standard_deviation(second)],
        "difference": mean_score(second - first),
        "interval": interval and list(interval),
        "p": paired_p_value(second - first),
    }
