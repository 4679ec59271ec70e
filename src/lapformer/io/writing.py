"""Writing masks and maps on the grid that was read."""

from pathlib import Path

import numpy as np

from lapformer.errors import LapformerError
from lapformer.files import atomic
from lapformer.io.alignment import spread_slices
from lapformer.io.guards import decoding
from lapformer.io.image import Geometry, Mask
from lapformer.io.source import FORMAT_OF_SUFFIX, Source, format_module, split_suffix
from lapformer.io.stored import header_of

_PLACED_SUFFIXES = (".nii.gz", ".nii", ".nrrd", ".nhdr", ".mha", ".mhd")
_ARRAY_SUFFIXES = (".npz", ".h5", ".hdf5", ".npy.h5")


def write_mask(mask: Mask, path: Path | str, format: str | None = None) -> None:
    """Write ids and class names, atomically, in the format that the suffix (or `format`) gives."""
    path, geometry = Path(path), mask.geometry
    suffix = split_suffix(path)[1]
    array = mask.array.astype(np.min_scalar_type(int(mask.array.max())), copy=False)
    if _is_dicom_seg(format) or FORMAT_OF_SUFFIX.get(suffix) == "dicom":
        if header_of(geometry).dicom is None:
            raise LapformerError(f"Cannot write {path}: a DICOM SEG needs a DICOM input.")
        if FORMAT_OF_SUFFIX.get(suffix, "dicom") != "dicom":
            raise LapformerError(f"Cannot write {path} as a DICOM SEG. End its name in .dcm.")
        module = "dicom_seg"
    else:
        if geometry.affine is not None:
            allowed: tuple[str, ...] = _PLACED_SUFFIXES
        elif geometry.is_volume:
            allowed = (*_ARRAY_SUFFIXES, ".tif", ".tiff")
        else:
            allowed = (".png", ".tif", ".tiff", *_ARRAY_SUFFIXES, *_PLACED_SUFFIXES[2:])
        module = _format_for(path, allowed)
        array, geometry = spread_slices(array, geometry)
    with atomic(path) as scratch, decoding(path, "write"):
        format_module(module).write_mask(Mask(array, geometry, mask.names), scratch)


def write_map(array: np.ndarray, geometry: Geometry, path: Path | str) -> None:
    """Write real values of shape (channels, *geometry.shape), such as class probabilities."""
    path = Path(path)
    module = _format_for(path, _ARRAY_SUFFIXES if geometry.affine is None else _PLACED_SUFFIXES)
    array, geometry = spread_slices(array.astype(np.float32, copy=False), geometry)
    with atomic(path) as scratch, decoding(path, "write"):
        format_module(module).write_map(array, geometry, scratch)


def mask_suffix(source: Source, format: str | None = None) -> str:
    """Volumes keep their format, DICOM gives NIfTI, and pictures give PNG."""
    if _is_dicom_seg(format):
        if source.format != "dicom":
            raise LapformerError(f"{source} is not DICOM, so its mask cannot be a DICOM SEG.")
        return ".dcm"
    if source.format == "dicom":
        return ".nii.gz" if source.frames[0].position else ".tif" if source.frames[1:] else ".png"
    if source.format == "picture":
        with decoding(source):
            return ".tif" if format_module("picture").is_stack(source.paths[0]) else ".png"
    return split_suffix(source.paths[0])[1]


def map_suffix(source: Source) -> str:
    """The mask's format where that places voxels in space, and NumPy's otherwise."""
    suffix = mask_suffix(source)
    if source.format == "itk":
        with decoding(source):
            return suffix if format_module("itk").is_volume(source.paths[0]) else ".npz"
    return suffix if suffix in _PLACED_SUFFIXES else ".npz"


def _is_dicom_seg(format: str | None) -> bool:
    if format not in (None, "dicom-seg"):
        raise LapformerError(f"Unknown format {format!r}. The suffix decides, or use 'dicom-seg'.")
    return format is not None


def _format_for(path: Path, allowed: tuple[str, ...]) -> str:
    suffix = split_suffix(path)[1]
    if suffix not in allowed:
        raise LapformerError(
            f"Cannot write {path}: to keep its values and grid, this result needs a name that "
            f"ends in {', '.join(allowed)}."
        )
    return FORMAT_OF_SUFFIX[suffix]
