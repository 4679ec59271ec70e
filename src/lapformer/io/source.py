"""What there is to read, before any of it is read."""

import os
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from types import ModuleType

# Each format is the name of its module in `lapformer.io.formats`. Longer suffixes come first.
FORMAT_OF_SUFFIX = {
    **dict.fromkeys((".nii.gz", ".nii"), "nifti"),
    **dict.fromkeys((".nrrd", ".nhdr", ".mha", ".mhd"), "itk"),
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp"), "picture"),
    **dict.fromkeys((".npy.h5", ".h5", ".hdf5", ".npz"), "arrays"),
    **dict.fromkeys((".dcm", ".dicom", ".ima"), "dicom"),
}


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
    """One readable image or mask: a file, or the files of one DICOM series.

    `name` comes from file and folder names, never from a patient's details in a header.
    `series_uid` is that of a DICOM image, or of the series that a DICOM SEG was drawn on.
    """

    name: str
    paths: tuple[Path, ...]
    format: str
    frames: tuple[Frame, ...] = field(default=(), repr=False, compare=False)
    series_uid: str = field(default="", repr=False, compare=False)

    @property
    def location(self) -> Path:
        """The file, or the folder that holds the series."""
        return self.paths[0] if len(self.paths) == 1 else Path(os.path.commonpath(self.paths))

    def __str__(self) -> str:
        shares_folder = len(self.paths) > 1 and self.location.name != self.name
        return f"{self.location} ({self.name})" if shares_folder else str(self.location)


@dataclass(frozen=True)
class Found:
    """The result of a search, with a message for all that was passed over or is broken."""

    sources: tuple[Source, ...]
    skipped: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()


def split_suffix(path: Path) -> tuple[str, str]:
    """(stem, lower-case format suffix). Other dots belong to the stem."""
    lowered = path.name.lower()
    suffix = next((suffix for suffix in FORMAT_OF_SUFFIX if lowered.endswith(suffix)), "")
    return path.name[: len(path.name) - len(suffix)], suffix


def format_module(format: str) -> ModuleType:
    return import_module(f"lapformer.io.formats.{format}")
