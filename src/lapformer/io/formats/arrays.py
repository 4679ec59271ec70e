"""NPZ and HDF5 files with the keys `image` and `label`, as TransUNet prepares them.

Two axes are a picture; three are a volume without geometry, (slices, rows, columns).
"""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from lapformer.errors import LapformerError
from lapformer.io.guards import check_size
from lapformer.io.image import Geometry, Image, Mask
from lapformer.io.source import ReadOptions, Source
from lapformer.io.stored import NAMES_KEY, StoredMask, compact, decode_names, encode_names


def read_image(source: Source, options: ReadOptions) -> Image:
    array, _ = _read(source, "image")
    return Image(array[None], Geometry(array.shape))


def read_mask(source: Source, options: ReadOptions) -> StoredMask:
    array, names = _read(source, "label")
    return StoredMask(array, Geometry(array.shape), decode_names(names))


def write_mask(mask: Mask, path: Path) -> None:
    _write(path, "label", mask.array, encode_names(mask.names))


def write_map(array: np.ndarray, geometry: Geometry, path: Path) -> None:
    _write(path, "map", array, encode_names({}))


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


def _write(path: Path, key: str, array: np.ndarray, names: str) -> None:
    if path.suffix.lower() == ".npz":
        content: dict[str, Any] = {key: array, NAMES_KEY: names}
        with path.open("wb") as stream:
            np.savez_compressed(stream, **content)
        return
    import h5py

    with h5py.File(path, "w") as file:
        file.create_dataset(key, data=array, compression="gzip", compression_opts=1)
        file.attrs[NAMES_KEY] = names
