"""A comparison as its user meets it: printed, shown in a notebook, and saved as files."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from lapformer.errors import counted, listing
from lapformer.files import Location, write_text
from lapformer.report.ownership import replacing
from lapformer.report.score_tables import caveats
from lapformer.report.tables import NO_VALUE, Table, format_score, format_spread, score_label
from lapformer.scoring.differences import Differences

COMPARISON_FILES = ("comparison.json", "comparison.md", "comparison.tex")

Row = dict[str, Any]  # a DIFFERENCE of `Differences.scores`


class Comparison(Differences):
    """The results of `compare`."""

    def table(self) -> str:
        """The results as plain text, for a terminal."""
        return "\n\n".join(table.text() for table in self._full_tables())

    def _repr_html_(self) -> str:
        return "".join(table.html() for table in self._full_tables())

    def show(self, path: Location | None = None) -> None:
        """Plot each case's Dice, second against first: on the screen, or into the file `path`."""
        from lapformer.report.notebook import show_differences  # matplotlib is slow to import

        show_differences(self, path)

    def save(self, folder: Location, overwrite: bool = False) -> None:
        """Write comparison.json, .md and .tex, but over no file that is not ours and unchanged."""
        json_file, markdown_file, latex_file = (Path(folder, name) for name in COMPARISON_FILES)
        with replacing(Path(folder), COMPARISON_FILES, overwrite):
            write_text(json_file, json.dumps(self.to_json(), indent=1, allow_nan=False) + "\n")
            write_text(markdown_file, "\n".join(t.markdown() for t in self._full_tables()))
            write_text(latex_file, "\n".join(t.latex() for t in self._column_tables()))

    def _full_tables(self) -> list[Table]:
        def cells(score: str, row: Row) -> list[str]:
            means = [format_score(score, row[side]) for side in ("first", "second")]
            return [*means, format_score(score, row["difference"], row["interval"])]

        notes = [f"{self.names[1]} minus {self.names[0]}, {self._pairing()}"]
        if self.scores["dice"]["mean"]["interval"]:
            notes[0] += " In brackets: the 95% bootstrap interval."
        notes += self._notes(self.names, names_cases=True)
        return self._tables([*self.names, "Difference"], cells, notes)

    def _column_tables(self) -> list[Table]:
        """Mean ± SD, narrow enough for one column of a paper."""

        def cells(score: str, row: Row) -> list[str]:
            sides = zip((row["first"], row["second"]), row["deviations"], strict=True)
            spreads = [format_spread(score, mean, deviation) for mean, deviation in sides]
            return [*spreads, format_spread(score, row["difference"])]

        notes = [f"A is {self.names[0]} and B is {self.names[1]}: mean ± SD, {self._pairing()}"]
        if (mean := self.scores["dice"]["mean"])["interval"]:
            difference = format_score("dice", mean["difference"], mean["interval"])
            notes.append(f"B − A in mean Dice, with its 95% bootstrap interval: {difference}.")
        return self._tables(
            ["A", "B", "B − A"], cells, notes + self._notes(("A", "B"), names_cases=False)
        )

    def _tables(
        self, titles: Sequence[str], cells: Callable[[str, Row], list[str]], notes: Sequence[str]
    ) -> list[Table]:
        shown = ("dice", "jaccard", "hd95") if self.first.rules.pools_pixels else ("dice", "hd95")
        tables = []
        for score in shown:
            rows = list(self.scores[score]["classes"].items())
            if len(rows) > 1:
                rows.append(("Mean", self.scores[score]["mean"]))
            header = [score_label(score, self.first.distance_unit), *titles, "p"]
            body = [[name, *cells(score, row), _format_p(row["p"])] for name, row in rows]
            tables.append(Table(header, body, notes if score == shown[-1] else ()))
        return tables

    def _pairing(self) -> str:
        return (
            f"paired over {counted(len(self.cases), 'case')}, by the {self.first.protocol} rules."
        )

    def _notes(self, names: Sequence[str], names_cases: bool) -> list[str]:
        notes = [
            "p is from a two-sided paired permutation test; for classes, with Holm's correction."
        ]
        for name, side in zip(names, (self.first, self.second), strict=True):
            notes += [f"{name}: {caveat}" for caveat in caveats(side, names_cases)]
            if names_cases and (alone := self.unshared(side)):
                notes.append(f"Only in {name}, and left out: {listing(alone)}.")
        return notes


def _format_p(p: float | None) -> str:
    if p is None:
        return NO_VALUE
    return "<0.001" if p < 0.001 else f"{p:.3f}"
