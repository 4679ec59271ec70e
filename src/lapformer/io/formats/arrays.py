"""NPZ and HDF5 files with the keys `image` and `label`, as TransUNet prepares them.

Two axes are a picture, as is an image whose third is up to four channels. Any other three are a
volume without geometry, (slices, rows, columns).
"""

import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from lapformer.errors import LapformerError
from lapformer.io.guards import check_size
from lapformer.io.image import Geometry, Image, Mask
from lapformer.io.source import ReadOptions, Source
from lapformer.io.stored import (
    LEVELS,
    NAMES_KEY,
    Channels,
    StoredMask,
    compact,
    encode_legend,
    ends_in_channels,
    with_legend,
)


def read_image(source: Source, options: ReadOptions) -> Image:
    array, _ = _read(source, "image")
    channels = np.moveaxis(array, -1, 0) if ends_in_channels(array.shape) else array[None]
    return Image(channels, Geometry(channels.shape[1:]))


def read_mask(source: Source, options: ReadOptions) -> StoredMask:
    array, legend = _read(source, "label")
    if not legend and ends_in_channels(array.shape) and array.shape[2] == 1:
        array = array[..., 0]
    return with_legend(StoredMask(array, Geometry(array.shape)), legend)


def write_mask(mask: Mask, path: Path) -> None:
    _write(path, "label", mask.array, mask.array.shape, mask.array.dtype, encode_legend(mask))


def write_map(array: np.ndarray, geometry: Geometry, path: Path) -> None:
    _write(path, "map", array, array.shape, array.dtype)


def write_fractions(channels: Channels, geometry: Geometry, path: Path) -> None:
    fractions = (np.divide(channel, LEVELS, dtype=np.float32) for channel in channels)
    _write(path, "map", fractions, (len(channels), *geometry.shape), np.dtype(np.float32))


def _read(source: Source, key: str) -> tuple[np.ndarray, str | None]:
    path = source.paths[0]
    if path.suffix.lower() == ".npz":
        with zipfile.ZipFile(path) as archive, np.load(path, allow_pickle=False) as arrays:
            _check_key(key, list(arrays), source)
            with archive.open(f"{key}.npy") as member:
                npy = np.lib.format
                is_first = npy.read_magic(member) == (1, 0)
                read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
                _check_shape(read_header(member)[0], source)
            return compact(arrays[key]), str(arrays.get(NAMES_KEY, ""))
    import h5py

    with h5py.File(path, "r") as file:
        _check_key(key, list(file), source)
        _check_shape(file[key].shape, source)
        return compact(file[key][()]), file.attrs.get(NAMES_KEY)


def _check_key(key: str, keys: list[str], source: Source) -> None:
    if key not in keys:
        raise LapformerError(f"{source} has no array named '{key}', only: {', '.join(keys)}.")


def _check_shape(shape: tuple[int, ...], source: Source) -> None:
    check_size(shape, source)
    if len(shape) not in (2, 3):
        raise LapformerError(
            f"{source} holds an array with {len(shape)} axes. "
            "Save (rows, columns) or (slices, rows, columns)."
        )


def _write(
    path: Path,
    key: str,
    parts: Iterable[np.ndarray],
    shape: tuple[int, ...],
    dtype: np.dtype,
    legend: str = "{}",
) -> None:
    """Write an array from its parts along the first axis, holding one at a time."""
    if path.suffix.lower() == ".npz":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(member, header)
                for part in parts:
                    member.write(part.tobytes())
            with archive.open(f"{NAMES_KEY}.npy", "w") as member:
                np.save(member, legend)
        return
    import h5py

    with h5py.File(path, "w") as file:
        chunks = (*[1] * (len(shape) - 2), *shape[-2:])
        stored = file.create_dataset(key, shape, dtype, chunks=chunks, compression=1)
        if isinstance(parts, np.ndarray):
            stored[...] = parts
        else:
            for index, part in enumerate(parts):
                stored[index] = part
        file.attrs[NAMES_KEY] = legend
