"""The few numbers that are kept of each case."""

import hashlib
import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from lapformer.data.identity import image_digest
from lapformer.data.modality import modality_of
from lapformer.io.image import Geometry, Image, Mask, Modality
from lapformer.io.stored import count_ids, slabs

_VOLUME_SAMPLE = 1000
_PICTURE_SAMPLE = 100


@dataclass(frozen=True, eq=False)
class CaseFacts:
    """What planning needs to know of a case, without its voxels.

    Attributes:
        modality: As the file states it.
        minimum, maximum: (channels,), of the finite values.
        sample, foreground_sample: (channels, n) finite float32 intensities, spread over the image
            and over its labelled voxels. The latter has n = 0 for an empty mask.
        class_voxels: Per id that occurs, background and the ignore label included.
        digest: Of the values and the grid, wherever and whenever the files were written.
        image_digest: Of the image alone; see `identity`.
        finite: No value is NaN or infinite.
    """

    geometry: Geometry
    channels: int
    modality: Modality | None
    minimum: np.ndarray
    maximum: np.ndarray
    sample: np.ndarray
    foreground_sample: np.ndarray
    class_voxels: dict[int, int]
    digest: str
    image_digest: str
    finite: bool = True

    def modality_in(self, channel: int, name: str = "") -> Modality | None:
        return modality_of(self.sample[channel], self.geometry.is_volume, self.modality, name)


def gather_facts(image: Image, mask: Mask, ignore_label: int | None = None) -> CaseFacts:
    """The facts of an image and the mask that lies on its grid."""
    geometry = Geometry(image.geometry.shape, image.geometry.affine)
    counts = count_ids(mask.array)
    wanted = _VOLUME_SAMPLE if geometry.is_volume else _PICTURE_SAMPLE
    everywhere = np.unravel_index(_spread(mask.array.size, wanted), geometry.shape)
    labelled = sum(count for i, count in counts.items() if i not in (0, ignore_label))
    ranges = np.array([_finite_range(channel) for channel in image.array], np.float32)
    digest = hashlib.sha256(f"{image.array.shape}{image.array.dtype}".encode())
    digest.update(b"" if geometry.affine is None else geometry.affine.tobytes())
    for slab in (*slabs(image.array), *slabs(mask.array)):
        digest.update(np.ascontiguousarray(slab).data)
    return CaseFacts(
        geometry,
        len(image.array),
        image.modality,
        minimum=ranges[:, 0],
        maximum=ranges[:, 1],
        sample=_finite(np.stack([channel[everywhere] for channel in image.array])),
        foreground_sample=_finite(
            _labelled_values(image.array, mask.array, _spread(labelled, wanted), ignore_label)
        ),
        class_voxels=counts,
        digest=digest.hexdigest(),
        image_digest=image_digest(image),
        finite=bool(ranges[:, 2].all()),
    )


@lru_cache(maxsize=16)
def _spread(total: int, wanted: int) -> np.ndarray:
    """Ascending indices below `total`. Golden-ratio steps never fall in with rows or slices."""
    if total <= wanted:
        return np.arange(total)
    return np.sort((np.arange(wanted) * (math.sqrt(5) - 1) / 2 % 1 * total).astype(np.intp))


def _labelled_values(
    image: np.ndarray, ids: np.ndarray, ranks: np.ndarray, ignore_label: int | None
) -> np.ndarray:
    """(channels, n): the values at the labelled voxels of these ranks, found slice by slice."""
    if ids.ndim == 2:
        image, ids = image[:, None], ids[None]
    elif abs(ids.strides[0]) < abs(ids.strides[2]):
        image, ids = image.transpose(0, 3, 2, 1), ids.T
    parts, passed = [], 0
    for index, plane in enumerate(ids):
        labelled = plane != 0 if ignore_label is None else (plane != 0) & (plane != ignore_label)
        positions = np.flatnonzero(labelled)
        first, last = np.searchsorted(ranks, [passed, passed + len(positions)])
        rows, columns = np.divmod(positions[ranks[first:last] - passed], plane.shape[1])
        parts.append(image[:, index, rows, columns])
        passed += len(positions)
    return np.concatenate(parts, axis=1)


def _finite(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "f":
        values = values[:, np.isfinite(values).all(axis=0)]
    return values.astype(np.float32)


def _finite_range(channel: np.ndarray) -> tuple[float, float, bool]:
    """(minimum, maximum, whether all values are finite)."""
    if channel.ndim == 2:
        channel = np.ascontiguousarray(channel)  # interleaved colours reduce many times slower
    low, high = float(channel.min()), float(channel.max())
    if math.isfinite(low + high):
        return low, high, True
    values = channel[np.isfinite(channel)]
    return (float(values.min()), float(values.max()), False) if values.size else (0, 0, False)
