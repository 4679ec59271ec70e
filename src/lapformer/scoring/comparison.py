"""Two evaluations of the same cases, set against each other case by case."""

import json
import logging
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from lapformer.errors import LapformerError, listing
from lapformer.files import write_text
from lapformer.report.tables import (
    DISTANCES,
    NO_VALUE,
    Table,
    format_score,
    save_tables,
    score_label,
)
from lapformer.scoring.protocols import SCORES
from lapformer.scoring.results import Evaluation
from lapformer.scoring.statistics import bootstrap_interval, holm, mean_score, paired_p_value

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Comparison:
    """`second` minus `first`, on the cases and classes that both have scored."""

    first: Evaluation = field(repr=False)
    second: Evaluation = field(repr=False)
    names: tuple[str, str] = ("first", "second")

    def __post_init__(self) -> None:
        for kind, shared in (("case", self.cases), ("class", self._class_ids)):
            if not shared:
                raise LapformerError(f"{' and '.join(self.names)} have no {kind} in common.")
        for name, side in zip(self.names, (self.first, self.second), strict=True):
            alone = sorted({case.name for case in side.cases} - set(self.cases))
            alone += [n for i, n in side.class_names.items() if i not in self._class_ids]
            if alone:
                log.warning("Only in %s, and left out: %s.", name, listing(alone))

    @cached_property
    def cases(self) -> list[str]:
        return sorted({c.name for c in self.first.cases} & {c.name for c in self.second.cases})

    @property
    def _class_ids(self) -> list[int]:
        return [i for i in self.first.class_names if i in self.second.class_names]

    @cached_property
    def scores(self) -> dict[str, dict[str, Any]]:
        """By score: {"mean": DIFFERENCE, "classes": {name: DIFFERENCE}}.

        A DIFFERENCE has "first", "second", "difference", its 95% "interval", and "p".
        """
        results = {}
        for score in SCORES[self.first.protocol]:
            first, second = self._paired(score)
            classes = {
                self.first.class_names[class_id]: _difference(first[:, [i]], second[:, [i]])
                for i, class_id in enumerate(self._class_ids)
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
        }

    def table(self) -> str:
        """The results as plain text, for a terminal."""
        return "\n\n".join(table.text() for table in self._tables())

    def save(self, folder: Path | str) -> None:
        """Write comparison.json, comparison.md and comparison.tex."""
        text = json.dumps(self.to_json(), indent=1, allow_nan=False)
        write_text(Path(folder) / "comparison.json", text + "\n")
        save_tables(self._tables(), Path(folder), "comparison")

    def _paired(self, score: str) -> list[np.ndarray]:
        sides = []
        for side in (self.first, self.second):
            rows = {case.name: row for row, case in enumerate(side.cases)}
            columns = [list(side.class_names).index(class_id) for class_id in self._class_ids]
            sides.append(side.values(score)[np.ix_([rows[n] for n in self.cases], columns)])
        # One side invented a class and the other rightly has none. To drop the pair would hide
        # the error, so the side that is right gets full marks.
        flawless = 0.0 if score in DISTANCES else 1.0
        lone = np.isnan(sides[0]) != np.isnan(sides[1])
        return [np.where(lone & np.isnan(values), flawless, values) for values in sides]

    def _tables(self) -> list[Table]:
        notes = [
            f"{self.names[1]} minus {self.names[0]}, paired over {len(self.cases)} cases, by the "
            f"{self.first.protocol} rules, with 95% bootstrap intervals.",
            "p is from a two-sided paired permutation test; for classes, with Holm's correction.",
        ]
        shown = ("dice", "jaccard", "hd95") if self.first.protocol == "isic" else ("dice", "hd95")
        tables = []
        for score in shown:
            rows = list(self.scores[score]["classes"].items())
            rows += [("Mean", self.scores[score]["mean"])] * (len(rows) > 1)
            header = [score_label(score, self.first.distance_unit), *self.names, "Difference", "p"]
            cells = [[name, *_cells(score, row)] for name, row in rows]
            tables.append(Table(header, cells, notes if score == shown[-1] else ()))
        return tables


def _difference(first: np.ndarray, second: np.ndarray) -> dict[str, Any]:
    interval = bootstrap_interval(second - first)
    return {
        "first": mean_score(first),
        "second": mean_score(second),
        "difference": mean_score(second - first),
        "interval": interval and list(interval),
        "p": paired_p_value(second - first),
    }


def _cells(score: str, row: dict[str, Any]) -> list[str]:
    p = row["p"]
    return [
        format_score(score, row["first"]),
        format_score(score, row["second"]),
        format_score(score, row["difference"], row["interval"]),
        NO_VALUE if p is None else "<0.001" if p < 0.001 else f"{p:.3f}",
    ]
