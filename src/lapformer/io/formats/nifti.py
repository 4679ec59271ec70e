"""NIfTI-1, NIfTI-2 and Analyze. nibabel handles the header; voxels are streamed, and held once."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from isal import igzip
from nibabel.nifti1 import Nifti1Extension, Nifti1Header, Nifti1Image, Nifti1Pair
from nibabel.nifti2 import Nifti2Header
from nibabel.spm2analyze import Spm2AnalyzeHeader

from lapformer.io.formats.nifti_grid import affine_of, header_for
from lapformer.io.guards import check_size
from lapformer.io.image import Geometry, Image, Mask
from lapformer.io.source import ReadOptions, Source
from lapformer.io.stored import (
    LEVELS,
    NAMES_KEY,
    Channels,
    Header,
    StoredMask,
    compact,
    compact_type,
    encode_legend,
    header_of,
    rescale,
    with_legend,
)

_CHUNK_VALUES = 2**20
_GZIP_MAGIC = b"\x1f\x8b"
# Rounded down, so that no reader gets a probability above 1.
_FRACTION_SLOPE = np.nextafter(np.float32(1 / LEVELS), np.float32(0))


def read_image(source: Source, options: ReadOptions) -> Image:
    if source.content is None:
        header, values = _from_files(source)
    else:
        header, values = _from_object(source.content)
    shape = (*values.shape, 1, 1)[:3]
    has_fourth_axis = values.ndim == 4 and values.shape[3] > 1
    if values.dtype.names:  # RGB24 or RGBA32
        values = np.stack([values[name] for name in "RGB"], axis=-1)
    channels = np.moveaxis(values.reshape(*shape, -1, order="F"), -1, 0)
    affine, notes = affine_of(header, source)
    frame_step = float(header["pixdim"][4]) if has_fourth_axis else None
    geometry = Geometry(shape, affine, Header(nifti=header, frame_step=frame_step))
    return Image(channels, geometry, notes=notes)


def read_mask(source: Source, options: ReadOptions) -> StoredMask:
    image = read_image(source, options)
    stored = StoredMask(image.array, image.geometry)
    for extension in header_of(image.geometry).nifti.extensions:
        if extension.content.startswith(f'{{"{NAMES_KEY}"'.encode()):
            return with_legend(stored, json.dumps(extension.json()[NAMES_KEY]))
        if b"<LabelTable" in extension.content:
            return replace(stored, names=_label_table(extension.content))
    return stored


def write_mask(mask: Mask, path: Path) -> None:
    write_cine([mask.array], mask, path)


def write_cine(frames: Sequence[np.ndarray], like: Mask, path: Path) -> None:
    header = header_for(like.geometry, len(frames), frames[0].dtype)
    if len(frames) > 1:
        header["pixdim"][4] = header_of(like.geometry).frame_step or 1
    if like.names:
        content = f'{{"{NAMES_KEY}": {encode_legend(like)}}}'
        header.extensions.append(Nifti1Extension("comment", content.encode()))
    _write(frames, header, path)


def write_map(array: np.ndarray, geometry: Geometry, path: Path) -> None:
    _write(array, header_for(geometry, len(array), array.dtype), path)


def write_fractions(channels: Channels, geometry: Geometry, path: Path) -> None:
    header = header_for(geometry, len(channels), np.dtype(np.uint8))
    header.set_slope_inter(_FRACTION_SLOPE, 0)
    _write(channels, header, path)


def _from_files(source: Source) -> tuple[Any, np.ndarray]:
    """The header, and real values in its shape. A pair keeps the two in separate files."""
    with _open(source.paths[0]) as stream:
        start = stream.read(Nifti2Header.sizeof_hdr)
        stream.seek(0)
        kinds = (Nifti2Header, Nifti1Header, Spm2AnalyzeHeader)
        kind: Any = next((kind for kind in kinds if kind.may_contain_header(start)), None)
        if kind is None:
            raise ValueError("it does not start with a NIfTI header")
        header = kind.from_fileobj(stream)
    shape, dtype = header.get_data_shape(), header.get_data_dtype()
    check_size(shape, source)
    is_pair = len(source.paths) == 2
    with _open(source.paths[-1]) as stream:
        stream.seek(header.get_data_offset() or (0 if is_pair else header.single_vox_offset))
        values = _read_values(stream, dtype, int(np.prod(shape)))
    if not dtype.names:
        slope, intercept = header.get_slope_inter()
        values = rescale(values, slope or 1.0, intercept or 0.0)
    if kind is Spm2AnalyzeHeader:
        header = Nifti1Header.from_header(header)
    return header, values.reshape(shape, order="F")


def _from_object(image: Any) -> tuple[Any, np.ndarray]:
    if not isinstance(image, Nifti1Pair):
        image = Nifti1Image(image.dataobj, image.affine)
    header = image.header.copy()
    if image.affine is not None and not np.allclose(image.affine, header.get_best_affine()):
        header.set_sform(image.affine, "aligned")  # as saving it would
    values = np.asarray(image.dataobj)
    return header, values if values.dtype.names else compact(values)


def _open(path: Path) -> Any:
    """Files are often named .gz without being compressed, or the reverse."""
    with path.open("rb") as stream:
        is_compressed = stream.read(2) == _GZIP_MAGIC
    return igzip.open(path, "rb") if is_compressed else path.open("rb")


def _read_values(stream: Any, dtype: np.dtype, count: int) -> np.ndarray:
    values = np.empty(count, dtype if dtype.names else compact_type(dtype))
    for start in range(0, count, _CHUNK_VALUES):
        part = values[start : start + _CHUNK_VALUES]
        content = stream.read(part.size * dtype.itemsize)
        if len(content) < part.size * dtype.itemsize:
            raise EOFError("the file ends before its last voxel")
        part[:] = np.frombuffer(content, dtype)
    stream.read(1)  # gzip verifies its checksum on reaching the end
    return values


def _label_table(extension: bytes) -> dict[int, str]:
    """The names in Caret's XML, which TotalSegmentator and Connectome Workbench write."""
    labels = ElementTree.fromstring(extension.strip(b"\0 \n")).iter("Label")
    names = {int(label.attrib["Key"]): (label.text or "").strip() for label in labels}
    return {key: name for key, name in names.items() if key != 0 and name}


def _write(channels: Iterable[np.ndarray], header: Any, path: Path) -> None:
    compress = path.suffix.lower() == ".gz"
    with igzip.open(path, "wb", 1) if compress else path.open("wb") as stream:
        header.write_to(stream)
        for channel in channels:
            for plane in channel.T:
                stream.write(plane.tobytes())
