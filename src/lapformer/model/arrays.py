"""Whatever a caller gives, as an image: for a bare array, with the geometry that they describe."""

from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np

from lapformer import io
from lapformer.errors import LapformerError
from lapformer.io.image import Geometry, Image
from lapformer.io.orientation import directions
from lapformer.model.spec import Preprocessing

if TYPE_CHECKING:
    import PIL.Image
    import SimpleITK
    from nibabel.filebasedimages import FileBasedImage

type ImageObject = Image | np.ndarray | FileBasedImage | SimpleITK.Image | PIL.Image.Image
type ImageLike = str | PathLike[str] | ImageObject

MAX_PICTURE_CHANNELS = 4


def is_image_object(given: object) -> bool:
    return isinstance(given, Image | np.ndarray) or io.is_image_object(given)


def as_image(
    given: object,
    affine: np.ndarray | None,
    spacing_mm: Sequence[float] | None,
    trained: Preprocessing,
) -> Image:
    if isinstance(given, np.ndarray):
        return _from_array(given, affine, spacing_mm, trained)
    if not (isinstance(given, str | PathLike) or is_image_object(given)):
        raise LapformerError(
            f"Cannot segment a {type(given).__name__}. Give a path, a NumPy array, what "
            "`read_image` returns, or a nibabel, SimpleITK or Pillow image."
        )
    if affine is not None or spacing_mm is not None:
        raise LapformerError("affine and spacing_mm are for arrays. This image has its own.")
    return given if isinstance(given, Image) else io.read_image(given)


def _from_array(
    array: np.ndarray,
    affine: np.ndarray | None,
    spacing_mm: Sequence[float] | None,
    trained: Preprocessing,
) -> Image:
    wanted = len(trained.windows)
    is_volume = affine is not None or spacing_mm is not None or array.ndim == 4
    if array.ndim == 3 and not is_volume:
        has_channels = array.shape[2] <= MAX_PICTURE_CHANNELS or wanted in array.shape[::2]
        is_volume = trained.volumes or not (has_channels or len(array) in (1, 3))
    axes = 3 if is_volume else 2
    if array.ndim not in (axes, axes + 1) or not array.size or array.dtype.kind not in "buif":
        raise LapformerError(
            f"Cannot segment a {array.dtype} array of shape {array.shape}: expected numbers as "
            f"({'slices, ' if is_volume else ''}rows, columns[, channels])."
        )
    if array.ndim == axes:
        channels = array[None]
    elif _has_channels_first(array.shape, wanted):
        channels = array
    else:
        channels = np.moveaxis(array, -1, 0)
    if not is_volume and len(channels) == 4 and wanted != 4:
        channels = channels[:3]  # without the alpha
    return Image(channels, Geometry(channels.shape[1:], _affine(affine, spacing_mm, trained.axes)))


def _has_channels_first(shape: tuple[int, ...], wanted: int) -> bool:
    """As in the array of `read_image`. Where either end could be the channels, it is the last."""
    if shape[-1] == wanted:
        return False
    return shape[0] == wanted or (shape[0] in (1, 3) and shape[-1] > MAX_PICTURE_CHANNELS)


def _affine(
    affine: np.ndarray | None, spacing_mm: Sequence[float] | None, axes: str
) -> np.ndarray | None:
    if affine is None and spacing_mm is None:
        return None
    if affine is None:
        steps = _finite(spacing_mm, (3,))
        if steps is None or steps.min() <= 0:
            raise LapformerError("spacing_mm needs three numbers above 0: slices, rows, columns.")
        matrix = np.diag([0.0, 0.0, 0.0, 1.0])
        world, signs = directions(axes)
        matrix[world, range(3)] = np.multiply(signs, steps)
        return matrix
    checked = _finite(affine, (4, 4))
    if checked is None or not np.linalg.det(checked):
        raise LapformerError("The affine must be 4×4, with a spacing above zero on each axis.")
    return checked


def _finite(given: object, shape: tuple[int, ...]) -> np.ndarray | None:
    """None, unless it is finite numbers of that shape."""
    try:
        numbers = np.asarray(given, float)
    except TypeError, ValueError:
        return None
    return numbers if numbers.shape == shape and np.isfinite(numbers).all() else None
