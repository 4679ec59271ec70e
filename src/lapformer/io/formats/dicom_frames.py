"""The frames of a DICOM file, classic or enhanced, and the grid that a stack of them makes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, dcmread
from pydicom.uid import ExplicitVRBigEndian, ExplicitVRLittleEndian, ImplicitVRLittleEndian

from lapformer.io.source import Frame
from lapformer.io.stored import LPS_TO_RAS

_SHARED_GROUPS, _PER_FRAME_GROUPS = 0x52009229, 0x52009230  # tags are found faster than keywords


def read_dataset(path: Path, **options: Any) -> Dataset:
    dataset = dcmread(path, force=True, **options)
    if "TransferSyntaxUID" not in dataset.file_meta:  # no meta header, so nothing is compressed
        is_implicit, is_little_endian = dataset.original_encoding
        explicit = ExplicitVRLittleEndian if is_little_endian else ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian if is_implicit else explicit
    return dataset


def frame_count(dataset: Dataset) -> int:
    return int(dataset.get("NumberOfFrames") or 1)


def frames_of(dataset: Dataset, path: Path) -> list[Frame]:
    count = frame_count(dataset)
    # One position for many frames is a film, not a stack.
    may_be_placed = count == 1 or "PerFrameFunctionalGroupsSequence" in dataset
    frames = []
    for index in range(count):
        scale = frame_group(dataset, index, "PixelValueTransformationSequence")
        measures = frame_group(dataset, index, "PixelMeasuresSequence")
        place = (
            frame_group(dataset, index, "PlanePositionSequence").get("ImagePositionPatient"),
            frame_group(dataset, index, "PlaneOrientationSequence").get("ImageOrientationPatient"),
            measures.get("PixelSpacing"),
        )
        position, orientation, spacing = (
            tuple(map(float, values)) if may_be_placed and all(place) else () for values in place
        )
        slope, intercept = scale.get("RescaleSlope") or 1, scale.get("RescaleIntercept") or 0
        thickness = abs(float(measures.get("SliceThickness") or 0))
        frames.append(
            Frame(
                path,
                index,
                float(slope),
                float(intercept),
                position,
                orientation,
                spacing,
                thickness,
            )
        )
    return frames


def frame_group(dataset: Dataset, index: int, name: str) -> Dataset:
    """Where a frame's attributes are: its own functional group, the shared one, or the top."""
    if _PER_FRAME_GROUPS in dataset or _SHARED_GROUPS in dataset:
        own = dataset.get("PerFrameFunctionalGroupsSequence", [])[index : index + 1]
        for groups in (*own, *dataset.get("SharedFunctionalGroupsSequence", [])):
            if sequence := groups.get(name):
                found: Dataset = sequence[0]
                return found
    return dataset


def normal_of(frame: Frame) -> np.ndarray:
    normal = np.cross(frame.orientation[:3], frame.orientation[3:])
    return normal / np.linalg.norm(normal)


def depths_mm(frames: Sequence[Frame]) -> np.ndarray:
    """Each frame's position along the slice normal."""
    return np.array([frame.position for frame in frames]) @ normal_of(frames[0])


def affine_of(first: Frame, step: np.ndarray | None) -> np.ndarray:
    """(column, row, slice) to RAS. A step that is not along the normal, by a tilt, is a shear."""
    between_rows, between_columns = first.pixel_spacing
    affine = np.eye(4)
    affine[:3, 0] = np.multiply(first.orientation[:3], between_columns)
    affine[:3, 1] = np.multiply(first.orientation[3:], between_rows)
    affine[:3, 2] = normal_of(first) * (first.thickness or 1) if step is None else step
    affine[:3, 3] = first.position
    return LPS_TO_RAS @ affine


def origins_of(frames: Sequence[Frame]) -> np.ndarray:
    """(frames, 3) RAS millimetres."""
    return np.array([frame.position for frame in frames]) @ LPS_TO_RAS[:3, :3]
