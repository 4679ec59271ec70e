"""Reading images and masks of any format."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from lapformer.errors import LapformerError
from lapformer.io.alignment import onto_grid
from lapformer.io.coding import MaskCoding, decide_coding, examine
from lapformer.io.discovery import as_source
from lapformer.io.guards import decoding
from lapformer.io.image import Geometry, Image, Mask
from lapformer.io.source import DEFAULTS, ReadOptions, Source, format_module
from lapformer.io.stored import StoredMask


def read_image(source: Source | Path | str, options: ReadOptions = DEFAULTS) -> Image:
    """Read a file, or a folder that holds one DICOM series."""
    source = as_source(source, options)
    if source.format == "dicom_seg":
        raise LapformerError(f"{source} is a DICOM segmentation. Give the series it was drawn on.")
    with decoding(source):
        image: Image = format_module(source.format).read_image(source, options)
    _check_affine(image.geometry, source)
    return image


def read_channels(sources: Sequence[Source], options: ReadOptions = DEFAULTS) -> Image:
    """Read several files as the channels of one image, on the grid of the first."""
    first = read_image(sources[0], options)
    if len(sources) == 1:
        return first
    arrays, notes, modality = [first.array], first.notes, first.modality
    for source in sources[1:]:
        other = read_image(source, options)
        names = (source, sources[0])
        arrays.append(onto_grid(other.array, other.geometry, first.geometry, names, options))
        notes += other.notes
        modality = modality if other.modality == modality else None
    is_integer = np.result_type(*arrays).kind in "iu"
    array = np.concatenate(arrays, dtype=None if is_integer else np.float32)
    return replace(first, array=array, modality=modality, notes=notes)


def read_mask(
    source: Source | Path | str, options: ReadOptions = DEFAULTS, coding: MaskCoding | None = None
) -> Mask:
    """Read class ids. Without a data set's `coding`, the file alone says what its values mean."""
    source = as_source(source, options)
    stored = read_stored_mask(source, options)
    return (coding or decide_coding([examine(stored, source)])).decode(stored, source)


def read_stored_mask(source: Source, options: ReadOptions = DEFAULTS) -> StoredMask:
    with decoding(source):
        stored: StoredMask = format_module(source.format).read_mask(source, options)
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
