"""Writing masks and maps on the grid that was read."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from lapformer.errors import LapformerError
from lapformer.files import atomic
from lapformer.io.alignment import spread_slices
from lapformer.io.guards import decoding
from lapformer.io.image import Geometry, Mask
from lapformer.io.source import FORMAT_OF_SUFFIX, SLICER_SUFFIX, Source, format_module, split_suffix
from lapformer.io.stored import Channels, header_of
from lapformer.io.structures import region, regions_of, swap_background

OutputFormat = Literal["seg.nrrd", "dicom-seg", "rtstruct", "per-class"]

_ITK_SUFFIXES = (".nrrd", ".nhdr", ".mha", ".mhd")
_PLACED_SUFFIXES = (".nii.gz", ".nii", *_ITK_SUFFIXES)
_ARRAY_SUFFIXES = (".npz", ".h5", ".hdf5", ".npy.h5")
_TIFF_SUFFIXES = (".tif", ".tiff")
_DICOM_MODULES = {"dicom-seg": "dicom_seg", "rtstruct": "rtstruct"}
_WINDOWS_DEVICES = r"con|prn|aux|nul|com\d|lpt\d"


def mask_suffix(source: Source, format: str | None = None) -> str:
    """Volumes keep their format, DICOM gives NIfTI, and pictures give PNG. A folder has none."""
    _check_format(format)
    if format in _DICOM_MODULES:
        if source.format != "dicom":
            raise LapformerError(f"{source} is not DICOM, which --format {format} refers to.")
        return ".dcm"
    if format is not None:
        return SLICER_SUFFIX if format == "seg.nrrd" else ""
    if source.format == "dicom":
        if source.frames[0].position:
            return ".nii.gz"
        return ".tif" if len(source.frames) > 1 else ".png"
    if source.format == "tiff":
        with decoding(source):
            return ".tif" if format_module("tiff").is_stack(source) else ".png"
    suffix = split_suffix(source.paths[0])[1]
    if suffix in (*_PLACED_SUFFIXES, *_ARRAY_SUFFIXES):
        return suffix
    return ".png" if source.format == "picture" else ".nii.gz"


def map_suffix(source: Source) -> str:
    """The mask's format where that places voxels in space, and NumPy's otherwise."""
    suffix = mask_suffix(source)
    if suffix in _ITK_SUFFIXES:
        with decoding(source):
            return suffix if format_module("itk").is_volume(source.paths[0]) else ".npz"
    return suffix if suffix in _PLACED_SUFFIXES else ".npz"


def check_writable(geometry: Geometry, path: Path | str, format: str | None = None) -> None:
    """Refuse now what `write_mask` would refuse once the mask has been computed."""
    module = _mask_module(geometry, Path(path), format)
    if module in _DICOM_MODULES.values():
        with decoding(path, "write"):
            format_module(module).check_writable(geometry)


def write_mask(mask: Mask, path: Path | str, format: str | None = None) -> list[Path]:
    """Write ids and names, atomically, in the format that the suffix (or `format`) gives.

    Returns:
        The files written: `path` itself, or for "per-class" those in the folder `path`.
    """
    path = Path(path)
    module = _mask_module(mask.geometry, path, format)
    if format == "per-class":
        return _write_per_class(mask, path, module)
    mask = Mask(
        mask.array.astype(np.min_scalar_type(int(mask.array.max())), copy=False),
        mask.geometry,
        mask.names,
        structures=mask.structures,
        background=mask.background,
    )
    if module not in _DICOM_MODULES.values():
        mask = _on_even_grid(mask)
        if module != "slicer":
            mask = swap_background(mask)
    with _writing(path) as scratch:
        format_module(module).write_mask(mask, scratch)
    return [path]


def write_cine(masks: Sequence[Mask], path: Path | str) -> None:
    """Write the masks of a 4D file's frames, which share a grid and names, as one 4D mask."""
    path = Path(path)
    module = _mask_module(masks[0].geometry, path, None)
    if module not in ("nifti", "itk", "tiff"):
        raise LapformerError(f"Cannot write {path}: a 4D mask needs .nii.gz, .nrrd, .mha or .tif.")
    stored = [swap_background(mask) for mask in masks]
    dtype = np.min_scalar_type(max(int(mask.array.max()) for mask in stored))
    frames = [mask.array.astype(dtype, copy=False) for mask in stored]
    with _writing(path) as scratch:
        format_module(module).write_cine(frames, stored[0], scratch)


def write_map(array: np.ndarray, geometry: Geometry, path: Path | str) -> None:
    """Write real values of shape (channels, *geometry.shape), as float32."""
    module = _map_module(geometry, Path(path))
    array, geometry = spread_slices(array.astype(np.float32, copy=False), geometry)
    with _writing(Path(path)) as scratch:
        format_module(module).write_map(array, geometry, scratch)


def write_fractions(channels: Channels, geometry: Geometry, path: Path | str) -> None:
    """Write uint8 channels, one at a time, so that readers get 0..255 as 0..1."""
    module = _map_module(geometry, Path(path))
    if header_of(geometry).slice_origins is not None:
        channels, geometry = spread_slices(np.stack(list(channels)), geometry)
    with _writing(Path(path)) as scratch:
        format_module(module).write_fractions(channels, geometry, scratch)


@contextmanager
def _writing(path: Path) -> Iterator[Path]:
    with atomic(path) as scratch, decoding(path, "write"):
        yield scratch


def _write_per_class(mask: Mask, folder: Path, module: str) -> list[Path]:
    """Files that the folder already holds under other names are left alone."""
    suffix = {"nifti": ".nii.gz", "tiff": ".tif", "picture": ".png"}[module]
    value = 1 if module == "nifti" else 255  # visible in a picture viewer
    regions = regions_of(mask)
    files = [folder / f"{stem}{suffix}" for stem in _file_stems(list(regions))]
    with _writing(folder) as scratch:
        scratch.mkdir()
        for file, (name, ids) in zip(files, regions.items(), strict=True):
            alone = Mask(region(mask.array, ids) * np.uint8(value), mask.geometry, {value: name})
            format_module(module).write_mask(_on_even_grid(alone), scratch / file.name)
    return files


def _file_stems(names: Sequence[str]) -> list[str]:
    """The names, changed only as far as some file system needs it. Each file holds the true one."""
    stems: dict[str, str] = {}
    for name in names:
        stem = re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", name)[:60].strip(". ") or "class"
        while stem.casefold() in stems or re.fullmatch(_WINDOWS_DEVICES, stem, re.IGNORECASE):
            stem += "_"
        stems[stem.casefold()] = stem
    return list(stems.values())


def _on_even_grid(mask: Mask) -> Mask:
    array, geometry = spread_slices(mask.array, mask.geometry)
    return replace(mask, array=array, geometry=geometry)


def _check_format(format: str | None) -> None:
    if format is not None and format not in get_args(OutputFormat):
        raise LapformerError(
            f"Unknown format {format!r}. The suffix decides, or use one of "
            f"{', '.join(get_args(OutputFormat))}."
        )


def _mask_module(geometry: Geometry, path: Path, format: str | None) -> str:
    """The module in `formats` that writes this mask, if the path and the grid allow it."""
    _check_format(format)
    suffix, header = split_suffix(path)[1], header_of(geometry)
    is_placed = geometry.affine is not None and not header.spacing_only
    if format == "per-class":
        if path.is_file() or (suffix and not path.is_dir()):
            raise LapformerError(f"Cannot write {path}: a file for each class needs a folder.")
        return "nifti" if is_placed else "tiff" if geometry.is_volume else "picture"
    if format == "seg.nrrd" or (format is None and path.name.lower().endswith(SLICER_SUFFIX)):
        if suffix != ".nrrd":
            raise LapformerError(f"Cannot write {path} for Slicer. End its name in .seg.nrrd.")
        return "slicer"
    if format is not None or FORMAT_OF_SUFFIX.get(suffix) == "dicom":
        format = format or "dicom-seg"
        if header.dicom is None:
            raise LapformerError(f"Cannot write {path}: {format} needs a DICOM input.")
        if FORMAT_OF_SUFFIX.get(suffix, "dicom") != "dicom":
            raise LapformerError(f"Cannot write {path} as {format}. End its name in .dcm.")
        return _DICOM_MODULES[format]
    if is_placed:
        return _module_for(path, _PLACED_SUFFIXES)
    plain = _TIFF_SUFFIXES if geometry.is_volume else (".png", *_TIFF_SUFFIXES)
    return _module_for(path, (*plain, *_unplaced_suffixes(geometry)))


def _map_module(geometry: Geometry, path: Path) -> str:
    is_placed = geometry.affine is not None and not header_of(geometry).spacing_only
    return _module_for(path, _PLACED_SUFFIXES if is_placed else _unplaced_suffixes(geometry))


def _unplaced_suffixes(geometry: Geometry) -> tuple[str, ...]:
    """NIfTI cannot leave out a spacing."""
    return (*_ARRAY_SUFFIXES, *(_ITK_SUFFIXES if geometry.affine is None else _PLACED_SUFFIXES))


def _module_for(path: Path, allowed: tuple[str, ...]) -> str:
    suffix = split_suffix(path)[1]
    if suffix not in allowed:
        raise LapformerError(
            f"Cannot write {path}: to keep its values and grid, this result needs a name that "
            f"ends in {', '.join(allowed)}."
        )
    return FORMAT_OF_SUFFIX[suffix]
