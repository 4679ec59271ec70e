"""NRRD and MetaImage, read by SimpleITK."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK

from lapformer.errors import LapformerError
from lapformer.io.formats import slicer
from lapformer.io.formats.itk_writing import (
    is_metaimage,
    write_cine,
    write_fractions,
    write_map,
    write_mask,
)
from lapformer.io.guards import check_size
from lapformer.io.image import Geometry, Image
from lapformer.io.source import ReadOptions, Source
from lapformer.io.stored import (
    LPS_TO_RAS,
    NAMES_KEY,
    Header,
    ItkGrid,
    StoredMask,
    compact,
    with_legend,
)
from lapformer.io.units import millimetres_per

__all__ = ["write_cine", "write_fractions", "write_map", "write_mask"]

sitk: Any = SimpleITK  # its functions carry no annotations

_SPACING_FIELDS = {"space directions", "spacings", "elementspacing", "elementsize"}


def read_image(source: Source, options: ReadOptions) -> Image:
    return _read(source)[0]


def read_mask(source: Source, options: ReadOptions) -> StoredMask:
    image, fields = _read(source)
    if segmentation := slicer.read_segments(image, fields):
        return segmentation
    return with_legend(StoredMask(image.array, image.geometry), fields.get(NAMES_KEY))


def is_volume(path: Path) -> bool:
    return bool(_reader(path).GetDimension() > 2)


def _reader(path: Path) -> Any:
    reader = sitk.ImageFileReader()
    reader.SetImageIO("MetaImageIO" if is_metaimage(path) else "NrrdImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    return reader


def _read(source: Source) -> tuple[Image, dict[str, str]]:
    image: Any = source.content
    stated = None
    if image is None:
        reader = _reader(source.paths[0])
        components = reader.GetNumberOfComponents()
        check_size((*reader.GetSize(), components) if components > 1 else reader.GetSize(), source)
        image, stated = reader.Execute(), _stated_fields(source.paths[0])
    size, components = image.GetSize(), image.GetNumberOfComponentsPerPixel()
    geometry = _geometry(image, stated, source)
    # Channels are either a pixel's components or a fourth axis.
    values = compact(sitk.GetArrayFromImage(image)).reshape(-1, *size[:3][::-1], components)
    array = np.moveaxis(values, -1, 1).reshape(-1, *size[:3][::-1])
    if geometry.affine is not None:
        array = array.transpose(0, 3, 2, 1)
    return Image(array, geometry), {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()}


def _stated_fields(path: Path) -> dict[str, str]:
    """The header's own words. ITK drops the units, and fills in a spacing that is not there."""
    fields = {}
    with path.open("rb") as stream:
        for line in stream:
            key, _, value = line.decode(errors="replace").partition(
                "=" if is_metaimage(path) else ": "
            )
            key = key.strip().casefold()
            if key == "elementdatafile" or not (key or is_metaimage(path)):
                break
            fields[key] = value.strip()
    return fields


def _geometry(image: Any, stated: dict[str, str] | None, source: Source) -> Geometry:
    """`stated` is None for an object in memory, whose spacing is taken at its word."""
    size = image.GetSize()
    has_spacing = stated is None or any(
        re.search(r"\d", stated.get(field, "")) for field in _SPACING_FIELDS
    )
    stated = stated or {}
    units = re.findall(r'"([^"]+)"', stated.get("space units") or stated.get("units", ""))
    scales = {millimetres_per(unit) for unit in units[:3]} - {None}
    if len(scales) > 1:
        raise LapformerError(f"{source} has another unit on each axis. Save it in millimetres.")
    steps = np.reshape(image.GetDirection(), (len(size), -1)) * image.GetSpacing()
    grid = ItkGrid(steps, np.array(image.GetOrigin()), units[0] if units else "")
    frame_step = None
    if len(size) == 4 or re.search("list|time", stated.get("kinds", "")):
        frame_step = image.GetSpacing()[3] if len(size) == 4 else 1.0

    if len(size) == 2:
        return Geometry(size[::-1], None, Header(itk=grid if has_spacing else None))
    is_in_pixels = bool(units) and units[0].casefold().startswith(("pixel", "voxel"))
    if not has_spacing or is_in_pixels:
        return Geometry(size[:3][::-1], None, Header(reversed_axes=True, frame_step=frame_step))
    affine = np.eye(4)
    affine[:3] = np.column_stack([steps[:3, :3], grid.origin[:3]]) * next(iter(scales), 1.0)
    return Geometry(size[:3], LPS_TO_RAS @ affine, Header(itk=grid, frame_step=frame_step))
