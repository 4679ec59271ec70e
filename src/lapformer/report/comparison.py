"""A comparison as its user meets it: printed, and saved as files."""

import json
from pathlib import Path
from typing import Any

from lapformer.files import write_text
from lapformer.report.tables import NO_VALUE, Table, format_score, save_tables, score_label
from lapformer.scoring.differences import Differences


class Comparison(Differences):
    """The results of `compare`."""

    def table(self) -> str:
        """The results as plain text, for a terminal."""
        return "\n\n".join(table.text() for table in self._tables())

    def save(self, folder: Path | str) -> None:
        """Write comparison.json, comparison.md and comparison.tex."""
        text = json.dumps(self.to_json(), indent=1, allow_nan=False)
        write_text(Path(folder) / "comparison.json", text + "\n")
        save_tables(self._tables(), Path(folder), "comparison")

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


def _cells(score: str, row: dict[str, Any]) -> list[str]:
    p = row["p"]
    return [
        format_score(score, row["first"]),
        format_score(score, row["second"]),
        format_score(score, row["difference"], row["interval"]),
        NO_VALUE if p is None else "<0.001" if p < 0.001 else f"{p:.3f}",
    ]
