"""Sorting loose DICOM files into volumes, pictures, segmentations and things to pass over."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.tag import Tag

from lapformer.errors import LapformerError
from lapformer.io.formats.dicom_frames import depths_mm, frame_count, frames_of, read_dataset
from lapformer.io.guards import check_size, decoding
from lapformer.io.source import Found, Frame, ReadOptions, Source, split_suffix

_SAME_PLACE_MM = 0.005
_MAX_FRAMES = 100_000
_SECONDARY_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"
# What tells apart the volumes of one series that cover the same positions.
_REPEATS = ("EchoNumbers", "TemporalPositionIdentifier", "ImageType", "AcquisitionNumber")
_TAGS = [
    Tag(keyword)
    for keyword in (
        *("SOPClassUID", "SOPInstanceUID", "StudyInstanceUID", "SeriesInstanceUID", "Modality"),
        *("SeriesNumber", "SeriesDescription", "Rows", "Columns", "NumberOfFrames", *_REPEATS),
        *("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "SliceThickness"),
        *("RescaleSlope", "RescaleIntercept", "ReferencedSeriesSequence"),
        *("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"),
    )
]


@dataclass(frozen=True)
class _Slice:
    frame: Frame
    header: Dataset


def sort_into_series(paths: Sequence[Path], options: ReadOptions, segmentations: bool) -> Found:
    series: dict[Hashable, list[_Slice]] = defaultdict(list)
    pictures, masks, skipped, errors = [], [], [], []
    unselected: set[str] = set()
    for path in paths:
        try:
            with decoding(path):
                header = read_dataset(path, stop_before_pixels=True, specific_tags=_TAGS)
                if header.get("Modality") == "SEG":
                    drawn_on = (header.get("ReferencedSeriesSequence") or [{}])[0]
                    uid = str(drawn_on.get("SeriesInstanceUID", ""))
                    masks.append(Source(split_suffix(path)[0], (path,), "dicom_seg", (), uid))
                elif reason := _why_no_scan(header):
                    skipped.append(f"Skipped {path}: {reason}.")
                elif not _is_selected(header, options.series):
                    unselected.add(str(header.get("SeriesNumber")))
                else:
                    check_size([frame_count(header)], path, _MAX_FRAMES)
                    frames = frames_of(header, path)
                    if frames[0].position:
                        key = header.get("SeriesInstanceUID") or path.parent
                        series[key] += [_Slice(frame, header) for frame in frames]
                    else:
                        pictures.append((_source([_Slice(f, header) for f in frames]), header))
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
    if sources and not segmentations:
        skipped += [f"Skipped {mask}: a segmentation, not an image." for mask in masks]
        masks = []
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


def _volumes(slices: list[_Slice], skipped: list[str]) -> list[list[_Slice]]:
    """The stacks of parallel slices in one series, each in order along its normal."""
    planes: list[tuple[np.ndarray, list[_Slice]]] = []
    for each in slices:
        size = (each.header.Rows, each.header.Columns)
        plane = np.array([*each.frame.orientation, *each.frame.pixel_spacing, *size])
        for known, members in planes:
            if np.abs(known - plane).max() < 1e-3:
                members.append(each)
                break
        else:
            planes.append((plane, [each]))
    stacks = [members for _, members in planes if len(members) > 1 or len(planes) == 1]
    if lone := [members[0].frame for _, members in planes if len(members) == 1 < len(planes)]:
        skipped.append(
            f"Skipped {len(lone)} image(s) of series {slices[0].header.get('SeriesNumber')} in "
            f"{lone[0].path.parent}: each lies in a plane of its own, as localizers and "
            "projections do, so they make no volume."
        )
    return [volume for stack in stacks for volume in _without_repeats(stack, skipped)]


def _without_repeats(stack: list[_Slice], skipped: list[str]) -> list[list[_Slice]]:
    order = np.argsort(depths_mm([each.frame for each in stack]), kind="stable")
    stack = [stack[index] for index in order]
    if not _has_repeats(stack):
        return [stack]

    def instance(each: _Slice) -> Hashable:
        frame = each.frame
        uid = each.header.get("SOPInstanceUID") or frame.path
        return uid, frame.index, frame.position, frame.path.parent

    originals = [copies[0] for copies in _grouped(stack, instance)]
    if copies := len(stack) - len(originals):
        skipped.append(f"Skipped {copies} second copies of images in {stack[0].frame.path.parent}.")
        if not _has_repeats(originals):
            return [originals]
    splits = [_grouped(originals, lambda each: each.frame.path.parent)]
    for keyword in _REPEATS:
        splits.append(_grouped(originals, lambda each: str(each.header.get(keyword))))  # noqa: B023
    for parts in splits:
        is_slice_by_slice = len(parts) == len(originals) and parts is not splits[0]
        if not is_slice_by_slice and not any(map(_has_repeats, parts)):
            return parts
    raise LapformerError(
        f"{_source(stack).location} has several images at one position, "
        "as a time or diffusion series does. Put one volume in a folder of its own."
    )


def _has_repeats(stack: Sequence[_Slice]) -> bool:
    return bool((np.diff(depths_mm([each.frame for each in stack])) < _SAME_PLACE_MM).any())


def _grouped(slices: Iterable[_Slice], key: Callable[[_Slice], Hashable]) -> list[list[_Slice]]:
    groups = defaultdict(list)
    for each in slices:
        groups[key(each)].append(each)
    return list(groups.values())


def _source(slices: Sequence[_Slice]) -> Source:
    """Named after its one file, or after the folder of its many."""
    frames = tuple(each.frame for each in slices)
    uid = str(slices[0].header.get("SeriesInstanceUID", ""))
    source = Source("", tuple(dict.fromkeys(frame.path for frame in frames)), "dicom", frames, uid)
    name = source.location.resolve().name if source.paths[1:] else split_suffix(source.location)[0]
    return replace(source, name=name)


def _named(volumes: Sequence[Sequence[_Slice]]) -> list[Source]:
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
