"""The table of how large each predicted class is, and how bright."""

import csv
import json
from pathlib import Path

import numpy as np

from lapformer import files
from lapformer.errors import LapformerError
from lapformer.io.image import Image, Mask
from lapformer.model.segmenter import Prediction

COLUMNS = ["case", "class", "id", "voxels", "volume_ml", "mean_intensity", "confidence"]


class VolumeTable:
    """It keeps the rows of earlier calls, so a folder can be filled one scan at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.rows: dict[str, list[tuple[object, ...]]] = {}
        if not path.exists():
            return
        try:
            header, *rows = csv.reader(path.read_text(encoding="utf-8-sig").splitlines(True))
            if header != COLUMNS:
                raise ValueError(header)
            for case, name, *numbers in rows:
                values = (json.loads(number or "null") for number in numbers)
                self.rows.setdefault(case.lstrip("'"), []).append((case, name, *values))
        except ValueError as error:
            raise LapformerError(
                f"{path} is not as predict wrote it. Move it, or choose another --out."
            ) from error

    def add(self, case: str, image: Image, result: Prediction) -> None:
        rows = [(case, *row, round(result.confidence, 4)) for row in _statistics(image, result)]
        self.rows[case.lstrip("'")] = list(rows)

    def save(self) -> None:
        files.write_csv(self.path, COLUMNS, (row for rows in self.rows.values() for row in rows))


def _statistics(image: Image, mask: Mask) -> list[tuple[str, int, int, float | None, float | None]]:
    """Each named class's name, id, voxels, mL, and mean of the first channel's finite values."""
    ids, values = np.atleast_3d(mask.array), np.atleast_3d(image.array[0])
    order = np.argsort(-np.abs(ids.strides)) if mask.geometry.is_volume else (2, 0, 1)
    length = max(mask.names) + 1
    voxels, finite, totals = np.zeros((3, length))
    for plane, intensities in zip(ids.transpose(order), values.transpose(order), strict=True):
        labelled = plane != 0
        found, inside = plane[labelled], intensities[labelled]
        usable = np.isfinite(inside)
        voxels += np.bincount(found, minlength=length)
        finite += np.bincount(found[usable], minlength=length)
        totals += np.bincount(found[usable], inside[usable], minlength=length)
    voxel_ml = mask.geometry.voxel_ml
    return [
        (
            name,
            class_id,
            int(voxels[class_id]),
            voxel_ml and round(float(voxels[class_id]) * voxel_ml, 3),
            float(f"{totals[class_id] / finite[class_id]:.6g}") if finite[class_id] else None,
        )
        for class_id, name in mask.names.items()
    ]
