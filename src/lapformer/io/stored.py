"""What the format modules hand over and take back."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lapformer.io.image import Geometry
from lapformer.io.source import Source

NAMES_KEY = "lapformer_class_names"
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_SLAB_VALUES = 2**20


@dataclass(frozen=True, eq=False)
class Header:
    """What a reader leaves in `Geometry.header`.

    Attributes:
        nifti: The source's header, for its matrices and codes.
        itk_plane: Spacing, origin and direction of a 2D NRRD or MetaImage file.
        dicom: The series, for a segmentation to refer to.
        cropped: The grid may cover only the labelled part of its image.
        slice_origins: (slices, 3) RAS millimetres, where steps along the last axis are uneven.
        slice_reach_mm: How far to either side such a slice speaks for.
    """

    nifti: Any = None
    itk_plane: tuple[tuple[float, ...], ...] | None = None
    dicom: Source | None = None
    cropped: bool = False
    slice_origins: np.ndarray | None = None
    slice_reach_mm: float = 0.0


@dataclass(frozen=True, eq=False)
class StoredMask:
    """A mask's values as its file has them, before they are taken for class ids.

    Attributes:
        exact: The format vouches that the values are ids, as a palette does.
        lossy: The compression has changed the values.
        colour: The one colour in which it is drawn, if not grey.
    """

    array: np.ndarray
    geometry: Geometry
    names: dict[int, str] = field(default_factory=dict)
    exact: bool = False
    lossy: bool = False
    colour: tuple[int, ...] | None = None


def header_of(geometry: Geometry) -> Header:
    return geometry.header if isinstance(geometry.header, Header) else Header()


def encode_names(names: dict[int, str]) -> str:
    """One line of ASCII, which every format can carry."""
    return json.dumps({int(class_id): name for class_id, name in sorted(names.items())})


def decode_names(text: str | None) -> dict[int, str]:
    return {int(class_id): str(name) for class_id, name in json.loads(text or "{}").items()}


def slabs(array: np.ndarray) -> Iterator[np.ndarray]:
    """Views of about a million values that cover the array, cut along its slowest axis."""
    ordered = array.squeeze() if array.size > 1 else array
    ordered = ordered.transpose(np.argsort([-abs(s) for s in ordered.strides], kind="stable"))
    step = max(1, _SLAB_VALUES * len(ordered) // ordered.size)
    for start in range(0, len(ordered), step):
        yield ordered[start : start + step]


def count_ids(array: np.ndarray) -> dict[int, int]:
    """Voxels per value, zero included, of an array of small non-negative integers."""
    counts = np.zeros(int(array.max()) + 1, np.int64)
    for slab in slabs(array):
        counts += np.bincount(slab[slab != 0], minlength=len(counts))
    counts[0] = array.size - counts.sum()
    present = np.flatnonzero(counts)
    return dict(zip(present.tolist(), counts[present].tolist(), strict=True))


def compact(array: np.ndarray) -> np.ndarray:
    """Native byte order, and floats in 32 bits."""
    return array.astype(compact_type(array.dtype), copy=False)


def compact_type(dtype: np.dtype) -> np.dtype:
    if dtype.kind not in "biuf":
        raise ValueError(f"its values are of type {dtype}, and only real numbers are supported")
    return np.dtype({"f": np.float32, "b": np.uint8}.get(dtype.kind, dtype.newbyteorder("=")))


def rescale(array: np.ndarray, slope: Any, intercept: Any) -> np.ndarray:
    """array × slope + intercept (numbers, or arrays that broadcast), in place where it fits."""
    if np.all(slope == 1) and np.all(intercept == 0):
        return array
    dtype: type = np.float32
    if array.dtype.kind in "iu" and np.all(slope % 1 == 0) and np.all(intercept % 1 == 0):
        ends = [float(end) * slope + intercept for end in (array.min(), array.max())]
        if max(np.abs([*ends, slope, intercept]).max(), 1) < 2**15:
            dtype = np.int16  # wrapping on the way is harmless, as the result fits
    same_width = array.dtype.kind in "iu" and array.itemsize == 2 and dtype is np.int16
    result: np.ndarray = array.view(dtype) if same_width else array.astype(dtype, copy=False)
    if np.any(slope != 1):
        result *= np.asarray(slope).astype(dtype)
    result += np.asarray(intercept).astype(dtype)
    return result
