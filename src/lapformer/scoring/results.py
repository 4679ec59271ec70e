"""Scores of cases, and their averages."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any, Self

import numpy as np

from lapformer.data.presets import PROTOCOLS, Protocol
from lapformer.errors import LapformerError
from lapformer.scoring.overlap import Confusion
from lapformer.scoring.protocols import Scores
from lapformer.scoring.statistics import bootstrap_interval, mean_score, standard_deviation

_OUTCOMES = {
    (True, True): "found",
    (False, True): "missed",
    (True, False): "invented",
    (False, False): "absent",
}
_HISTORY = ("failure", "trained_on", "confidence")
_LEFT_OUT = ("without_prediction", "without_truth", "unpredictable_classes", "unlabelled_classes")


@dataclass(frozen=True)
class CaseScores:
    """One case, by class name. A score that the rules leave out is None.

    Attributes:
        failure: Why `predict` gave no mask, if it failed. The case is then scored as empty.
        trained_on: Whether the model was trained on the case; None if that is not known.
        confidence, warnings: As `predict` gave them.
    """

    name: str
    classes: dict[str, Scores]
    counts: dict[str, Confusion]
    distance_unit: str
    tolerance: float
    failure: str | None = None
    trained_on: bool | None = None
    confidence: float | None = None
    warnings: tuple[str, ...] = ()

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

    def record_of(self, class_name: str) -> dict[str, Any]:
        """A class's scores, outcome and voxel counts, as they are saved."""
        counts = self.counts[class_name]._asdict()
        return {**self.classes[class_name], "outcome": self.outcome(class_name), **counts}

    def to_json(self) -> dict[str, Any]:
        classes = {name: self.record_of(name) for name in self.classes}
        history = {key: getattr(self, key) for key in _HISTORY} | {"warnings": list(self.warnings)}
        return {"name": self.name, **self.mean, **history, "classes": classes}

    @classmethod
    def from_json(cls, case: dict[str, Any], distance_unit: str, tolerance: float) -> CaseScores:
        scores = {name: dict(values) for name, values in case["classes"].items()}
        counts = {name: Confusion(*map(s.pop, Confusion._fields)) for name, s in scores.items()}
        for values in scores.values():
            del values["outcome"]
        history = {key: case.get(key) for key in _HISTORY}
        warnings = tuple(case.get("warnings", ()))
        return cls(
            case["name"], scores, counts, distance_unit, tolerance, **history, warnings=warnings
        )


@dataclass(frozen=True)
class Results:
    """Scores averaged over cases (`classes`), and then over classes (`mean`).

    Attributes:
        class_names: Id to name, in id order.
        without_prediction: Cases of the truth that were not scored, for lack of a prediction.
        without_truth: Predictions that were not scored, for lack of a truth.
        unpredictable_classes: In the truth, and not scored since the model has no such class.
        unlabelled_classes: Predicted, and not scored since the truth names no such class.
    """

    cases: list[CaseScores] = field(repr=False)
    class_names: dict[int, str]
    protocol: str = "standard"
    without_prediction: tuple[str, ...] = ()
    without_truth: tuple[str, ...] = ()
    unpredictable_classes: tuple[str, ...] = ()
    unlabelled_classes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        units = {case.distance_unit: case.name for case in self.cases}
        if not units:
            raise LapformerError("There is no case to score.")
        if len(units) > 1:
            mixed = " and ".join(f"{name} in {unit}" for unit, name in units.items())
            raise LapformerError(f"Distances cannot be averaged: {mixed}. Score each kind apart.")

    @property
    def rules(self) -> Protocol:
        return PROTOCOLS[self.protocol]

    @property
    def distance_unit(self) -> str:
        return self.cases[0].distance_unit

    @property
    def failed(self) -> list[str]:
        """The cases that `predict` failed on. They are scored, as misses."""
        return [case.name for case in self.cases if case.failure is not None]

    @property
    def trained_on(self) -> list[str]:
        """The cases that the model is known to have been trained on."""
        return [case.name for case in self.cases if case.trained_on]

    @property
    def warned(self) -> list[str]:
        """The cases that `predict` warned of."""
        return [case.name for case in self.cases if case.warnings]

    def values(self, score: str) -> np.ndarray:
        """One score as (cases, classes), with NaN where it is left out."""
        names = self.class_names.values()
        return np.array([[case.classes[n][score] for n in names] for case in self.cases], float)

    @cached_property
    def classes(self) -> dict[str, Scores]:
        classes: dict[str, Scores] = {name: {} for name in self.class_names.values()}
        for score in (*self.rules.scores, "predicted_ml", "truth_ml"):
            for scores, column in zip(classes.values(), self.values(score).T, strict=True):
                scores[score] = mean_score(column[:, None])
        if self.rules.pools_pixels:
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

        def interval(values: np.ndarray) -> list[float] | None:
            bounds = bootstrap_interval(values)
            return list(bounds) if bounds else None

        return self._for_mean_and_classes(interval)

    @cached_property
    def deviations(self) -> dict[str, Any]:
        """Standard deviations over cases: {"mean": {score: SD}, "classes": {name: {...}}}."""
        return self._for_mean_and_classes(standard_deviation)

    def _for_mean_and_classes(self, statistic: Callable[[np.ndarray], object]) -> dict[str, Any]:
        values = {score: self.values(score) for score in self.rules.scores}
        classes = {
            name: {score: statistic(table[:, [column]]) for score, table in values.items()}
            for column, name in enumerate(self.classes)
        }
        if len(classes) == 1:
            return {"mean": next(iter(classes.values())), "classes": classes}
        return {"mean": {score: statistic(v) for score, v in values.items()}, "classes": classes}

    @property
    def outcomes(self) -> dict[str, dict[str, int]]:
        """For each class, in how many cases it was found, missed, invented or absent."""
        counts = {name: Counter(case.outcome(name) for case in self.cases) for name in self.classes}
        return {name: {o: counts[name][o] for o in _OUTCOMES.values()} for name in counts}

    def caveats(self) -> dict[str, list[str]]:
        """The cases and classes that make the means say less than they seem to, by cause."""
        causes = (*_LEFT_OUT, "failed", "trained_on", "warned")
        return {key: list(getattr(self, key)) for key in causes}

    def to_json(self) -> dict[str, Any]:
        return {
            "protocol": self.protocol,
            "distance_unit": self.distance_unit,
            "tolerance": self.cases[0].tolerance,
            "mean": self.mean,
            "classes": self.classes,
            "class_ids": {name: int(i) for i, name in self.class_names.items()},
            "outcomes": self.outcomes,
            "intervals": self.intervals,
            "deviations": self.deviations,
            "cases": [case.to_json() for case in self.cases],
            **self.caveats(),
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        """Read what `to_json` gave, such as a finished run's validation scores."""
        unit, tolerance = saved["distance_unit"], saved["tolerance"]
        cases = [CaseScores.from_json(case, unit, tolerance) for case in saved["cases"]]
        class_names = {i: name for name, i in saved["class_ids"].items()}
        left_out = {key: tuple(saved.get(key, ())) for key in _LEFT_OUT}
        return cls(cases, class_names, saved["protocol"], **left_out)


def _mean_over_classes(classes: Iterable[Scores]) -> Scores:
    found: dict[str, list[float]] = {}
    for scores in classes:
        for score, value in scores.items():
            if not score.endswith("_ml"):  # the mean volume of different organs says nothing
                found.setdefault(score, []).extend([] if value is None else [value])
    return {score: fmean(values) if values else None for score, values in found.items()}
