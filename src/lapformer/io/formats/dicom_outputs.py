"""What a SEG and an RT structure set take over from the series that they describe."""

import re
from typing import Any

from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from lapformer.errors import LapformerError
from lapformer.io.formats.dicom_frames import read_dataset
from lapformer.io.image import Geometry
from lapformer.io.source import Source
from lapformer.io.stored import header_of
from lapformer.io.structures import Segment

SERIES_DESCRIPTION = "lapformer segmentation (research use)"
UTF_8 = "ISO_IR 192"

_REFERENCES = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID")
_DATE = r"[12]\d{3}(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
# The standard lets these be empty. Anonymisers remove them, or fill them with what it forbids.
MAY_BE_EMPTY = {
    "PatientName": ".*",
    "PatientID": ".*",
    "PatientBirthDate": _DATE,
    "PatientSex": "[MFO]",
    "AccessionNumber": ".{1,16}",
    "StudyID": ".{1,16}",
    "StudyDate": _DATE,
    "StudyTime": r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?",
    "ReferringPhysicianName": ".*",
    "PositionReferenceIndicator": ".*",
}


def series_of(geometry: Geometry) -> Source:
    source = header_of(geometry).dicom
    assert source is not None
    return source


def source_headers(source: Source, most: int | None = None) -> list[Dataset]:
    """The headers of the series' files, with what the standard forbids left empty."""
    headers = [read_dataset(path, stop_before_pixels=True) for path in source.paths[:most]]
    frame_of_reference = source.frame_uid or generate_uid()
    for header, path in zip(headers, source.paths, strict=False):
        for keyword in _REFERENCES:
            if not header.get(keyword):
                raise LapformerError(
                    f"{path} has no {keyword}, so a DICOM result cannot refer to it. "
                    "Choose another --format, or export the series with its UIDs."
                )
        for keyword, allowed in MAY_BE_EMPTY.items():
            if not re.fullmatch(allowed, str(header.get(keyword) or "")):
                setattr(header, keyword, None)
            header.setdefault(keyword, None)
        if source.frames[0].position:
            header.FrameOfReferenceUID = frame_of_reference
    if len({header.SOPInstanceUID for header in headers}) < len(headers):
        raise LapformerError(
            f"The slices of {source} share a SOPInstanceUID, so a DICOM result cannot refer to "
            "them. Choose another --format, or export the series with its UIDs."
        )
    return headers


def series_number(header: Dataset) -> int:
    """Viewers list a result after its series."""
    return 1000 + abs(int(header.get("SeriesNumber") or 0)) % 10**9


def label_of(segment: Segment) -> str:
    """Its name as a long string (LO): 64 bytes, on one line and with no backslash."""
    text = " ".join(segment.name.replace("\\", "/").split())
    return text.encode()[:64].decode(errors="ignore")


def codes_of(segment: Segment) -> tuple[Code, Code, Code | None]:
    """Its category (CID 7150), type (CID 7151) and side (CID 244)."""
    concept = segment.concept
    if concept is None:
        tissue = Code("85756007", "SCT", "Tissue")
        return tissue, tissue, None
    category = Code("91723000", "SCT", "Anatomical Structure")
    if concept.is_finding:
        category = Code("49755003", "SCT", "Morphologically Abnormal Structure")
    sides = {"left": Code("7771000", "SCT", "Left"), "right": Code("24028007", "SCT", "Right")}
    return category, Code(concept.code, "SCT", concept.meaning), sides.get(segment.side or "")


def item(**attributes: Any) -> Dataset:
    return assign(Dataset(), **attributes)


def assign(dataset: Dataset, **attributes: Any) -> Dataset:
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def code_item(code: Code) -> Dataset:
    return item(
        CodeValue=code.value,
        CodingSchemeDesignator=code.scheme_designator,
        CodeMeaning=code.meaning,
    )
