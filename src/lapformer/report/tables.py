"""One table of text, written for the terminal, Markdown or LaTeX; and how scores are worded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lapformer.files import write_text
from lapformer.scoring.protocols import DISTANCES

LABELS = {
    "dice": "Dice",
    "jaccard": "Jaccard",
    "thresholded_jaccard": "Jaccard, cut at 0.65",
    "hd95": "HD95",
    "mean_surface_distance": "MSD",
    "surface_dice": "Surface Dice",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "accuracy": "Accuracy",
    "predicted_ml": "Predicted mL",
    "truth_ml": "True mL",
}
NO_VALUE = "-"

_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a row's end, LaTeX would read these as its options.
    "[": "{[}",
    "*": "{*}",
}


def score_label(score: str, distance_unit: str) -> str:
    return f"{LABELS[score]} ({distance_unit})" if score in DISTANCES else LABELS[score]


def format_score(score: str, value: float | None, interval: Sequence[float] | None = None) -> str:
    if value is None:
        return NO_VALUE
    digits = 2 if score in DISTANCES else 1 if score.endswith("_ml") else 4
    bounds = f" ({interval[0]:.{digits}f} to {interval[1]:.{digits}f})" if interval else ""
    return f"{value:.{digits}f}{bounds}"


def printable(text: str) -> str:
    """Text on one line, with no control character for a terminal to obey."""
    return "".join(character if character.isprintable() else " " for character in text)


@dataclass(frozen=True)
class Table:
    """Cells of plain text. The first column is set left, and the others right."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()

    def text(self) -> str:
        header, *rows = self._cells({})
        widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
        lines = [
            "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip()
            for first, *rest in (header, ["-" * width for width in widths], *rows)
        ]
        return "\n".join([*lines, "", *map(printable, self.notes)]).rstrip()

    def markdown(self) -> str:
        escapes = {character: "\\" + character for character in "\\`*_[]<>|&~$"}
        header, *rows = self._cells(escapes)
        rule = [":--", *["--:"] * (len(header) - 1)]
        lines = [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]
        return "\n".join([*lines, *(f"\n{_escape(note, escapes)}" for note in self.notes)]) + "\n"

    def latex(self) -> str:
        """A tabular for the booktabs package, with the notes as comments."""
        header, *rows = (" & ".join(row) + r" \\" for row in self._cells(_LATEX))
        opening = r"\begin{tabular}{l" + "r" * (len(self.header) - 1) + "}"
        notes = [f"% {_escape(note, {'^': ' '})}" for note in self.notes]
        body = [r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
        return "\n".join([*notes, opening, *body, r"\end{tabular}", ""])

    def _cells(self, escapes: Mapping[str, str]) -> list[list[str]]:
        return [[_escape(cell, escapes) for cell in row] for row in (self.header, *self.rows)]


def save_tables(tables: Sequence[Table], folder: Path, stem: str) -> None:
    write_text(folder / f"{stem}.md", "\n".join(table.markdown() for table in tables))
    write_text(folder / f"{stem}.tex", "\n".join(table.latex() for table in tables))


def _escape(text: str, escapes: Mapping[str, str]) -> str:
    return "".join(escapes.get(character, character) for character in printable(text))
