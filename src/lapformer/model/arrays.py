"""Giving a bare array the geometry that its caller describes."""

from collections.abc import Sequence

import numpy as np

from lapformer.errors import LapformerError
from lapformer.io.image import Geometry, Image
from lapformer.io.orientation import directions
from lapformer.model.spec import Preprocessing


def image_from_array(
    array: np.ndarray,
    affine: np.ndarray | None,
    spacing_mm: Sequence[float] | None,
    trained: Preprocessing,
) -> Image:
    """Channels, if there are any, come last."""
    is_volume = affine is not None or spacing_mm is not None or array.ndim == 4
    is_volume |= array.ndim == 3 and (trained.volumes or array.shape[2] > 4)
    axes = 3 if is_volume else 2
    if array.ndim not in (axes, axes + 1) or not array.size or array.dtype.kind not in "buif":
        raise LapformerError(
            f"Cannot segment a {array.dtype} array of shape {array.shape}: expected numbers as "
            f"({'slices, ' if is_volume else ''}rows, columns[, channels])."
        )
    if affine is None and spacing_mm is not None:
        if len(spacing_mm) != 3:
            raise LapformerError("spacing_mm needs three numbers: slices, rows, columns.")
        affine = np.diag([0.0, 0.0, 0.0, 1.0])
        world, signs = directions(trained.axes)
        affine[world, range(3)] = np.multiply(signs, spacing_mm)
    if affine is not None:
        affine = np.asarray(affine, float)
        if affine.shape != (4, 4) or not abs(np.linalg.det(affine)) > 0:
            raise LapformerError("The affine must be 4×4, with a spacing above zero on each axis.")
    channels = array[None] if array.ndim == axes else np.moveaxis(array, -1, 0)
    if not is_volume and len(channels) == 4 and len(trained.windows) != 4:
        channels = channels[:3]  # alpha
    return Image(channels, Geometry(array.shape[:axes], affine))
