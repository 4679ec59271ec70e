"""An evaluation as its user meets it: printed, shown in a notebook, and saved as files."""

import json
from pathlib import Path

from lapformer.files import Location, write_csv, write_text
from lapformer.report.ownership import replacing
from lapformer.report.score_tables import column_table, score_tables
from lapformer.scoring.results import Results

SCORE_FILES = ("scores.json", "scores.csv", "scores.md", "scores.tex")


class Evaluation(Results):
    """The results of `evaluate`, `cross_validate` or a run's validation."""

    def table(self) -> str:
        """The results as plain text, for a terminal."""
        return "\n\n".join(table.text() for table in score_tables(self, brief=True))

    def _repr_html_(self) -> str:
        return "".join(table.html() for table in score_tables(self, brief=True))

    def show(self, path: Location | None = None) -> None:
        """Plot each case's Dice by class: in the notebook or a window, or into the file `path`."""
        from lapformer.report.notebook import show_scores  # matplotlib is slow to import

        show_scores(self, path)

    def save(self, folder: Location, overwrite: bool = False) -> None:
        """Write scores.json, scores.csv (a row per case and class), scores.md and scores.tex.

        Files of those names are replaced only if they are unchanged from an earlier call.
        """
        json_file, csv_file, markdown_file, latex_file = (Path(folder, f) for f in SCORE_FILES)
        rows = [
            {
                "case": case.name,
                "class": name,
                **case.record_of(name),
                "distance_unit": self.distance_unit,
                "failed": case.failure is not None,
                "trained_on": case.trained_on,
                "confidence": case.confidence,
                "warnings": " | ".join(case.warnings),
                "cases_without_prediction": len(self.without_prediction),
                "unpredictable_classes": "; ".join(self.unpredictable_classes),
            }
            for case in self.cases
            for name in case.classes
        ]
        with replacing(Path(folder), SCORE_FILES, overwrite):
            write_text(json_file, json.dumps(self.to_json(), indent=1, allow_nan=False) + "\n")
            write_csv(csv_file, list(rows[0]), (list(row.values()) for row in rows))
            write_text(markdown_file, "\n".join(table.markdown() for table in score_tables(self)))
            write_text(latex_file, column_table(self).latex())
