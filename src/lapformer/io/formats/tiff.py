"""TIFF, with ImageJ's and OME's axes and spacing. A stack is (slices, rows, columns)."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from lapformer.errors import LapformerError
from lapformer.io.formats import picture
from lapformer.io.formats.pixels import (
    ORIENTATION_TAG,
    colour_mask,
    palette_mask,
    palette_of,
    upright,
)
from lapformer.io.guards import MAX_PICTURE_PIXELS, check_size, shape_text
from lapformer.io.image import Geometry, Image, Mask
from lapformer.io.source import ReadOptions, Source, split_suffix
from lapformer.io.stored import (
    NAMES_KEY,
    Header,
    StoredMask,
    compact,
    encode_legend,
    ends_in_channels,
    with_legend,
)
from lapformer.io.units import millimetres_per

_PADDING_BYTES = 16
_TIFF_MAGIC = (b"II", b"MM")
_PRINT_COLOURS = (PHOTOMETRIC.SEPARATED, PHOTOMETRIC.CIELAB, PHOTOMETRIC.YCBCR)
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_JPEGS = (COMPRESSION.JPEG, COMPRESSION.OJPEG)


def read_image(source: Source, options: ReadOptions) -> Image:
    if _is_for_pillow(source.paths[0]):
        return picture.read_image(source, options)
    with tifffile.TiffFile(source.paths[0]) as file:
        channels, geometry, page = _read(file, source)
        # ImageJ's palettes are ways to look at grey values.
        if page.photometric == PHOTOMETRIC.PALETTE and not file.is_imagej:
            channels = np.moveaxis(_palette(page)[channels[0]], -1, 0)
        elif page.photometric == PHOTOMETRIC.MINISWHITE and page.bitspersample == 8:
            channels = channels if file.is_imagej else ~channels
        elif page.bitspersample == 1:
            channels = channels * np.uint8(255)
        elif _has_alpha(page, channels):
            channels = channels[:-1]
    return Image(channels, geometry)


def read_mask(source: Source, options: ReadOptions) -> StoredMask:
    if _is_for_pillow(source.paths[0]):
        return picture.read_mask(source, options)
    with tifffile.TiffFile(source.paths[0]) as file:
        channels, geometry, page = _read(file, source)
        lossy = page.compression in _JPEGS
        is_colour = page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
        if page.photometric == PHOTOMETRIC.PALETTE and len(channels) == 1:
            stored = palette_mask(channels[0], _palette(page))
        elif (is_colour and len(channels) <= 4) or _has_alpha(page, channels):
            stored = colour_mask(channels, lossy, source)
        else:
            stored = StoredMask(channels, geometry, lossy=lossy)
        legend = re.search(f"^{NAMES_KEY}=(.*)", page.description, re.MULTILINE)
    return with_legend(replace(stored, geometry=geometry), legend[1] if legend else None)


def write_mask(mask: Mask, path: Path) -> None:
    write_cine([mask.array], mask, path)


def write_cine(frames: Sequence[np.ndarray], like: Mask, path: Path) -> None:
    """As ImageJ does, which is where a stack's spacing is most widely understood."""
    metadata: dict[str, Any] = {
        "axes": "TZYX" if like.geometry.is_volume else "TYX",
        NAMES_KEY: encode_legend(like),
    }
    resolution = None
    if like.geometry.spacing_mm:
        slices, rows, columns = np.multiply(like.geometry.spacing_mm, 1000).tolist()
        metadata |= {"unit": "um", "spacing": slices}
        resolution = (1 / columns, 1 / rows)
    palette = palette_of(like) if frames[0].dtype == np.uint8 else None
    tifffile.imwrite(
        path,
        np.stack(frames),
        imagej=True,
        metadata=metadata,
        resolution=resolution,
        colormap=None if palette is None else palette.T * np.uint16(257),
        compression="zlib",
        compressionargs={"level": 1},
        maxworkers=1,
    )


def is_stack(source: Source) -> bool:
    if _is_for_pillow(source.paths[0]):
        return False
    with tifffile.TiffFile(source.paths[0]) as file:
        return "Z" in _main_series(file, source)[1]


def _is_for_pillow(path: Path) -> bool:
    """Another kind of picture under this suffix, or colours that tifffile does not convert."""
    with path.open("rb") as stream:
        if stream.read(2) not in _TIFF_MAGIC:
            return True
        stream.seek(0)
        with tifffile.TiffFile(stream) as file:
            page = file.pages.first
            is_converted = page.photometric == PHOTOMETRIC.YCBCR and page.compression in _JPEGS
            return page.photometric in _PRINT_COLOURS and not is_converted


def _main_series(file: Any, source: Source) -> tuple[list[Any], str, tuple[int, ...]]:
    """The parts of the largest image (others are thumbnails), with its axes and shape.

    The axes are named from T (time), C (channels), Z, Y and X.
    """
    largest = max(file.series, key=lambda series: series.size)
    _check_whole(file, largest)
    # A stack that was saved page by page has a series for each.
    parts = [series for series in file.series if series.shape == largest.shape]
    named = [("Z", len(parts)), *zip(largest.axes, largest.shape, strict=True)]
    named = [(axis, size) for axis, size in named if size > 1 or axis in "YX"]
    axes, shape = "".join(axis for axis, _ in named), tuple(size for _, size in named)
    if axes == "QYX" and ends_in_channels(shape):
        axes = "YXC"
    axes = re.sub("[^TCYX]", "Z", axes.replace("S", "C"))
    if "Z" not in axes:
        axes = axes.replace("T", "Z")  # a film is cut into its frames
    if axes.count("Z") > 1 or {"T", "C"} <= set(axes):
        raise LapformerError(
            f"{source} holds {shape_text(shape)} values, with no single axis of slices and of "
            "channels. Save one stack in each file, with its axes named (ImageJ's or OME's ZCYX)."
        )
    return parts, axes, shape


def _check_whole(file: Any, series: Any) -> None:
    """Of a file that is cut short, tifffile gives the pages that are left."""
    file.filehandle.seek(file.pages.next_page_offset)
    ends_its_pages = file.filehandle.read(file.tiff.offsetsize) == bytes(file.tiff.offsetsize)
    # ImageJ may describe only the first plane, and let the others follow it. A plane that was
    # split off its stack can keep that description, but is followed by nothing.
    was_stack = (file.imagej_metadata or {}).get("images", 1) > 1
    page = series.keyframe
    data_end = page.dataoffsets[-1] + page.databytecounts[-1]
    has_more = page.offset < data_end < file.filehandle.size - _PADDING_BYTES
    if not ends_its_pages or (was_stack and series.size == page.size and has_more):
        raise EOFError("the file ends before its last page")


def _read(file: Any, source: Source) -> tuple[np.ndarray, Geometry, Any]:
    """(channels, *grid), the grid, and the page that describes the pixels."""
    parts, axes, shape = _main_series(file, source)
    check_size(shape, source)
    check_size([shape[axes.index(axis)] for axis in "YX"], source, MAX_PICTURE_PIXELS)
    arrays = [series.asarray(maxworkers=1) for series in parts]
    values = compact(arrays[0] if len(arrays) == 1 else np.stack(arrays)).reshape(shape)
    order = sorted(range(len(axes)), key=lambda index: "TCZYX".index(axes[index]))
    grid = [shape[index] for index in order if axes[index] in "ZYX"]
    page = parts[0].keyframe
    channels = values.transpose(order).reshape(-1, *grid)
    channels = upright(channels, page.tags.valueof(ORIENTATION_TAG, 1))

    header = Header(frame_step=1.0 if "T" in axes else None)
    spacing = _spacing_mm(file, page, source.paths[0]) if "Z" in axes else None
    if spacing is None or not all(0 < step < math.inf for step in spacing):
        return channels, Geometry(channels.shape[1:], None, header), page
    affine = np.diag([0.0, 0.0, 0.0, 1.0])
    # Slices run up, rows to the back and columns to the left, as ITK would place them.
    affine[[2, 1, 0], [0, 1, 2]] = np.multiply(spacing, [1, -1, -1])
    return channels, Geometry(channels.shape[1:], affine, replace(header, spacing_only=True)), page


def _spacing_mm(file: Any, page: Any, path: Path) -> Sequence[float] | None:
    """Between slices, rows and columns. A printer's resolution alone is no spacing."""
    stem = split_suffix(path)[0]
    for name in (stem, re.sub(r"_\d{4}$", "", stem)):  # nnU-Net's case.json, for case_0000.tif
        if (sidecar := path.with_name(f"{name}.json")).is_file():
            content = json.loads(sidecar.read_bytes())
            if isinstance(content, dict) and len(content.get("spacing", ())) == 3:
                return [float(step) for step in content["spacing"]]
    if file.is_ome:
        pixels = next(ElementTree.fromstring(file.ome_metadata).iterfind(".//{*}Pixels"))
        return [
            float(pixels.get(f"PhysicalSize{axis}", 0))
            * (millimetres_per(pixels.get(f"PhysicalSize{axis}Unit", "um")) or 0)
            for axis in "ZYX"
        ]
    imagej = file.imagej_metadata or {}
    if "slices" in imagej and (unit := str(imagej.get("unit", ""))):
        per_column, per_row = page.resolution
        steps = {"z": abs(imagej.get("spacing", 1)), "y": 1 / per_row, "x": 1 / per_column}
        return [
            step * (millimetres_per(str(imagej.get(f"{axis}unit", unit))) or 0)
            for axis, step in steps.items()
        ]
    return None


def _palette(page: Any) -> np.ndarray:
    """(entries, 3) uint8. The standard has 16 bits, and some programs use only 8."""
    entries = page.colormap.T
    palette: np.ndarray = (entries >> 8 if entries.max() > 255 else entries).astype(np.uint8)
    return palette


def _has_alpha(page: Any, channels: np.ndarray) -> bool:
    """Writers call any fourth channel alpha. A real one is nearly all opaque or clear."""
    if len(channels) not in (2, 4) or not set(page.extrasamples) & set(_ALPHAS):
        return False
    last = channels[-1]
    opaque = last == (1 if last.dtype.kind == "f" else np.iinfo(last.dtype).max)
    return bool(opaque.any() and np.mean(opaque | (last == 0)) > 0.9)
