"""Reading images and masks of any format."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lapformer.errors import LapformerError
from lapformer.io.alignment import onto_grid, resample
from lapformer.io.coding import decode_alone
from lapformer.io.discovery import as_source
from lapformer.io.guards import decoding
from lapformer.io.image import Geometry, Image, Mask
from lapformer.io.source import DEFAULTS, ReadOptions, Source, format_module
from lapformer.io.stored import StoredMask


def read_image(source: object, options: ReadOptions = DEFAULTS) -> Image:
    """Read a file, a folder that holds one DICOM series, or another library's image."""
    source = as_source(source, options)
    if source.is_segmentation:
        raise LapformerError(f"{source} is a DICOM segmentation. Give the series it was drawn on.")
    with decoding(source):
        image: Image = format_module(source.format).read_image(source, options)
    _check_affine(image.geometry, source)
    return image


def read_channels(
    sources: Sequence[Source], options: ReadOptions = DEFAULTS, grid_channel: int | None = None
) -> Image:
    """Read files as the channels of one image, on the grid of one: by default the finest."""
    images = [read_image(source, options) for source in sources]
    is_given = grid_channel is not None and grid_channel < len(images)
    return stack_channels(images, sources, options, grid_channel if is_given else None)


def stack_channels(
    images: Sequence[Image], sources: Sequence[Source], options: ReadOptions, chosen: int | None
) -> Image:
    """One image on the grid of `images[chosen]`. Channels on other grids are resampled."""
    if len(images) == 1:
        return images[0]
    chosen = finest(images) if chosen is None else chosen
    grid = images[chosen].geometry
    arrays, notes = [], [note for image in images for note in image.notes]
    for image, source in zip(images, sources, strict=True):
        try:
            names = (source, sources[chosen])
            arrays.append(onto_grid(image.array, image.geometry, grid, names, options))
        except LapformerError:
            if (resampled := resample(image.array, image.geometry, grid)) is None:
                raise
            arrays.append(resampled)
            notes.append(f"{source} is resampled onto the grid of {sources[chosen].name}.")
    is_integer = np.result_type(*arrays).kind in "iu"
    array = np.concatenate(arrays, dtype=None if is_integer else np.float32)
    modalities = {image.modality for image in images}
    modality = modalities.pop() if len(modalities) == 1 else None
    return replace(images[chosen], array=array, modality=modality, notes=tuple(notes))


def finest(images: Sequence[Image]) -> int:
    """The first of those with the smallest voxels."""
    volumes = [image.geometry.voxel_ml or 0.0 for image in images]
    return next(k for k, volume in enumerate(volumes) if volume <= 1.01 * min(volumes))


def read_mask(
    source: object, options: ReadOptions = DEFAULTS, grid: Geometry | None = None
) -> Mask:
    """Read class ids, as the file alone explains them. Contours are filled on `grid`."""
    source = as_source(source, options)
    return decode_alone(read_stored_mask(source, options, grid), source)


def read_stored_mask(
    source: Source, options: ReadOptions = DEFAULTS, grid: Geometry | None = None
) -> StoredMask:
    with decoding(source):
        # Contours have no voxels of their own, and are filled on the grid.
        module = format_module(source.format)
        stored: StoredMask = module.read_mask(source, grid if source.needs_grid else options)
    _check_affine(stored.geometry, source)
    if stored.array.ndim == len(stored.geometry.shape):
        return stored
    if len(stored.array) > 1:
        raise LapformerError(
            f"{source} has {len(stored.array)} channels, and a mask has one. "
            "Save one class id per voxel (the argmax, if these are probabilities)."
        )
    return replace(stored, array=stored.array[0])


def _check_affine(geometry: Geometry, source: Source) -> None:
    affine = geometry.affine
    if affine is not None and not (np.isfinite(affine).all() and np.linalg.det(affine)):
        raise LapformerError(f"{source} has a zero or undefined spacing. Repair its header.")
