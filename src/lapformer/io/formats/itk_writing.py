"""Writing NRRD and MetaImage. ITK's own writers cannot stream, state a unit or omit a spacing."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from isal import isal_zlib

from lapformer.io.image import Geometry, Mask
from lapformer.io.stored import (
    LEVELS,
    LPS_TO_RAS,
    NAMES_KEY,
    Channels,
    ItkGrid,
    encode_legend,
    header_of,
)

_TYPES = {
    "uint8": ("uint8", "MET_UCHAR"),
    "uint16": ("uint16", "MET_USHORT"),
    "uint32": ("uint32", "MET_UINT"),
    "float32": ("float", "MET_FLOAT"),
}
_SLAB_BYTES = 2**27
_GZIP_WINDOW, _ZLIB_WINDOW = 31, 15


@dataclass(frozen=True)
class _Layout:
    """`size` starts with the fastest axis. A pixel has `components` values, side by side."""

    size: tuple[int, ...]
    components: int
    dtype: np.dtype
    grid: ItkGrid | None
    kind: str = "vector"


def is_metaimage(path: Path) -> bool:
    return path.suffix.lower() in (".mha", ".mhd")


def write_mask(mask: Mask, path: Path) -> None:
    write_layers([mask.array], mask.geometry, {NAMES_KEY: encode_legend(mask)}, path)


def write_cine(frames: Sequence[np.ndarray], like: Mask, path: Path) -> None:
    fields, grid = {NAMES_KEY: encode_legend(like)}, header_of(like.geometry).itk
    if grid is None or len(grid.origin) < 4:
        write_layers(frames, like.geometry, fields, path)
        return
    layout = _Layout((*like.geometry.shape, len(frames)), 1, frames[0].dtype, grid)
    _write((frame.T for frame in frames), layout, fields, path)


def write_layers(
    layers: Sequence[np.ndarray], geometry: Geometry, fields: Mapping[str, str], path: Path
) -> None:
    layout = _Layout(_size(geometry), len(layers), layers[0].dtype, _grid(geometry), "list")
    _write(_interleaved(layers, geometry), layout, fields, path)


def write_map(array: np.ndarray, geometry: Geometry, path: Path) -> None:
    layout = _Layout(_size(geometry), len(array), array.dtype, _grid(geometry))
    _write(_interleaved(array, geometry), layout, {}, path)


def write_fractions(channels: Channels, geometry: Geometry, path: Path) -> None:
    """As floats, since these formats have no scale factor."""
    planes = (np.divide(p, LEVELS, dtype=np.float32) for p in _interleaved(channels, geometry))
    layout = _Layout(_size(geometry), len(channels), np.dtype(np.float32), _grid(geometry))
    _write(planes, layout, {}, path)


def _size(geometry: Geometry) -> tuple[int, ...]:
    return geometry.shape[::-1] if geometry.affine is None else geometry.shape


def _grid(geometry: Geometry) -> ItkGrid | None:
    """The input's own numbers and unit, so that other programs see the two on one grid."""
    axes = len(geometry.shape)
    if own := header_of(geometry).itk:
        return ItkGrid(own.steps[:axes, :axes], own.origin[:axes], own.unit)
    if geometry.affine is None:
        return None
    lps = LPS_TO_RAS @ geometry.affine
    return ItkGrid(lps[:3, :3], lps[:3, 3])


def _interleaved(channels: Channels, geometry: Geometry) -> Iterator[np.ndarray]:
    """Planes of (…, channels) in the file's order, holding a slab of every channel at a time."""
    *plane, depth = _size(geometry)
    step = max(1, _SLAB_BYTES // (len(channels) * math.prod(plane)))
    for start in range(0, depth, step):
        slabs = []
        for channel in channels:
            slab = (channel if geometry.affine is None else channel.T)[start : start + step]
            # A copy lets go of the rest of a channel that was unpacked for this slab.
            slabs.append(slab if isinstance(channels, np.ndarray | list) else slab.copy())
        for planes in zip(*slabs, strict=True):
            yield np.stack(planes, axis=-1)


def _write(
    blocks: Iterable[np.ndarray], layout: _Layout, fields: Mapping[str, str], path: Path
) -> None:
    data_suffix = {".nhdr": ".raw.gz", ".mhd": ".zraw"}.get(path.suffix.lower())
    data_file = path.with_suffix(data_suffix) if data_suffix else None

    def header(compressed_bytes: int) -> bytes:
        if is_metaimage(path):
            lines = _metaimage_header(layout, fields, data_file, compressed_bytes)
        else:
            lines = _nrrd_header(layout, fields, data_file)
        return "".join(f"{line}\n" for line in lines).encode()

    with path.open("wb") as stream:
        stream.write(header(0))
        with data_file.open("wb") if data_file else nullcontext(stream) as data:
            length = _deflate(blocks, data, _ZLIB_WINDOW if is_metaimage(path) else _GZIP_WINDOW)
        stream.seek(0)
        stream.write(header(length))


def _deflate(blocks: Iterable[np.ndarray], stream: BinaryIO, window: int) -> int:
    packer = isal_zlib.compressobj(1, wbits=window)
    length = sum(stream.write(packer.compress(block.tobytes())) for block in blocks)
    return length + stream.write(packer.flush())


def _nrrd_header(layout: _Layout, fields: Mapping[str, str], data_file: Path | None) -> list[str]:
    axes, grid = len(layout.size), layout.grid
    sizes, kinds = list(layout.size), ["domain"] * axes
    directions = [f"({_numbers(step, ',')})" for step in grid.steps.T] if grid else []
    if layout.components > 1:
        sizes, kinds = [layout.components, *sizes], [layout.kind, *kinds]
        directions = ["none", *directions]
    lines = ["NRRD0004", f"type: {_TYPES[layout.dtype.name][0]}", f"dimension: {len(sizes)}"]
    lines += [f"sizes: {_numbers(sizes)}", f"kinds: {' '.join(kinds)}"]
    if grid:
        lines += ["space: left-posterior-superior" if axes == 3 else f"space dimension: {axes}"]
        lines += [f"space directions: {' '.join(directions)}"]
        lines += [f"space origin: ({_numbers(grid.origin, ',')})"]
        if grid.unit:
            lines += ["space units:" + f' "{grid.unit}"' * axes]
    lines += ["endian: little", "encoding: gzip"]
    for key, value in fields.items():
        lines += [f"{key}:=" + value.replace("\\", "\\\\").replace("\n", "\\n")]
    return [*lines, f"data file: {data_file.name}" if data_file else ""]


def _metaimage_header(
    layout: _Layout, fields: Mapping[str, str], data_file: Path | None, compressed_bytes: int
) -> list[str]:
    header: dict[str, object] = {
        "ObjectType": "Image",
        "NDims": len(layout.size),
        "BinaryData": True,
        "BinaryDataByteOrderMSB": False,
        "CompressedData": True,
        "CompressedDataSize": f"{compressed_bytes:020}",  # of one width, to be filled in last
    }
    if grid := layout.grid:
        spacing = np.linalg.norm(grid.steps, axis=0)
        header["TransformMatrix"] = _numbers((grid.steps / spacing).T.ravel())
        header["Offset"] = _numbers(grid.origin)
        header["ElementSpacing"] = _numbers(spacing)
    header |= fields
    header["DimSize"] = _numbers(layout.size)
    header["ElementNumberOfChannels"] = layout.components
    header["ElementType"] = _TYPES[layout.dtype.name][1]
    header["ElementDataFile"] = data_file.name if data_file else "LOCAL"
    return [f"{key} = {value}" for key, value in header.items()]


def _numbers(values: Iterable[float], separator: str = " ") -> str:
    return separator.join(f"{value:.17g}" for value in values)
