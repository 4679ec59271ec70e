"""The pieces of every picture: a display window, colours, and one slice at true proportions."""

from collections.abc import Iterable, Mapping
from colorsys import hsv_to_rgb
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from lapformer.io.image import Geometry, Image, Mask
from lapformer.io.orientation import Plane, Stacking, acquisition_plane

# Okabe and Ito's seven, then Paul Tol's: both sets are made for colour-blind readers.
PALETTE = (
    *("#e69f00", "#56b4e9", "#009e73", "#f0e442", "#cc79a7", "#d55e00", "#0072b2"),
    *("#882255", "#99ddff", "#999933", "#332288", "#ffaabb", "#44bb99", "#aa4499"),
)
# The paper's green and blue, far apart in lightness so that hue is not needed to tell them apart.
TRUTH_COLOUR, PREDICTION_COLOUR = "#7dfa5a", "#2f6bff"
SOFT_TISSUE_HU = (-125.0, 275.0)
# The patient's side at the left, right, top and bottom of a slice.
SIDES: dict[Plane, str] = {"axial": "RLAP", "coronal": "RLSI", "sagittal": "APSI"}


def class_colours(ids: Iterable[int]) -> dict[int, str]:
    """A "#rrggbb" for each id, given out in id order."""

    def colour(position: int) -> str:
        if position < len(PALETTE):
            return PALETTE[position]
        rgb = hsv_to_rgb(position * 0.618 % 1, 0.7, 1 - position % 3 * 0.2)
        return "#" + bytes(round(255 * part) for part in rgb).hex()

    return {class_id: colour(position) for position, class_id in enumerate(sorted(ids))}


def viewing_plane(geometry: Geometry) -> Plane:
    """The plane to show first: that of the only slice, or else that of the thick slices."""
    if geometry.affine is not None:
        for plane in SIDES:
            if geometry.shape[Stacking.of(geometry, plane).axes[0]] == 1:
                return plane
    return acquisition_plane(geometry)


def display_window(image: Image) -> tuple[float, float]:
    """The intensities shown as black and white: soft tissue for CT, else the image's own range."""
    is_volume = image.geometry.is_volume
    if image.array.dtype == np.uint8 and not is_volume:
        return 0.0, 255.0
    sparse = tuple(slice(None, None, max(1, size // 48)) for size in image.geometry.shape)
    sample = _shown_channels(image)[(slice(None), *sparse)].astype(np.float32)
    sample = sample[np.isfinite(sample)]
    low, high = np.percentile(sample, [0.5, 99.5]).tolist() if sample.size else (0.0, 1.0)
    # NIfTI states no modality; air and fat far below zero are the mark of Hounsfield units.
    if image.modality == "CT" or (image.modality is None and is_volume and low <= -100 < 0 < high):
        return SOFT_TISSUE_HU
    return (low, high) if high > low else (low, low + 1)


def display_slice(
    image: Image, stacking: Stacking, index: int, window: tuple[float, float], size: tuple[int, int]
) -> np.ndarray:
    """One slice as uint8 (rows, columns, 1 or 3), with `size` as (rows, columns)."""
    low, high = window
    values = np.moveaxis(stacking.to_stack(_shown_channels(image))[:, index], 0, -1)
    if values.dtype != np.uint8 or window != (0, 255):
        scaled = (values.astype(np.float32) - low) * (255 / (high - low)) + 0.5
        values = np.fmin(np.fmax(scaled, 0), 255).astype(np.uint8)  # fmax turns NaN black
    method = cv2.INTER_AREA if size[1] < values.shape[1] else cv2.INTER_LINEAR
    resized = cv2.resize(np.ascontiguousarray(values), size[::-1], interpolation=method)
    return resized.reshape(*size, -1)


def nearest_indices(length: int, count: int) -> np.ndarray:
    """The source index under the centre of each of `count` samples of an axis."""
    return ((np.arange(count) + 0.5) * length / count).astype(int)


def resize_labels(labels: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    for axis, count in enumerate(size):
        if count != labels.shape[axis]:
            labels = labels.take(nearest_indices(labels.shape[axis], count), axis)
    return labels


def only_classes(mask: Mask, ids: Iterable[int]) -> Mask:
    """The mask without its other classes, which would be drawn as errors that nobody counted."""
    kept = np.isin(np.arange(int(mask.array.max()) + 1), list(ids))
    return mask if kept[1:].all() else Mask(mask.array * kept[mask.array], mask.geometry)


def fill(
    picture: np.ndarray, labels: np.ndarray, colours: Mapping[int, str], opacity: float = 0.5
) -> np.ndarray:
    """A copy of an RGB picture with each class tinted and edged in its colour."""
    picture = picture.copy()
    for class_id, colour in colours.items():
        inside = labels == class_id
        picture[inside] = (1 - opacity) * picture[inside] + opacity * _rgb(colour)
        picture[_edge(inside.view(np.uint8), 1)] = _rgb(colour)
    return picture


def outline(picture: np.ndarray, labels: np.ndarray, colour: str, width: int = 2) -> np.ndarray:
    """A copy of an RGB picture with every class outlined in one colour."""
    picture = picture.copy()
    picture[_edge(labels, width)] = _rgb(colour)
    return picture


@dataclass(frozen=True, eq=False)
class SliceView:
    """One slice of a case at true proportions: small enough to keep while volumes come and go.

    Attributes:
        picture: uint8 (rows, columns, 3).
        predicted, truth: Class ids as (rows, columns).
        sides: The patient's side at the left, right, top and bottom; empty if unknown.
    """

    title: str
    picture: np.ndarray
    predicted: np.ndarray
    truth: np.ndarray | None = None
    sides: str = ""

    @classmethod
    def of(
        cls,
        title: str,
        image: Image | None,
        predicted: Mask,
        truth: Mask | None = None,
        *,
        index: int | None = None,
        plane: Plane | None = None,
        worst: bool = False,
        longest_side: int = 512,
    ) -> Self:
        """Cut slice `index` of `Stacking.of(geometry, plane)`.

        By default that is the slice with the most classes or, if `worst`, the most wrong voxels.
        """
        geometry = predicted.geometry
        plane = plane or viewing_plane(geometry)
        stacking = Stacking.of(geometry, plane)
        stacks = [stacking.to_stack(mask.array) for mask in (predicted, truth) if mask]
        if index is None:
            errors = [np.count_nonzero(a != b) for a, b in zip(stacks[0], stacks[-1], strict=True)]
            index = int(np.argmax(errors)) if worst and any(errors) else richest_slice(stacks[-1])

        extent = np.multiply(stacks[0].shape, stacking.spacing_mm or 1)[1:]
        rows, columns = np.maximum(1, np.rint(extent * longest_side / extent.max())).astype(int)
        size = (int(rows), int(columns))
        picture = np.zeros((*size, 3), np.uint8)
        if image:
            picture[:] = display_slice(image, stacking, index, display_window(image), size)
        labels = [resize_labels(stack[index], size) for stack in stacks]
        sides = SIDES[plane] if stacking.spacing_mm else ""
        return cls(title, picture, labels[0], labels[1] if truth else None, sides)

    def outlined(self) -> np.ndarray:
        """Truth in green under the prediction in blue; the green is wider, so both always show."""
        picture = self.picture
        if self.truth is not None:
            picture = outline(picture, self.truth, TRUTH_COLOUR, 3)
        return outline(picture, self.predicted, PREDICTION_COLOUR)


def richest_slice(stack: np.ndarray) -> int:
    """The slice with the most classes, each at a fair size; the middle one if all are empty."""
    step = max(1, min(stack.shape[1:]) // 128)
    merits = [
        np.log1p(np.unique(labels[labels > 0], return_counts=True)[1]).sum()
        for labels in stack[:, ::step, ::step]
    ]
    return int(np.argmax(merits)) if any(merits) else len(stack) // 2


def _shown_channels(image: Image) -> np.ndarray:
    """A colour picture's three channels; of anything else, the first."""
    is_colour = len(image.array) == 3 and not image.geometry.is_volume
    return image.array if is_colour else image.array[:1]


def _rgb(colour: str) -> np.ndarray:
    return np.frombuffer(bytes.fromhex(colour[1:]), np.uint8)


def _edge(labels: np.ndarray, width: int) -> np.ndarray:
    """The labelled pixels within `width` of another label."""
    values = labels.astype(np.float32)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * width + 1,) * 2)
    return (cv2.morphologyEx(values, cv2.MORPH_GRADIENT, disc) > 0) & (labels > 0)
