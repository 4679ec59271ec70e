"""Flattening named segments, which may overlap, into one id per voxel."""

import numpy as np

from lapformer.errors import LapformerError


def paint(
    ids: np.ndarray, region: np.ndarray, class_id: int, names: dict[int, str], file: object
) -> None:
    """Set `ids[region]` in place, unless another segment is there already."""
    beneath = ids[region]
    beneath = beneath[(beneath != 0) & (beneath != class_id)]
    if beneath.size:
        raise LapformerError(
            f"In {file}, the segments '{names[class_id]}' and '{names[int(beneath[0])]}' overlap, "
            "and a voxel can have only one class. Subtract one from the other, or remove it."
        )
    ids[region] = class_id
