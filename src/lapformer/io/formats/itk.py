"""NRRD, with 3D Slicer's segmentations, and MetaImage."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK

from lapformer.io.formats.segments import paint
from lapformer.io.guards import check_size
from lapformer.io.image import Geometry, Image, Mask
from lapformer.io.source import ReadOptions, Source
from lapformer.io.stored import (
    LPS_TO_RAS,
    NAMES_KEY,
    Header,
    StoredMask,
    compact,
    decode_names,
    encode_names,
    header_of,
)

sitk: Any = SimpleITK  # its functions carry no annotations


def read_image(source: Source, options: ReadOptions) -> Image:
    return _read(source)[0]


def read_mask(source: Source, options: ReadOptions) -> StoredMask:
    image, fields = _read(source)
    segments = [key.removesuffix("Name") for key in fields if re.fullmatch(r"Segment\d+_Name", key)]
    if not segments:
        return StoredMask(image.array, image.geometry, decode_names(fields.get(NAMES_KEY)))

    segments.sort(key=lambda prefix: int(prefix[7:-1]))
    values = [int(fields.get(f"{segment}LabelValue", 1)) for segment in segments]
    # Each layer numbers its own segments, so the same value can stand for several.
    class_ids = values if len(set(values)) == len(values) else range(1, len(values) + 1)
    names = {i: fields[f"{segment}Name"] for i, segment in zip(class_ids, segments, strict=True)}
    geometry = replace(image.geometry, header=replace(header_of(image.geometry), cropped=True))
    if len(image.array) == 1:
        return StoredMask(image.array, geometry, names)
    ids = np.zeros(geometry.shape, np.min_scalar_type(max(class_ids)), order="F")
    for position, (segment, value, i) in enumerate(zip(segments, values, class_ids, strict=True)):
        layer = image.array[int(fields.get(f"{segment}Layer", position))]
        paint(ids, layer == value, i, names, source)
    return StoredMask(ids, geometry, names)


def write_mask(mask: Mask, path: Path) -> None:
    image = _to_itk(mask.array[None], mask.geometry)
    image.SetMetaData(NAMES_KEY, encode_names(mask.names))
    sitk.WriteImage(image, str(path), useCompression=True, compressionLevel=1)


def write_map(array: np.ndarray, geometry: Geometry, path: Path) -> None:
    sitk.WriteImage(_to_itk(array, geometry), str(path), useCompression=True, compressionLevel=1)


def is_volume(path: Path) -> bool:
    return bool(_reader(path).GetDimension() > 2)


def _reader(path: Path) -> Any:
    reader = sitk.ImageFileReader()
    reader.SetImageIO("MetaImageIO" if path.suffix.lower() in (".mha", ".mhd") else "NrrdImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    return reader


def _read(source: Source) -> tuple[Image, dict[str, str]]:
    reader = _reader(source.paths[0])
    components = reader.GetNumberOfComponents()
    check_size((*reader.GetSize(), components) if components > 1 else reader.GetSize(), source)
    image = reader.Execute()
    fields = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()}
    size, spacing, origin = image.GetSize(), image.GetSpacing(), image.GetOrigin()
    values = compact(sitk.GetArrayFromImage(image))
    if len(size) == 2:
        geometry = Geometry(
            size[::-1], None, Header(itk_plane=(spacing, origin, image.GetDirection()))
        )
        return Image(values.reshape(*size[::-1], -1).transpose(2, 0, 1), geometry), fields
    affine = np.eye(4)
    affine[:3, :3] = (np.reshape(image.GetDirection(), (len(size), -1)) * spacing)[:3, :3]
    affine[:3, 3] = origin[:3]
    # Channels are either a pixel's components or a fourth axis.
    array = values.reshape(-1, *size[2::-1], components)
    array = array.transpose(0, 4, 3, 2, 1).reshape(-1, *size[:3])
    return Image(array, Geometry(size[:3], LPS_TO_RAS @ affine)), fields


def _to_itk(array: np.ndarray, geometry: Geometry) -> Any:
    pixels = array.T if geometry.is_volume else np.moveaxis(array, 0, -1)
    is_vector = len(array) > 1
    image = sitk.GetImageFromArray(pixels if is_vector else pixels[..., 0], isVector=is_vector)
    grid = header_of(geometry).itk_plane
    if geometry.affine is not None and geometry.spacing_mm is not None:
        affine = LPS_TO_RAS @ geometry.affine
        direction = (affine[:3, :3] / geometry.spacing_mm).ravel()
        grid = (geometry.spacing_mm, tuple(affine[:3, 3]), tuple(direction))
    if grid:
        image.SetSpacing(grid[0])
        image.SetOrigin(grid[1])
        image.SetDirection(grid[2])
    return image
