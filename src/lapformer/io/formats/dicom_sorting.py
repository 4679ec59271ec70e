"""Sorting loose DICOM files into volumes, pictures, segmentations and things to pass over."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.tag import Tag

from lapformer.errors import LapformerError
from lapformer.io.formats.dicom_frames import frame_count, frames_of, read_dataset
from lapformer.io.formats.dicom_repeats import REPEAT_KEYWORDS, Slice, without_repeats
from lapformer.io.guards import check_size, decoding
from lapformer.io.source import Found, ReadOptions, Source, split_suffix

_MAX_FRAMES = 100_000
_SECONDARY_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"
_SEGMENTATION_FORMATS = {"SEG": "dicom_seg", "RTSTRUCT": "rtstruct"}
# What anonymisers give to everybody.
_PLACEHOLDER_ID = r"anon(ym(ous|i[sz]ed))?|unknown|none|n/?a|no ?id|id|patient ?(id)?|0*"
_TAGS = [
    Tag(keyword)
    for keyword in (
        *("SOPClassUID", "SOPInstanceUID", "StudyInstanceUID", "SeriesInstanceUID", "Modality"),
        *("SeriesNumber", "SeriesDescription", "Rows", "Columns", "NumberOfFrames", "PatientID"),
        *("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "SliceThickness"),
        *("RescaleSlope", "RescaleIntercept", "FrameOfReferenceUID", *REPEAT_KEYWORDS),
        *("ReferencedSeriesSequence", "ReferencedFrameOfReferenceSequence"),
        *("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"),
    )
]


def sort_into_series(paths: Sequence[Path], options: ReadOptions) -> Found:
    series: dict[Hashable, list[Slice]] = defaultdict(list)
    pictures, masks, skipped, errors = [], [], [], []
    unselected: set[str] = set()
    for path in paths:
        try:
            with decoding(path):
                header = read_dataset(path, stop_before_pixels=True, specific_tags=_TAGS)
                if header.get("Modality") in _SEGMENTATION_FORMATS:
                    masks.append(_segmentation(header, path))
                elif reason := _why_no_scan(header):
                    skipped.append(f"Skipped {path}: {reason}.")
                elif not _is_selected(header, options.series):
                    unselected.add(str(header.get("SeriesNumber")))
                else:
                    check_size([frame_count(header)], path, _MAX_FRAMES)
                    frames = frames_of(header, path)
                    if frames[0].position:
                        key = header.get("SeriesInstanceUID") or path.parent
                        series[key] += [Slice(frame, header) for frame in frames]
                    else:
                        pictures.append((_source([Slice(f, header) for f in frames]), header))
        except LapformerError as error:
            errors.append(str(error))

    volumes = []
    for slices in series.values():
        try:
            with decoding(slices[0].frame.path):
                volumes += _volumes(slices, skipped)
        except LapformerError as error:
            errors.append(str(error))
    sources = _named(volumes)
    studies = {volume[0].header.get("StudyInstanceUID") for volume in volumes}
    for source, header in pictures:
        is_capture = str(header.get("SOPClassUID")).startswith(_SECONDARY_CAPTURE)
        if is_capture and header.get("StudyInstanceUID") in studies:
            skipped.append(f"Skipped {source}: a screen capture, such as a dose report.")
        else:
            sources.append(source)
    if unselected and not sources:
        errors.append(
            f"No DICOM series in {os.path.commonpath([path.absolute() for path in paths])} matches "
            f"'{options.series}'. The series numbers there: {', '.join(sorted(unselected))}."
        )
    return Found((*sources, *masks), tuple(skipped), tuple(errors))


def _why_no_scan(header: Dataset) -> str | None:
    kind = header.file_meta.get("MediaStorageSOPClassUID") or header.get("SOPClassUID")
    name = getattr(kind, "name", "")
    if not header.get("Rows") and (not kind or "Image Storage" in name):
        raise ValueError("it is cut short, or is not DICOM")
    if not header.get("Rows") or header.get("Modality") == "RTDOSE":
        return f"not an image ({name})"
    image_type = header.get("ImageType") or ()
    if "MOSAIC" in image_type:
        return "a mosaic of slices; unpack it with dcm2niix"
    return "a localizer" if "LOCALIZER" in image_type else None


def _is_selected(header: Dataset, wanted: str | None) -> bool:
    if wanted is None or wanted == header.get("SeriesInstanceUID"):
        return True
    if wanted.isdecimal():
        return bool(header.get("SeriesNumber") == int(wanted))
    return wanted.casefold() in str(header.get("SeriesDescription", "")).casefold()


def _volumes(slices: list[Slice], skipped: list[str]) -> list[list[Slice]]:
    """The stacks of parallel slices in one series, each in order along its normal."""
    planes: list[tuple[np.ndarray, list[Slice]]] = []
    for each in slices:
        size = (each.header.Rows, each.header.Columns)
        plane = np.array([*each.frame.orientation, *each.frame.pixel_spacing, *size])
        for known, members in planes:
            if np.abs(known - plane).max() < 1e-3:
                members.append(each)
                break
        else:
            planes.append((plane, [each]))
    stacks = [members for _, members in planes]
    if len(stacks) > 1 and (lone := [stack[0].frame for stack in stacks if len(stack) == 1]):
        stacks = [stack for stack in stacks if len(stack) > 1]
        skipped.append(
            f"Skipped {len(lone)} image(s) of series {slices[0].header.get('SeriesNumber')} in "
            f"{lone[0].path.parent}: each lies in a plane of its own, as localizers and "
            "projections do, so they make no volume."
        )
    return [volume for stack in stacks for volume in without_repeats(stack, skipped)]


def _source(slices: Sequence[Slice]) -> Source:
    """Named after its one file, or after the folder of its many."""
    frames, header = tuple(each.frame for each in slices), slices[0].header
    source = Source(
        "",
        tuple(dict.fromkeys(frame.path for frame in frames)),
        "dicom",
        frames,
        series_uid=str(header.get("SeriesInstanceUID") or ""),
        frame_uid=str(header.get("FrameOfReferenceUID") or ""),
        patient_id=_patient_id(header),
    )
    if len(source.paths) > 1:
        return replace(source, name=source.location.resolve().name)
    return replace(source, name=split_suffix(source.location)[0])


def _segmentation(header: Dataset, path: Path) -> Source:
    space = _first(header, "ReferencedFrameOfReferenceSequence")
    in_structure_set = _first(space, "RTReferencedStudySequence", "RTReferencedSeriesSequence")
    series = in_structure_set or _first(header, "ReferencedSeriesSequence")
    return Source(
        split_suffix(path)[0],
        (path,),
        _SEGMENTATION_FORMATS[header.Modality],
        series_uid=str(series.get("SeriesInstanceUID") or ""),
        frame_uid=str(space.get("FrameOfReferenceUID") or header.get("FrameOfReferenceUID") or ""),
        patient_id=_patient_id(header),
    )


def _first(dataset: Dataset, *sequences: str) -> Dataset:
    """The first item of each sequence within the last; an empty one where there is none."""
    for keyword in sequences:
        dataset = (dataset.get(keyword) or [Dataset()])[0]
    return dataset


def _patient_id(header: Dataset) -> str:
    stated = str(header.get("PatientID") or "").strip()
    return "" if re.fullmatch(_PLACEHOLDER_ID, stated, re.IGNORECASE) else stated


def _named(volumes: Sequence[Sequence[Slice]]) -> list[Source]:
    """Volumes that share a folder are told apart by series number, and then by a count."""
    sources = [_source(volume) for volume in volumes]
    sharing = Counter(source.location for source in sources)
    used: Counter[tuple[Path, str]] = Counter()
    for index, (source, volume) in enumerate(zip(sources, volumes, strict=True)):
        if sharing[source.location] > 1:
            name = f"{source.name}_series{volume[0].header.get('SeriesNumber') or ''}"
            used[source.location, name] += 1
            count = used[source.location, name]
            sources[index] = replace(source, name=name if count == 1 else f"{name}_{count}")
    return sources
