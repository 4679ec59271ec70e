"""DICOM Segmentation objects."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.pixels import iter_pixels
from pydicom.sr.coding import Code

from lapformer import __version__
from lapformer.errors import LapformerError
from lapformer.io.formats.dicom_frames import (
    affine_of,
    depths_mm,
    frame_count,
    frame_group,
    frames_of,
    origins_of,
    read_dataset,
)
from lapformer.io.formats.dicom_outputs import (
    SERIES_DESCRIPTION,
    UTF_8,
    assign,
    code_item,
    codes_of,
    label_of,
    series_number,
    series_of,
    source_headers,
)
from lapformer.io.guards import check_size
from lapformer.io.image import Geometry, Mask
from lapformer.io.source import Frame, ReadOptions, Source
from lapformer.io.stored import LPS_TO_RAS, Header, StoredMask, count_ids, header_of
from lapformer.io.structures import Piece, Segment, combine, region, segments_of
from lapformer.labels import renumber

# Segments must be numbered 1, 2, 3…, so the model's own id travels in the description.
_ID_NOTE = "Class id "
_ON_GRID = 0.05  # of a step
_PEOPLE = ("PatientName", "ReferringPhysicianName")


def read_mask(source: Source, options: ReadOptions) -> StoredMask:
    """The grid spans the stored frames, which are often only those that hold a segment."""
    dataset = read_dataset(source.paths[0])
    plane = (int(dataset.Rows), int(dataset.Columns))
    check_size((frame_count(dataset), *plane), source, limit=2**35)  # a bit for each
    class_ids = _class_ids(dataset)
    names = {
        class_ids[each.SegmentNumber]: str(each.get("SegmentLabel") or "").strip()
        for each in dataset.SegmentSequence
        if each.SegmentNumber in class_ids
    }
    names = {class_id: name or f"class {class_id}" for class_id, name in names.items()}
    frames = frames_of(dataset, source.paths[0])
    if frames[0].position:
        geometry, slice_of_frame = _grid(frames, plane, dataset)
    elif len(frames) <= len(class_ids):
        geometry, slice_of_frame = Geometry(plane), [0] * len(frames)
    else:
        raise LapformerError(f"{source} does not say where its frames lie. Export it as NIfTI.")
    check_size(geometry.shape, source)

    def pieces() -> Iterator[Piece]:
        for index, values in enumerate(_planes(dataset)):
            window = (slice(None), slice(None), slice_of_frame[index]) if frames[0].position else ()
            values = values.T if frames[0].position else values
            if dataset.SegmentationType == "LABELMAP":
                for number in class_ids.keys() & count_ids(values):
                    yield Piece(class_ids[number], values == number, window)
            else:
                segment = frame_group(dataset, index, "SegmentIdentificationSequence")
                inside = _binary(values, dataset, source)
                yield Piece(class_ids[segment.ReferencedSegmentNumber], inside, window)

    return StoredMask.of(combine(geometry, names, pieces()))


def check_writable(geometry: Geometry) -> None:
    """Build an empty SEG of two files, since only highdicom knows all that it asks of them."""
    headers = _prepared_headers(geometry)[:2]
    plane = (headers[0].Rows, headers[0].Columns)
    pixels = np.zeros((sum(map(frame_count, headers)), *plane), np.uint8)
    pixels[0, 0, 0] = 1
    _segmentation(headers, pixels, segments_of(Mask(pixels, geometry)))


def write_mask(mask: Mask, path: Path) -> None:
    """One binary segment for each structure, with each frame tied to its source image."""
    headers, segments = _prepared_headers(mask.geometry), segments_of(mask)
    frames, plane = series_of(mask.geometry).frames, (headers[0].Rows, headers[0].Columns)
    ids = mask.array.T if frames[0].position else mask.array.reshape(-1, *plane)
    # highdicom takes segment numbers or, where they overlap, an axis of segments.
    if mask.structures:
        pixels = np.stack([region(ids, segment.ids) for segment in segments], axis=-1)
    else:
        numbers = {i: n for n, segment in enumerate(segments, start=1) for i in segment.ids}
        pixels = renumber(ids, numbers)
    segmentation = _segmentation(headers, pixels, segments)
    if len(headers) == 1:
        _restore_frame_numbers(segmentation, frames)
    if step := _even_step_mm(mask.geometry):
        measures = frame_group(segmentation, 0, "PixelMeasuresSequence")
        measures.SpacingBetweenSlices = f"{step:.10g}"
    if mask.geometry.affine is None:
        segmentation.PatientOrientation = headers[0].get("PatientOrientation")
    segmentation.save_as(path, enforce_file_format=True)


def _planes(dataset: Dataset) -> Iterator[np.ndarray]:
    if dataset.BitsAllocated > 1 or dataset.file_meta.TransferSyntaxUID.is_encapsulated:
        yield from iter_pixels(dataset)
        return
    # A frame of single bits may start in the middle of a byte, which pydicom 3.0 gets wrong.
    packed, size = np.frombuffer(dataset.PixelData, np.uint8), dataset.Rows * dataset.Columns
    for index in range(frame_count(dataset)):
        byte, bit = divmod(index * size, 8)
        bits = np.unpackbits(packed[byte : byte + size // 8 + 2], bitorder="little")
        yield bits[bit : bit + size].reshape(dataset.Rows, dataset.Columns)


def _binary(values: np.ndarray, dataset: Dataset, source: Source) -> np.ndarray:
    inside = values > 0
    if dataset.SegmentationType == "FRACTIONAL":
        full = int(dataset.get("MaximumFractionalValue") or 255)
        if values.max() > 1 and (inside & (values < full)).any():  # some writers use 1 for full
            raise LapformerError(f"{source} holds probabilities. Export it as a binary SEG.")
    return inside


def _even_step_mm(geometry: Geometry) -> float | None:
    """The measured distance between slices, along their normal."""
    frames = series_of(geometry).frames
    if len(frames) == 1 or geometry.affine is None or header_of(geometry).slice_origins is not None:
        return None
    return float(np.ptp(depths_mm(frames))) / (len(frames) - 1)


def _prepared_headers(geometry: Geometry) -> list[Dataset]:
    """The source's headers, stating the grid that was segmented and no other.

    Readers of a SEG build its grid from them, and fail on a stale step or rounded positions.
    """
    source = series_of(geometry)
    headers, first = source_headers(source), source.frames[0]
    step = _even_step_mm(geometry)
    for header in headers:
        measures = frame_group(header, 0, "PixelMeasuresSequence")
        measures.pop("SpacingBetweenSlices", None)
        if first.position and not first.thickness:
            measures.SliceThickness = f"{step or 1:.10g}"
    if len(headers) == 1 and (groups := headers[0].get("PerFrameFunctionalGroupsSequence")):
        # Only this volume's frames, in its order: other echoes would repeat their positions.
        headers[0].PerFrameFunctionalGroupsSequence = [groups[each.index] for each in source.frames]
        headers[0].NumberOfFrames = len(source.frames)
    if len(headers) == len(source.frames) > 1 and geometry.affine is not None:
        to_patient = LPS_TO_RAS @ geometry.affine
        for index, header in enumerate(headers):
            for keyword in ("ImageOrientationPatient", "PixelSpacing", "SliceThickness"):
                if keyword in headers[0]:
                    header[keyword] = headers[0][keyword]
            position = (to_patient @ [0, 0, index, 1])[:3]
            if step and not np.allclose(position, source.frames[index].position, 0, 1e-3):
                header.ImagePositionPatient = [f"{part:.10g}" for part in position]
    return headers


def _restore_frame_numbers(segmentation: Dataset, frames: Sequence[Frame]) -> None:
    """Refer to frames as the source file numbers them, and not as its prepared header does."""
    references = {
        id(image): image  # the segments of one slice share theirs
        for groups in segmentation.PerFrameFunctionalGroupsSequence
        for derivation in groups.get("DerivationImageSequence", [])
        for image in derivation.SourceImageSequence
    }
    for image in references.values():
        if number := image.get("ReferencedFrameNumber"):
            image.ReferencedFrameNumber = frames[number - 1].index + 1


def _segmentation(
    headers: Sequence[Dataset], pixels: np.ndarray, segments: Sequence[Segment]
) -> Dataset:
    import highdicom

    # Set afterwards, as highdicom would quote an unusual name in a warning.
    people = {key: str(headers[0].get(key) or "") for key in _PEOPLE}
    for header in headers:
        assign(header, **dict.fromkeys(_PEOPLE))
    algorithm = highdicom.AlgorithmIdentificationSequence(
        "lapformer", Code("123110", "DCM", "Artificial Intelligence"), __version__
    )
    descriptions = []
    for number, segment in enumerate(segments, start=1):
        category, kind, side = codes_of(segment)
        description = highdicom.seg.SegmentDescription(
            number,
            label_of(segment),
            category,
            kind,
            "AUTOMATIC",
            algorithm,
            display_color=highdicom.color.CIELabColor.from_rgb(*segment.colour),
        )
        description.SegmentDescription = f"{_ID_NOTE}{segment.number}"
        if side:
            kind_item = description.SegmentedPropertyTypeCodeSequence[0]
            kind_item.SegmentedPropertyTypeModifierCodeSequence = [code_item(side)]
        descriptions.append(description)
    segmentation = highdicom.seg.Segmentation(
        headers,
        pixels,
        "BINARY",
        descriptions,
        series_instance_uid=highdicom.UID(),
        series_number=series_number(headers[0]),
        sop_instance_uid=highdicom.UID(),
        instance_number=1,
        manufacturer="lapformer",
        manufacturer_model_name="Laplacian-Former",
        software_versions=__version__,
        device_serial_number="0",
        series_description=SERIES_DESCRIPTION,
        specific_character_set=UTF_8,
        omit_empty_frames=bool(pixels.any()),
    )
    return assign(segmentation, **people)


def _class_ids(dataset: Dataset) -> dict[int, int]:
    """By segment number, and without the segment that a label map has for its background."""
    is_label_map = dataset.SegmentationType == "LABELMAP"
    background = int(dataset.get("PixelPaddingValue") or 0) if is_label_map else None
    class_ids = {}
    for segment in dataset.SegmentSequence:
        number = int(segment.SegmentNumber)
        note = re.fullmatch(rf"{_ID_NOTE}(\d+)", str(segment.get("SegmentDescription", "")))
        if number != background:
            class_ids[number] = int(note[1]) if note else number
    if 0 in class_ids:  # a class, and in a mask 0 is the background
        class_ids[0] = max(class_ids.values()) + 1
    return class_ids


def _grid(
    frames: list[Frame], plane: tuple[int, int], dataset: Dataset
) -> tuple[Geometry, list[int]]:
    """The grid, and each frame's slice in it: an even one if the positions allow."""
    depths, firsts, slice_of_frame = np.unique(
        depths_mm(frames).round(2), return_index=True, return_inverse=True
    )
    distinct = [frames[index] for index in firsts]
    if len(distinct) == 1:
        geometry = Geometry((*plane[::-1], 1), affine_of(frames[0], None), Header(cropped=True))
        return geometry, slice_of_frame.tolist()
    travel = np.subtract(distinct[-1].position, distinct[0].position)
    along, least = depths - depths[0], float(np.diff(depths).min())
    stated = frame_group(dataset, 0, "PixelMeasuresSequence").get("SpacingBetweenSlices")
    for step in (abs(float(stated or least)), least):
        count = max(round(along[-1] / step), 1)
        slots = along / along[-1] * count
        if np.abs(slots - slots.round()).max() < _ON_GRID and np.diff(slots).min() > 0.5:
            affine = affine_of(distinct[0], travel / count)
            geometry = Geometry((*plane[::-1], count + 1), affine, Header(cropped=True))
            return geometry, slots.round().astype(int)[slice_of_frame].tolist()
    header = Header(cropped=True, slice_origins=origins_of(distinct), slice_reach_mm=least / 2)
    affine = affine_of(distinct[0], travel * least / along[-1])
    return Geometry((*plane[::-1], len(distinct)), affine, header), slice_of_frame.tolist()
