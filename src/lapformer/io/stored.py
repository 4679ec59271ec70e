"""What the format modules hand over and take back."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from lapformer.io.anatomy import Colour
from lapformer.io.image import Geometry, Mask, memory_order
from lapformer.io.source import Source

NAMES_KEY = "lapformer_class_names"
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
LEVELS = 255  # a fraction is kept in a byte, as this many times its value
_SLAB_VALUES = 2**20

Channels = np.ndarray | Sequence[np.ndarray]


@dataclass(frozen=True, eq=False)
class ItkGrid:
    """A grid in an NRRD or MetaImage file's own numbers: LPS, with a column of `steps` per axis."""

    steps: np.ndarray
    origin: np.ndarray
    unit: str = ""


@dataclass(frozen=True, eq=False)
class Header:
    """What a reader leaves in `Geometry.header`.

    Attributes:
        nifti: The source's header, for its matrices and codes.
        itk: The grid as an NRRD or MetaImage source states it.
        dicom: The series, for a segmentation to refer to.
        cropped: The grid may cover only the labelled part of its image.
        slice_origins: (slices, 3) RAS millimetres, where steps along the last axis are uneven.
        slice_reach_mm: How far to either side such a slice speaks for.
        spacing_only: The file states a spacing, but no position or orientation.
        reversed_axes: The file has no geometry, so its (i, j, k) is held as (k, j, i).
        frame_step: The channels are a fourth axis, which may be time, with this step.
    """

    nifti: Any = None
    itk: ItkGrid | None = None
    dicom: Source | None = None
    cropped: bool = False
    slice_origins: np.ndarray | None = None
    slice_reach_mm: float = 0.0
    spacing_only: bool = False
    reversed_axes: bool = False
    frame_step: float | None = None


@dataclass(frozen=True, eq=False)
class StoredMask:
    """A mask's values as its file has them, before they are taken for class ids.

    Attributes:
        exact: The format vouches that the values are ids, as a palette does.
        lossy: The compression has changed the values.
        structures: As in `Mask`.
        background: The background's value, where the file states one other than 0.
        colours: The colour of each value that occurs in a palette or colour picture.
        by_colour: The file holds colours alone, so the values mean nothing outside it.
        by_name: The file holds names alone, likewise.
    """

    array: np.ndarray
    geometry: Geometry
    names: dict[int, str] = field(default_factory=dict)
    exact: bool = False
    lossy: bool = False
    structures: dict[str, tuple[int, ...]] = field(default_factory=dict)
    background: int | None = None
    colours: dict[int, Colour] = field(default_factory=dict)
    by_colour: bool = False
    by_name: bool = False

    @classmethod
    def of(cls, mask: Mask) -> StoredMask:
        return cls(mask.array, mask.geometry, mask.names, exact=True, structures=mask.structures)


def header_of(geometry: Geometry) -> Header:
    return geometry.header if isinstance(geometry.header, Header) else Header()


def encode_legend(mask: Mask) -> str:
    """What the ids mean, as one line of ASCII, which every format can carry."""
    legend: dict[str, object] = {str(i): name for i, name in sorted(mask.names.items())}
    if mask.structures:
        legend["structures"] = {name: list(map(int, ids)) for name, ids in mask.structures.items()}
    if mask.background:
        legend["background"] = int(mask.background)
    return json.dumps(legend)


def with_legend(stored: StoredMask, text: str | None) -> StoredMask:
    """`stored` with what `encode_legend` wrote, if there is any."""
    if not text:
        return stored
    legend = json.loads(text)
    structures = {name: tuple(ids) for name, ids in legend.pop("structures", {}).items()}
    background = legend.pop("background", None)
    names = {int(class_id): str(name) for class_id, name in legend.items()}
    return replace(stored, names=names, structures=structures, background=background)


def ends_in_channels(shape: Sequence[int]) -> bool:
    """Whether three unnamed axes are (rows, columns, channels), and no stack of thin slices."""
    return len(shape) == 3 and shape[2] <= 4 < min(shape[:2])


def slabs(array: np.ndarray) -> Iterator[np.ndarray]:
    """Views of about a million values that cover the array, cut along its slowest axis."""
    ordered = array.squeeze() if array.size > 1 else array
    ordered = ordered.transpose(memory_order(ordered))
    step = max(1, _SLAB_VALUES * len(ordered) // ordered.size)
    for start in range(0, len(ordered), step):
        yield ordered[start : start + step]


def count_ids(array: np.ndarray) -> dict[int, int]:
    """Voxels per value, zero included, of an array of small non-negative integers."""
    counts = Counter[int]()
    for slab in slabs(array):
        own = np.bincount(slab[slab != 0])
        counts.update({i: own.item(i) for i in own.nonzero()[0].tolist()})
    counts[0] = array.size - counts.total()
    return {i: count for i, count in sorted(counts.items()) if count}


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
