"""An evaluation as its user meets it: printed, and saved as files."""

import json
from pathlib import Path

from lapformer.files import write_csv, write_text
from lapformer.report.score_tables import score_tables
from lapformer.report.tables import save_tables
from lapformer.scoring.results import Results


class Evaluation(Results):
    """The results of `evaluate`, `cross_validate` or a run's validation."""

    def table(self) -> str:
        """The results as plain text, for a terminal."""
        return "\n\n".join(table.text() for table in score_tables(self, brief=True))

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
        save_tables(score_tables(self), folder, "scores")
