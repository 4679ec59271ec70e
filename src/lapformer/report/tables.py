"""One table of text, for the terminal, Markdown, HTML or LaTeX; and how scores are worded."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape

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

_MARKDOWN = {character: "\\" + character for character in "\\`*_[]<>|&~$"}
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
    "±": r"$\pm$",
    "−": "$-$",
}
_LATEX_NAME_LETTERS = 12  # as many as surely fit the first column on one line


def score_label(score: str, distance_unit: str) -> str:
    return f"{LABELS[score]} ({distance_unit})" if score in DISTANCES else LABELS[score]


def format_score(score: str, value: float | None, interval: Sequence[float] | None = None) -> str:
    if value is None:
        return NO_VALUE
    digits = 4
    if score in DISTANCES or score.endswith("_ml"):
        digits = _decimals(value, 2 if score in DISTANCES else 1)
    bounds = f" ({interval[0]:.{digits}f} to {interval[1]:.{digits}f})" if interval else ""
    return f"{value:.{digits}f}{bounds}"


def format_spread(score: str, mean: float | None, deviation: float | None = None) -> str:
    """Mean ± SD, to the digits that a paper prints."""
    digits = _decimals(mean or 0, 1) if score in DISTANCES else 3
    shown = [f"{value:.{digits}f}" for value in (mean, deviation) if value is not None]
    return " ± ".join(shown).replace("-", "−") or NO_VALUE


def _decimals(size: float, usual: int) -> int:
    """More for what is as small as a microscope's lengths and volumes, to keep two figures."""
    return 1 - math.floor(math.log10(abs(size))) if 1e-12 < abs(size) < 0.1 else usual


def printable(text: str) -> str:
    """Text on one line, with no control character for a terminal to obey."""
    return "".join(character if character.isprintable() else " " for character in text)


def markdown_text(text: str) -> str:
    return _escape(text, _MARKDOWN)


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
            "  ".join(
                [first.ljust(widths[0]), *map(str.rjust, rest, widths[1:], strict=True)]
            ).rstrip()
            for first, *rest in (header, ["-" * width for width in widths], *rows)
        ]
        return "\n".join([*lines, "", *map(printable, self.notes)]).rstrip()

    def markdown(self) -> str:
        header, *rows = self._cells(_MARKDOWN)
        rule = [":--", *["--:"] * (len(header) - 1)]
        lines = [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]
        return "\n".join([*lines, *(f"\n{markdown_text(note)}" for note in self.notes)]) + "\n"

    def html(self) -> str:
        def row(cells: Sequence[str], tag: str) -> str:
            return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

        body = "".join(row(cells, "td") for cells in self.rows)
        table = f"<table><thead>{row(self.header, 'th')}</thead><tbody>{body}</tbody></table>"
        notes = "".join(f'<p class="quiet">{escape(note)}</p>' for note in self.notes)
        return f'<div class="scrolls">{table}</div>{notes}'

    def latex(self) -> str:
        """A table as wide as the line, with its notes below it. It needs only booktabs."""
        header, *rows = (" & ".join(row) + r" \\" for row in map(_wrapping, self._cells(_LATEX)))
        columns = r"@{\extracolsep{\fill}}p{0.26\linewidth}" + "r" * (len(self.header) - 1) + "@{}"
        lines = [
            r"\noindent\begin{minipage}{\linewidth}\footnotesize\setlength{\tabcolsep}{2pt}",
            r"\begin{tabular*}{\linewidth}{" + columns + "}",
            *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular*}\par\smallskip\raggedright",
            *(_breakable(_escape(note, _LATEX)) for note in self.notes),
            r"\end{minipage}\par\medskip",
        ]
        return "\n".join(lines) + "\n"

    def _cells(self, escapes: Mapping[str, str]) -> list[list[str]]:
        return [[_escape(cell, escapes) for cell in row] for row in (self.header, *self.rows)]


def _wrapping(row: Sequence[str]) -> list[str]:
    """A row of LaTeX cells whose first may run over several lines."""
    name, *numbers = row
    if len(name) > _LATEX_NAME_LETTERS:
        name = r"\raggedright\hspace{0pt}" + _breakable(name)  # a first word is never hyphenated
    return [name, *numbers]


def _breakable(latex: str) -> str:
    return latex.replace(r"\_", r"\_\hspace{0pt}")


def _escape(text: str, escapes: Mapping[str, str]) -> str:
    return "".join(escapes.get(character, character) for character in printable(text))
