"""DICOM RT structure sets: named contours in patient space, which need an image's grid."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import numpy as np
from pydicom import DataElement, Dataset, FileMetaDataset
from pydicom.dataelem import RawDataElement
from pydicom.uid import ImplicitVRLittleEndian, RTStructureSetStorage, generate_uid

from lapformer import __version__
from lapformer.errors import LapformerError
from lapformer.io.formats.contours import fill, trace
from lapformer.io.formats.dicom_frames import affine_of, frame_count, read_dataset
from lapformer.io.formats.dicom_outputs import (
    MAY_BE_EMPTY,
    SERIES_DESCRIPTION,
    UTF_8,
    code_item,
    codes_of,
    item,
    label_of,
    series_number,
    series_of,
    source_headers,
)
from lapformer.io.image import Geometry, Mask
from lapformer.io.source import Frame, Source
from lapformer.io.stored import LPS_TO_RAS, StoredMask, header_of
from lapformer.io.structures import Piece, Segment, combine, region, segments_of

_CONTOUR_DATA = 0x30060050
_CLOSED = ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")
_ON_SLICE = 0.25  # of a step
_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"


def read_mask(source: Source, grid: Geometry | None) -> StoredMask:
    """A voxel belongs to a structure if its centre is inside an odd number of its contours."""
    if grid is None or grid.affine is None:
        raise LapformerError(
            f"{source} is an RT structure set, whose contours become voxels only on the scan "
            "that they were drawn on. Give the folder that holds both."
        )
    names, contours = _read_contours(source)
    by_slice = _sort_into_slices(contours, grid, source)

    def pieces() -> Iterator[Piece]:
        for (number, axis, index), polygons in by_slice.items():
            inside, (first, second) = fill(polygons, np.delete(grid.shape, axis).tolist())
            window: list[int | slice] = [first, second]
            window.insert(axis, index)
            yield Piece(number, inside, tuple(window))

    return StoredMask.of(combine(grid, names, pieces()))


def lies_on(source: Source, grid: Geometry) -> bool:
    """Whether the contours are on the slices of this grid."""
    contours = _read_contours(source)[1]
    try:
        return bool(_sort_into_slices(contours, grid, source))
    except LapformerError:
        return False


def check_writable(geometry: Geometry) -> None:
    source = series_of(geometry)
    if geometry.affine is None:
        raise LapformerError(f"{source} has no position in the patient, as contours need.")
    source_headers(source)


def write_mask(mask: Mask, path: Path) -> None:
    source = series_of(mask.geometry)
    headers = dict(zip(source.paths, source_headers(source), strict=True))
    dataset = _empty_set(list(headers.values()))
    for segment in segments_of(mask):
        contours = []
        for index, frame in enumerate(source.frames):
            for polygon in trace(region(mask.array[..., index], segment.ids)):
                contours.append(_contour(polygon, frame, headers[frame.path]))
        _add_structure(dataset, segment, contours)
    dataset.file_meta = FileMetaDataset()
    # With explicit VRs, a contour could not be longer than 64 kB.
    dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    dataset.save_as(path, enforce_file_format=True)


def _read_contours(source: Source) -> tuple[dict[int, str], dict[int, list[np.ndarray]]]:
    """By class id, each structure's name and its contours as (points, 3) in LPS millimetres."""
    dataset = read_dataset(source.paths[0])
    stored = dataset.get_item("ROIContourSequence")
    if stored is None or (isinstance(stored, RawDataElement) and _is_cut_short(stored)):
        raise EOFError("the file ends before its last contour")
    regions = dataset.get("StructureSetROISequence") or []
    numbers = [int(each.ROINumber) for each in regions]
    are_ids = all(0 < number < 2**15 for number in numbers)
    ids = {number: number if are_ids else rank for rank, number in enumerate(numbers, start=1)}
    names = {ids[each.ROINumber]: str(each.get("ROIName") or "").strip() for each in regions}
    names = {class_id: name or f"class {class_id}" for class_id, name in names.items()}
    contours = {}
    for each in dataset.get("ROIContourSequence") or []:
        class_id, drawn = ids.get(each.ReferencedROINumber), each.get("ContourSequence")
        if class_id is None or not drawn:
            continue
        # Raw text, as pydicom would make an object of each number. A copy would erase its twin.
        texts = dict.fromkeys(
            contour.get_item(_CONTOUR_DATA).value
            for contour in drawn
            if contour.ContourGeometricType in _CLOSED and _CONTOUR_DATA in contour
        )
        contours[class_id] = [
            np.array(text.rstrip(b"\0 ").split(b"\\"), float).reshape(-1, 3)
            for text in texts
            if text
        ]
        if not texts:
            del names[class_id]  # a point or a line, such as an isocentre
    return names, contours


def _is_cut_short(element: RawDataElement) -> bool:
    return len(element.value or b"") < element.length


def _sort_into_slices(
    contours: dict[int, list[np.ndarray]], grid: Geometry, source: Source
) -> dict[tuple[int, int, int], list[np.ndarray]]:
    """Polygons in voxels, by (class id, the axis across the slices, the slice's index)."""
    assert grid.affine is not None
    to_voxels = np.linalg.inv(LPS_TO_RAS @ grid.affine)
    placed = [
        (class_id, points @ to_voxels[:3, :3].T + to_voxels[:3, 3])
        for class_id, each in contours.items()
        for points in each
    ]
    if not placed:
        return {}
    axis = int(np.argmin(sum(np.ptp(points, axis=0) for _, points in placed)))
    depths = np.arange(grid.shape[axis], dtype=float)
    if axis == 2 and (origins := header_of(grid).slice_origins) is not None:
        depths = origins @ LPS_TO_RAS[:3, :3] @ to_voxels[2, :3] + to_voxels[2, 3]

    by_slice = defaultdict(list)
    for class_id, points in placed:
        depth, polygon = points[:, axis], np.delete(points, axis, axis=1)
        index = int(np.abs(depths - depth.mean()).argmin())
        is_beside = (points.max(axis=0) < -0.5) | (points.min(axis=0) > np.add(grid.shape, -0.5))
        is_beside[axis] = abs(depths[index] - depth.mean()) > 0.5
        if is_beside.any():
            continue  # the scan was cropped, or lacks this slice
        if np.abs(depth - depths[index]).max() > _ON_SLICE:
            raise LapformerError(
                f"The contours of {source} lie between or across the slices of its image, so "
                "they were drawn on another scan. Give that one."
            )
        by_slice[class_id, axis, index].append(polygon)
    if not by_slice:
        raise LapformerError(
            f"The contours of {source} all lie outside its image, so they were drawn on another "
            "scan. Give that one."
        )
    return by_slice


def _empty_set(headers: list[Dataset]) -> Dataset:
    first, now = headers[0], datetime.now()
    series = item(
        SeriesInstanceUID=first.SeriesInstanceUID,
        ContourImageSequence=[_reference(header) for header in headers],
    )
    study = item(
        ReferencedSOPClassUID=_STUDY_CLASS,
        ReferencedSOPInstanceUID=first.StudyInstanceUID,
        RTReferencedSeriesSequence=[series],
    )
    space = item(FrameOfReferenceUID=first.FrameOfReferenceUID, RTReferencedStudySequence=[study])
    return item(
        SpecificCharacterSet=UTF_8,
        **{keyword: str(first.get(keyword) or "") for keyword in MAY_BE_EMPTY},
        SOPClassUID=RTStructureSetStorage,
        SOPInstanceUID=generate_uid(),
        StudyInstanceUID=first.StudyInstanceUID,
        SeriesInstanceUID=generate_uid(),
        FrameOfReferenceUID=first.FrameOfReferenceUID,
        Modality="RTSTRUCT",
        SeriesNumber=series_number(first),
        SeriesDescription=SERIES_DESCRIPTION,
        InstanceNumber=1,
        OperatorsName="",
        Manufacturer="lapformer",
        ManufacturerModelName="Laplacian-Former",
        SoftwareVersions=__version__,
        StructureSetLabel="lapformer",
        StructureSetDate=f"{now:%Y%m%d}",
        StructureSetTime=f"{now:%H%M%S}",
        ApprovalStatus="UNAPPROVED",
        ReferencedFrameOfReferenceSequence=[space],
        StructureSetROISequence=[],
        ROIContourSequence=[],
        RTROIObservationsSequence=[],
    )


def _add_structure(dataset: Dataset, segment: Segment, contours: list[Dataset]) -> None:
    dataset.StructureSetROISequence.append(
        item(
            ROINumber=segment.number,
            ROIName=label_of(segment),
            ReferencedFrameOfReferenceUID=dataset.FrameOfReferenceUID,
            ROIGenerationAlgorithm="AUTOMATIC",
        )
    )
    drawing = item(ReferencedROINumber=segment.number, ROIDisplayColor=list(segment.colour))
    if contours:
        drawing.ContourSequence = contours
    dataset.ROIContourSequence.append(drawing)
    is_organ = segment.concept is not None and not segment.concept.is_finding
    observation = item(
        ObservationNumber=segment.number,
        ReferencedROINumber=segment.number,
        RTROIInterpretedType="ORGAN" if is_organ else "",
        ROIInterpreter="",
    )
    if segment.concept:
        category, kind, side = codes_of(segment)
        identity = code_item(kind)
        if side:
            identity.SegmentedPropertyTypeModifierCodeSequence = [code_item(side)]
        observation.SegmentedPropertyCategoryCodeSequence = [code_item(category)]
        observation.RTROIIdentificationCodeSequence = [identity]
    dataset.RTROIObservationsSequence.append(observation)


def _contour(polygon: np.ndarray, frame: Frame, header: Dataset) -> Dataset:
    to_patient = LPS_TO_RAS @ affine_of(frame, None)
    points = polygon @ to_patient[:3, :2].T + to_patient[:3, 3]
    image = _reference(header)
    if frame_count(header) > 1:
        image.ReferencedFrameNumber = frame.index + 1
    contour = item(
        ContourImageSequence=[image],
        ContourGeometricType="CLOSED_PLANAR",
        NumberOfContourPoints=len(points),
    )
    text = "\\".join(map(repr, points.round(5).ravel().tolist()))
    # Handed over as bytes, for speed. An implicit VR leaves no trace of that in the file.
    contour.add(DataElement(_CONTOUR_DATA, "OB", (text + " " * (len(text) % 2)).encode()))
    return contour


def _reference(header: Dataset) -> Dataset:
    return item(
        ReferencedSOPClassUID=header.SOPClassUID, ReferencedSOPInstanceUID=header.SOPInstanceUID
    )
