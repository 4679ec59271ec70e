"""NIfTI-1 and NIfTI-2. nibabel handles the header; voxels are streamed, so they are held once."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from isal import igzip
from nibabel.nifti1 import Nifti1Extension, Nifti1Header
from nibabel.nifti2 import Nifti2Header

from lapformer.io.guards import check_size
from lapformer.io.image import Geometry, Image, Mask
from lapformer.io.source import ReadOptions, Source
from lapformer.io.stored import (
    NAMES_KEY,
    Header,
    StoredMask,
    compact_type,
    decode_names,
    encode_names,
    header_of,
    rescale,
)

_CHUNK_VALUES = 2**20
_MM_PER_UNIT_CODE = {1: 1000.0, 3: 0.001}  # metres and micrometres; all else is taken for mm
_GRID_FIELDS = (
    *("pixdim", "xyzt_units", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)


def read_image(source: Source, options: ReadOptions) -> Image:
    with _open(source.paths[0], "rb") as stream:
        is_second = Nifti2Header.may_contain_header(stream.read(Nifti2Header.sizeof_hdr))
        stream.seek(0)
        header: Any = (Nifti2Header if is_second else Nifti1Header).from_fileobj(stream)
        check_size(header.get_data_shape(), source)
        shape = (*header.get_data_shape(), 1, 1)[:3]
        stream.seek(header.get_data_offset() or header.single_vox_offset)
        values = _read_values(stream, header.get_data_dtype(), np.prod(header.get_data_shape()))
    slope, intercept = header.get_slope_inter()
    array = rescale(values, slope or 1.0, intercept or 0.0).reshape(-1, *shape[::-1])
    affine = header.get_best_affine()
    affine[:3] *= _MM_PER_UNIT_CODE.get(int(header["xyzt_units"]) % 8, 1.0)
    geometry = Geometry(shape, affine, Header(nifti=header))
    return Image(array.transpose(0, 3, 2, 1), geometry, notes=_orientation_notes(header, source))


def read_mask(source: Source, options: ReadOptions) -> StoredMask:
    image = read_image(source, options)
    names = {}
    for extension in header_of(image.geometry).nifti.extensions:
        if extension.content.startswith(f'{{"{NAMES_KEY}"'.encode()):
            names = decode_names(json.dumps(extension.json()[NAMES_KEY]))
    return StoredMask(image.array, image.geometry, names)


def write_mask(mask: Mask, path: Path) -> None:
    header = _header_for(mask.array[None], mask.geometry)
    if mask.names:
        content = f'{{"{NAMES_KEY}": {encode_names(mask.names)}}}'
        header.extensions.append(Nifti1Extension("comment", content.encode()))
    _write(mask.array[None], header, path)


def write_map(array: np.ndarray, geometry: Geometry, path: Path) -> None:
    _write(array, _header_for(array, geometry), path)


def _open(path: Path, mode: str) -> Any:
    return igzip.open(path, mode, 1) if path.suffix.lower() == ".gz" else path.open(mode)


def _read_values(stream: Any, dtype: np.dtype, count: int) -> np.ndarray:
    values = np.empty(count, compact_type(dtype))
    for start in range(0, count, _CHUNK_VALUES):
        part = values[start : start + _CHUNK_VALUES]
        content = stream.read(part.size * dtype.itemsize)
        if len(content) < part.size * dtype.itemsize:
            raise EOFError("the file ends before its last voxel")
        part[:] = np.frombuffer(content, dtype)
    stream.read(1)  # gzip verifies its checksum on reaching the end
    return values


def _orientation_notes(header: Any, source: Source) -> tuple[str, ...]:
    has_qform, has_sform = header["qform_code"] > 0, header["sform_code"] > 0
    if not has_qform and not has_sform:
        return (f"{source} states no orientation, so left and right may be swapped.",)
    if has_qform and has_sform and not np.allclose(header.get_qform(), header.get_sform(), 0, 0.01):
        return (f"The qform and sform of {source} disagree. The sform is used; masks keep both.",)
    return ()


def _header_for(array: np.ndarray, geometry: Geometry) -> Any:
    """A fresh header that takes the grid from the source's, and none of its free text."""
    source = header_of(geometry).nifti
    header: Any = Nifti1Header() if source is None else type(source)()
    header.set_data_shape(geometry.shape if len(array) == 1 else (*geometry.shape, len(array)))
    header.set_data_dtype(array.dtype)
    header.set_slope_inter(1, 0)
    if source is not None:
        for name in _GRID_FIELDS:
            header[name] = source[name]
        header["pixdim"][4:] = 1
        return header
    header.set_xyzt_units("mm")
    header.set_sform(geometry.affine, "scanner")
    header.set_qform(geometry.affine, "scanner")
    if not np.allclose(header.get_qform(), header.get_sform(), 0, 0.01):
        header["qform_code"] = 0  # a qform cannot hold a shear
    return header


def _write(array: np.ndarray, header: Any, path: Path) -> None:
    with _open(path, "wb") as stream:
        header.write_to(stream)
        for channel in array:
            for plane in channel.T:
                stream.write(plane.tobytes())
