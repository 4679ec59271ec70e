"""Scores of cases, their averages, and the files they are saved as."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from lapformer.files import write_csv, write_text
from lapformer.report.score_tables import score_tables
from lapformer.report.tables import save_tables
from lapformer.scoring.overlap import Confusion
from lapformer.scoring.protocols import SCORES, Scores
from lapformer.scoring.statistics import bootstrap_interval, mean_score

_OUTCOMES = {
    (True, True): "found",
    (False, True): "missed",
    (True, False): "invented",
    (False, False): "absent",
}


@dataclass(frozen=True)
class CaseScores:
    """One case, by class name. A score that the rules leave out is None."""

    name: str
    classes: dict[str, Scores]
    counts: dict[str, Confusion]
    distance_unit: str
    tolerance: float

    @property
    def dice(self) -> float | None:
        return self.mean.get("dice")

    @property
    def mean(self) -> Scores:
        return _mean_over_classes(self.classes.values())

    def outcome(self, class_name: str) -> str:
        """Whether the class was found, missed, invented, or is absent from both masks."""
        counts = self.counts[class_name]
        return _OUTCOMES[counts.predicted > 0, counts.truth > 0]

    def to_json(self) -> dict[str, Any]:
        classes = {
            name: {**scores, "outcome": self.outcome(name), **self.counts[name]._asdict()}
            for name, scores in self.classes.items()
        }
        return {"name": self.name, **self.mean, "classes": classes}

    @classmethod
    def from_json(cls, case: dict[str, Any], distance_unit: str, tolerance: float) -> "CaseScores":
        scores = {name: dict(values) for name, values in case["classes"].items()}
        counts = {name: Confusion(*map(s.pop, Confusion._fields)) for name, s in scores.items()}
        for values in scores.values():
            del values["outcome"]
        return cls(case["name"], scores, counts, distance_unit, tolerance)


@dataclass(frozen=True)
class Evaluation:
    """Scores averaged over cases (`classes`), and then over classes (`mean`).

    Attributes:
        class_names: Id to name, in id order.
        without_prediction: Cases of the truth that were not scored, for lack of a prediction.
        without_truth: Predictions that were not scored, for lack of a truth.
    """

    cases: list[CaseScores] = field(repr=False)
    class_names: dict[int, str]
    protocol: str = "standard"
    without_prediction: tuple[str, ...] = ()
    without_truth: tuple[str, ...] = ()

    @property
    def distance_unit(self) -> str:
        return self.cases[0].distance_unit

    def values(self, score: str) -> np.ndarray:
        """One score as (cases, classes), with NaN where it is left out."""
        names = self.class_names.values()
        return np.array([[case.classes[n][score] for n in names] for case in self.cases], float)

    @cached_property
    def classes(self) -> dict[str, Scores]:
        classes: dict[str, Scores] = {name: {} for name in self.class_names.values()}
        for score in (*SCORES[self.protocol], "predicted_ml", "truth_ml"):
            for scores, column in zip(classes.values(), self.values(score).T, strict=True):
                scores[score] = mean_score(column[:, None])
        if self.protocol == "isic":
            for name, scores in classes.items():
                totals = np.sum([case.counts[name] for case in self.cases], axis=0)
                scores |= {
                    f"pooled_{k}": v for k, v in Confusion(*totals.tolist()).scores().items()
                }
        return classes

    @property
    def mean(self) -> Scores:
        return _mean_over_classes(self.classes.values())

    @cached_property
    def intervals(self) -> dict[str, Any]:
        """95% bootstrap intervals over cases: {"mean": {score: [low, high]}, "classes": {...}}."""
        values = {score: self.values(score) for score in SCORES[self.protocol]}

        def of(columns: slice) -> dict[str, list[float] | None]:
            bounds = {score: bootstrap_interval(v[:, columns]) for score, v in values.items()}
            return {score: list(pair) if pair else None for score, pair in bounds.items()}

        classes = {name: of(slice(i, i + 1)) for i, name in enumerate(self.classes)}
        only = next(iter(classes.values())) if len(classes) == 1 else None
        return {"mean": only or of(slice(None)), "classes": classes}

    def to_json(self) -> dict[str, Any]:
        outcomes = {
            name: Counter(case.outcome(name) for case in self.cases) for name in self.classes
        }
        return {
            "protocol": self.protocol,
            "distance_unit": self.distance_unit,
            "tolerance": self.cases[0].tolerance,
            "mean": self.mean,
            "classes": self.classes,
            "class_ids": {name: int(i) for i, name in self.class_names.items()},
            "outcomes": {
                name: {outcome: counts[outcome] for outcome in _OUTCOMES.values()}
                for name, counts in outcomes.items()
            },
            "intervals": self.intervals,
            "cases": [case.to_json() for case in self.cases],
            "without_prediction": list(self.without_prediction),
            "without_truth": list(self.without_truth),
        }

    def table(self) -> str:
        """The results as plain text, for a terminal."""
        return "\n\n".join(table.text() for table in score_tables(self.to_json(), brief=True))

    def save(self, folder: Path | str) -> None:
        """Write scores.json, scores.csv (a row per case and class), scores.md and scores.tex."""
        folder, results = Path(folder), self.to_json()
        write_text(folder / "scores.json", json.dumps(results, indent=1, allow_nan=False) + "\n")
        rows = [
            {"case": case["name"], "class": name, **scores, "distance_unit": self.distance_unit}
            for case in results["cases"]
            for name, scores in case["classes"].items()
        ]
        header = list(rows[0]) if rows else ["case", "class"]
        write_csv(folder / "scores.csv", header, (list(row.values()) for row in rows))
        save_tables(score_tables(results), folder, "scores")


def _mean_over_classes(classes: Iterable[Scores]) -> Scores:
    found: dict[str, list[float]] = {}
    for scores in classes:
        for score, value in scores.items():
            if not score.endswith("_ml"):  # the mean volume of different organs says nothing
                found.setdefault(score, []).extend([] if value is None else [value])
    return {score: fmean(values) if values else None for score, values in found.items()}
