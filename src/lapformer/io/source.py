"""What there is to read, before any of it is read."""

import os
import re
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from types import ModuleType

# Each format is the name of its module in `lapformer.io.formats`.
FORMAT_OF_SUFFIX = {
    **dict.fromkeys((".nii.gz", ".nii", ".hdr", ".hdr.gz", ".img", ".img.gz"), "nifti"),
    **dict.fromkeys((".nrrd", ".nhdr", ".mha", ".mhd"), "itk"),
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp"), "picture"),
    **dict.fromkeys((".ome.tif", ".ome.tiff", ".tif", ".tiff"), "tiff"),
    **dict.fromkeys((".npy.h5", ".h5", ".hdf5", ".npz"), "arrays"),
    **dict.fromkeys((".dcm", ".dicom", ".ima"), "dicom"),
}
_SUFFIX = re.compile(f"(?:{'|'.join(map(re.escape, FORMAT_OF_SUFFIX))})$", re.IGNORECASE)
SLICER_SUFFIX = ".seg.nrrd"


@dataclass(frozen=True)
class ReadOptions:
    """The ways out of an ambiguous input.

    Attributes:
        trust_grid: Lay a mask on an image of the same shape, whatever their headers say.
        allow_gaps: Accept a DICOM series with missing slices or uneven steps.
        series: Read only the DICOM series with this number or UID, or these words in its
            description.
    """

    trust_grid: bool = False
    allow_gaps: bool = False
    series: str | None = None


DEFAULTS = ReadOptions()


@dataclass(frozen=True)
class Frame:
    """One DICOM slice: where it is stored, and where it lies (LPS millimetres), if it says."""

    path: Path
    index: int
    slope: float = 1.0
    intercept: float = 0.0
    position: tuple[float, ...] = ()
    orientation: tuple[float, ...] = ()
    pixel_spacing: tuple[float, ...] = ()
    thickness: float = 0.0


@dataclass(frozen=True)
class Source:
    """One readable image or mask: a file, a .hdr with its .img, or the files of a DICOM series.

    Attributes:
        name: From file and folder names, never from a patient's details in a header.
        series_uid: That of a DICOM image, or of the series that a segmentation was drawn on.
        frame_uid: DICOM's frame of reference.
        patient_id: DICOM's, unless it is blank or a placeholder. Never print or store it.
        content: A nibabel, SimpleITK or Pillow object, which stands in for a file.
    """

    name: str
    paths: tuple[Path, ...]
    format: str
    frames: tuple[Frame, ...] = field(default=(), repr=False, compare=False)
    series_uid: str = field(default="", repr=False, compare=False)
    frame_uid: str = field(default="", repr=False, compare=False)
    patient_id: str = field(default="", repr=False, compare=False)
    content: object = field(default=None, repr=False, compare=False)

    @property
    def is_segmentation(self) -> bool:
        """The file itself says that it is no image."""
        return self.format in ("dicom_seg", "rtstruct")

    @property
    def names_segments(self) -> bool:
        """A DICOM segmentation, or 3D Slicer's."""
        return self.is_segmentation or self.paths[0].name.lower().endswith(SLICER_SUFFIX)

    @property
    def needs_grid(self) -> bool:
        """It holds contours, which become voxels only on an image's grid."""
        return self.format == "rtstruct"

    @property
    def location(self) -> Path:
        """The file, or the folder that holds the series."""
        if self.format == "dicom" and len(self.paths) > 1:
            return Path(os.path.commonpath(self.paths))
        return self.paths[0]

    def __str__(self) -> str:
        shares_folder = self.location != self.paths[0] and self.location.name != self.name
        return f"{self.location} ({self.name})" if shares_folder else str(self.location)


@dataclass(frozen=True)
class Found:
    """The result of a search, with a message for each image that was skipped or is broken.

    `other_files` are those of no image format, such as tables and notes.
    """

    sources: tuple[Source, ...]
    skipped: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()
    other_files: tuple[Path, ...] = ()


def split_suffix(path: Path) -> tuple[str, str]:
    """(stem, lower-case format suffix). Other dots belong to the stem."""
    found = _SUFFIX.search(name := path.name)
    return (name[: found.start()], found[0].lower()) if found else (name, "")


def format_module(format: str) -> ModuleType:
    return import_module(f"lapformer.io.formats.{format}")
