"""Masks in memory as a table of cases, so that they are decoded and scored just as files are."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lapformer import io
from lapformer.data.dataset import Case, Dataset, MaskFile
from lapformer.errors import LapformerError
from lapformer.files import Location
from lapformer.io.image import Geometry, Image, Mask
from lapformer.io.stored import StoredMask

if TYPE_CHECKING:
    from nibabel.spatialimages import SpatialImage
    from PIL.Image import Image as Picture
    from SimpleITK import Image as ItkImage

type _One = Location | np.ndarray | SpatialImage | ItkImage | Picture
type Masks = _One | Mask | Sequence[_One | Mask] | Mapping[str, _One | Mask]
type Images = _One | Image | Sequence[_One | Image] | Mapping[str, _One | Image]

LONE_CASE = "mask"


def by_name(given: object) -> dict[str, Any]:
    """One object, a list of them, or a mapping from case names."""
    if isinstance(given, Mapping):
        return {str(name): each for name, each in given.items()}
    if isinstance(given, list | tuple):
        return {str(position): each for position, each in enumerate(given)}
    return {LONE_CASE: given}


def table_of(objects: Mapping[str, object], role: str) -> Dataset:
    """`role` says in a message what they were given as."""
    if not objects:
        raise LapformerError(f"There is no mask in {role}.")
    cases = (Case(name, (), (_mask_file(name, each, role),)) for name, each in objects.items())
    return Dataset(Path(), "objects", tuple(cases))


def images_by_case(given: Images | None, cases: Sequence[str]) -> dict[str, Image]:
    """An array has one channel, unless it is (rows, columns, 3)."""
    named = {} if given is None else by_name(given)
    if list(named) == [LONE_CASE] and len(cases) == 1:
        named = {cases[0]: named[LONE_CASE]}

    def read(image: Any) -> Image:
        if not isinstance(image, np.ndarray):
            return image if isinstance(image, Image) else io.read_image(image)
        is_colour = image.ndim == 3 and image.shape[-1] == 3
        channels = np.moveaxis(image, -1, 0) if is_colour else image[None]
        return Image(channels, Geometry(channels.shape[1:]))

    return {name: read(image) for name, image in named.items() if name in cases}


def on_grid_of(bare: Mask, other: Mask) -> Mask:
    """An array has no geometry of its own, so it takes that of a mask of its shape."""
    return replace(bare, geometry=other.geometry) if bare.array.shape == other.array.shape else bare


def with_spacing(mask: Mask, spacing_mm: Sequence[float]) -> Mask:
    """A mask without a position in space, with this step along each of its axes."""
    if mask.geometry.affine is not None:
        raise LapformerError("These masks have a spacing of their own. Leave out spacing_mm.")
    if np.shape(spacing_mm) != (mask.array.ndim,) or not np.all(np.greater(spacing_mm, 0)):
        raise LapformerError(f"spacing_mm needs {mask.array.ndim} numbers above zero.")
    if mask.array.ndim == 2:
        raise LapformerError("spacing_mm is for volumes. Give a picture a third axis of length 1.")
    return replace(mask, geometry=Geometry(mask.array.shape, np.diag([*spacing_mm, 1.0])))


def _mask_file(name: str, given: object, role: str) -> MaskFile:
    if isinstance(given, str | Path) or io.is_image_object(given):
        return MaskFile(io.as_source(given))
    if isinstance(given, Mask):
        stored = StoredMask.of(given)
    elif isinstance(given, np.ndarray):
        if given.ndim not in (2, 3) or not given.size or given.dtype.kind not in "buif":
            raise LapformerError(
                f"{role.capitalize()} has a {given.dtype} array of shape {given.shape}, and a mask "
                "is class ids on two or three axes."
            )
        values = given.view(np.uint8) if given.dtype == bool else given
        stored = StoredMask(values, Geometry(given.shape))
    else:
        raise LapformerError(
            f"Cannot score a {type(given).__name__} as {role}. Give a path, a Prediction, a NumPy "
            "array, a nibabel, SimpleITK or Pillow image, or a list or dict of those."
        )
    label = role if name == LONE_CASE else f"{role} {name}"
    return MaskFile(io.Source(name, (Path(label),), "object"), draw=lambda: stored)
