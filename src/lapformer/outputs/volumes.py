"""The table of how large each predicted class is, and how far to trust that."""

import csv
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from lapformer import files
from lapformer.errors import LapformerError
from lapformer.outputs.record import CaseRecord

TABLE = "volumes.csv"
FIRST_COLUMNS = ["case", "class", "id", "voxels", "volume_ml", "mean_intensity", "confidence"]
COLUMNS = [
    *FIRST_COLUMNS,
    *("frame", "cut_by_edge", "removed_voxels", "filled_voxels", "trained_on", "warnings"),
]


def volume_rows(case: CaseRecord) -> Iterator[dict[str, Any]]:
    """One for each class or structure, and for each frame of a cine, counted from 1."""
    for number, frame in enumerate(case.frames, start=1):
        for volume in frame.volumes:
            ids = [case.labels.stored_id(class_id) for class_id in volume.ids]
            yield {
                "case": case.case,
                "class": volume.name,
                "id": ids[0] if len(ids) == 1 else "+".join(map(str, ids)),
                "voxels": volume.voxels,
                "volume_ml": volume.ml,
                "mean_intensity": volume.mean_intensity,
                "confidence": frame.confidence,
                "frame": number if len(case.frames) > 1 else None,
                "cut_by_edge": volume.cut_by_edge,
                "removed_voxels": volume.removed_voxels,
                "filled_voxels": volume.filled_voxels,
                "trained_on": case.trained_on,
                "warnings": " | ".join(frame.warnings),
            }


def unrecorded_rows(path: Path, cases: Mapping[str, CaseRecord]) -> list[list[object]]:
    """The table's rows of cases that the record lacks, as in a folder that 0.1.0 began."""
    if not path.exists():
        return []
    try:
        with path.open(encoding="utf-8-sig", newline="") as stream:
            header, *rows = filter(None, csv.reader(stream))
        if header not in (COLUMNS, FIRST_COLUMNS):
            raise ValueError(header)
        return [_as_written(row) for row in rows if files.csv_text(row[0]) not in cases]
    except (ValueError, IndexError, csv.Error) as error:
        raise LapformerError(
            f"{path} is not as predict wrote it. Move it, or choose another --out."
        ) from error


def _as_written(row: list[str]) -> list[object]:
    """A negative intensity must stay a number, or it would be taken for a formula."""
    cells = [*map(files.csv_text, row), *[""] * (len(COLUMNS) - len(row))]
    return [*cells[:5], float(row[5]) if row[5] else None, *cells[6:]]


def write_table(path: Path, cases: Mapping[str, CaseRecord]) -> None:
    rows = [list(row.values()) for name in sorted(cases) for row in volume_rows(cases[name])]
    files.write_csv(path, COLUMNS, [*unrecorded_rows(path, cases), *rows])
