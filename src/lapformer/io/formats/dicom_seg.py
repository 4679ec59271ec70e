"""DICOM Segmentation objects."""

import re
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.pixels import iter_pixels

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
from lapformer.io.formats.segments import paint
from lapformer.io.guards import check_size
from lapformer.io.image import Geometry, Mask
from lapformer.io.source import Frame, ReadOptions, Source
from lapformer.io.stored import Header, StoredMask, count_ids, header_of

# Segments must be numbered 1, 2, 3…, so the model's own id travels in the description.
_ID_NOTE = "Class id "
_ON_GRID = 0.05  # of a step
# The standard lets these be empty, and anonymisers often remove them outright.
_MAY_BE_EMPTY = (
    *("PatientID", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime", "SliceThickness"),
)


def read_mask(source: Source, options: ReadOptions) -> StoredMask:
    """The grid spans the stored frames, which are often only those that hold a segment."""
    dataset = read_dataset(source.paths[0])
    plane = (int(dataset.Rows), int(dataset.Columns))
    check_size((frame_count(dataset), *plane), source, limit=2**35)  # a bit for each
    class_ids = {int(each.SegmentNumber): _class_id(each) for each in dataset.SegmentSequence}
    names = {class_ids[each.SegmentNumber]: each.SegmentLabel for each in dataset.SegmentSequence}
    names.pop(0, None)
    frames = frames_of(dataset, source.paths[0])
    if frames[0].position:
        geometry, slice_of_frame = _grid(frames, plane, dataset)
    elif len(frames) <= len(class_ids):
        geometry, slice_of_frame = Geometry(plane), [0] * len(frames)
    else:
        raise LapformerError(f"{source} does not say where its frames lie. Export it as NIfTI.")
    check_size(geometry.shape, source)

    ids = np.zeros((max(slice_of_frame) + 1, *plane), np.min_scalar_type(max(class_ids.values())))
    full = int(dataset.get("MaximumFractionalValue") or 1)
    for index, values in enumerate(iter_pixels(dataset)):
        target = ids[slice_of_frame[index]]
        if dataset.SegmentationType == "LABELMAP":
            target[:] = values
            continue
        if ((values > 0) & (values < full)).any():
            raise LapformerError(f"{source} holds probabilities. Export it as a binary SEG.")
        number = frame_group(
            dataset, index, "SegmentIdentificationSequence"
        ).ReferencedSegmentNumber
        paint(target, values > 0, class_ids[number], names, source)
    return StoredMask(ids.T if geometry.is_volume else ids[0], geometry, names, exact=True)


def write_mask(mask: Mask, path: Path) -> None:
    """One named binary segment per class, with each frame tied to its source image."""
    import highdicom
    from pydicom.sr.coding import Code

    source = header_of(mask.geometry).dicom
    assert source is not None
    images = [read_dataset(file, stop_before_pixels=True) for file in source.paths]
    patient_name = images[0].get("PatientName")
    frame_of_reference = highdicom.UID()
    for image in images:
        image.PatientName = None  # set afterwards, as highdicom would quote it in a warning
        if source.frames[0].position and not image.get("FrameOfReferenceUID"):
            image.FrameOfReferenceUID = frame_of_reference
        for keyword in _MAY_BE_EMPTY:
            image.setdefault(keyword, None)
    class_ids = sorted({*mask.names, *count_ids(mask.array)} - {0}) or [1]
    number_of_id = np.zeros(class_ids[-1] + 1, np.min_scalar_type(len(class_ids)))
    number_of_id[class_ids] = range(1, len(class_ids) + 1)
    plane = (images[0].Rows, images[0].Columns)
    slices = mask.array.T if source.frames[0].position else mask.array.reshape(-1, *plane)
    numbers = np.zeros((sum(map(frame_count, images)), *plane), number_of_id.dtype)
    for position, (frame, ids) in enumerate(zip(source.frames, slices, strict=True)):
        numbers[position if images[1:] else frame.index] = number_of_id[ids]

    tissue = Code("85756007", "SCT", "Tissue")
    algorithm = highdicom.AlgorithmIdentificationSequence(
        "lapformer", Code("123110", "DCM", "Artificial Intelligence"), __version__
    )
    segments = []
    for number, class_id in enumerate(class_ids, start=1):
        label = mask.names.get(class_id, f"class {class_id}").replace("\\", "/")[:64]
        segment = highdicom.seg.SegmentDescription(
            number, label, tissue, tissue, "AUTOMATIC", algorithm
        )
        segment.SegmentDescription = f"{_ID_NOTE}{class_id}"
        segments.append(segment)
    segmentation = highdicom.seg.Segmentation(
        images,
        numbers,
        "BINARY",
        segments,
        series_instance_uid=highdicom.UID(),
        series_number=1000 + int(images[0].get("SeriesNumber") or 0),
        sop_instance_uid=highdicom.UID(),
        instance_number=1,
        manufacturer="lapformer",
        manufacturer_model_name="Laplacian-Former",
        software_versions=__version__,
        device_serial_number="0",
        series_description="lapformer segmentation (research use)",
        specific_character_set="ISO_IR 192",
        omit_empty_frames=bool(numbers.any()),
    )
    segmentation.PatientName = patient_name
    segmentation.save_as(path, enforce_file_format=True)


def _class_id(segment: Dataset) -> int:
    note = re.fullmatch(rf"{_ID_NOTE}(\d+)", str(segment.get("SegmentDescription", "")))
    return int(note[1] if note else segment.SegmentNumber)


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
