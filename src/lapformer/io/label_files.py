"""Class names that lie beside the masks, in the files of ITK-SNAP, 3D Slicer and CVAT."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lapformer.errors import LapformerError
from lapformer.io.anatomy import Colour

LABEL_FILE_SUFFIXES = (".txt", ".label", ".ctbl", ".csv")

_MAX_BYTES = 2**22
_RGB = r"(?P<red>\d+)\s+(?P<green>\d+)\s+(?P<blue>\d+)"
# A spreadsheet quotes a line that has commas, or parts it with its own separator.
_RGB_IN_CELLS = r"(?P<red>\d+) *[,;\t] *(?P<green>\d+) *[,;\t] *(?P<blue>\d+)"
_LINE_FORMS = {
    "ITK-SNAP label file": rf'(?P<id>\d+)\s+{_RGB}\s+[\d.,]+\s+[01]\s+[01]\s+"(?P<name>.*)"',
    "Slicer colour table": rf"(?P<id>\d+)\s+(?P<name>\S*[^\d\s.].*?)\s+{_RGB}\s+\d+",
    "CVAT label map": rf'"?(?P<name>[^:]+):\s*{_RGB_IN_CELLS}\s*(:.*|")?',
}
_SLICER_COLUMNS = {
    "id": "labelvalue",
    "name": "name",
    "red": "color_r",
    "green": "color_g",
    "blue": "color_b",
}


@dataclass(frozen=True)
class LabelEntry:
    """One class, or the background. CVAT states no ids, so there `id` counts the entries from 0."""

    id: int
    name: str
    colour: Colour | None


def read_label_file(path: Path) -> list[LabelEntry] | None:
    """The entries, or None if this is some other kind of file."""
    if path.suffix.lower() not in LABEL_FILE_SUFFIXES or path.stat().st_size > _MAX_BYTES:
        return None
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    # Without its zero bytes, UTF-16 is readable enough to be known and refused.
    legible = text.replace("\0", "").lstrip("\ufffd")
    lines = [line.strip() for line in legible.splitlines() if line.strip()]
    rows = _table_rows(lines, path) if path.suffix.lower() == ".csv" else _line_rows(lines, path)
    if not rows:
        return None
    if "\0" in text or any("\ufffd" in row["name"] for row in rows):
        raise LapformerError(f"{path} is not UTF-8 text. Save it as that.")
    return [_entry(row, position, path) for position, row in enumerate(rows)]


def _line_rows(lines: Sequence[str], path: Path) -> list[dict[str, str]]:
    """The fields of each line, in the form that most of the lines have."""
    lines = [line for line in lines if not line.startswith("#")]
    if any(len(line) > 1000 for line in lines):
        return []
    for kind, form in _LINE_FORMS.items():
        matches = [re.fullmatch(form, line) for line in lines]
        rows = [match.groupdict() for match in matches if match]
        if len(rows) > len(lines) / 2:
            if len(rows) < len(lines):
                odd = lines[matches.index(None)]
                raise LapformerError(f"In the {kind} {path}, correct or remove the line '{odd}'.")
            return rows
    return []


def _table_rows(lines: Sequence[str], path: Path) -> list[dict[str, str]]:
    """Slicer's colour table as CSV, perhaps saved again by a spreadsheet."""
    start = next((n for n, line in enumerate(lines[:10]) if "labelvalue" in line.casefold()), None)
    if start is None:
        return []
    header, *rows = csv.reader(lines[start:], delimiter=max(",;\t", key=lines[start].count))
    columns = [cell.strip().casefold() for cell in header]
    if "name" not in columns:
        return []
    records = [dict(zip(columns, row, strict=False)) for row in rows if "".join(row).strip()]
    return [
        {field: record.get(column, "").strip() for field, column in _SLICER_COLUMNS.items()}
        for record in records
    ]


def _entry(row: dict[str, str], position: int, path: Path) -> LabelEntry:
    name, class_id = row["name"].strip(), row.get("id", str(position)).removesuffix(".0")
    if not class_id.isdecimal():
        raise LapformerError(f"In {path}, the value of '{name}' is '{class_id}', not a class id.")
    colour = None
    if all(row[part].isdecimal() for part in ("red", "green", "blue")):
        colour = (int(row["red"]), int(row["green"]), int(row["blue"]))
    return LabelEntry(int(class_id), name, colour)
