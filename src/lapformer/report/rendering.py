"""The pieces of every picture: a display window, colours, and one slice at true proportions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from lapformer.data.modality import is_ct
from lapformer.io import colours as palette
from lapformer.io.image import Geometry, Image, Mask
from lapformer.io.orientation import Plane, Stacking, acquisition_plane, slice_axis
from lapformer.io.stored import header_of
from lapformer.scoring.classes import members_in, to_numbers

# For the lines of plots: Okabe and Ito's seven, made for colour-blind readers.
PALETTE = ("#e69f00", "#56b4e9", "#009e73", "#f0e442", "#cc79a7", "#d55e00", "#0072b2")
# The paper's green and blue, far apart in lightness so that hue is not needed to tell them apart.
TRUTH_COLOUR, PREDICTION_COLOUR = "#7dfa5a", "#2f6bff"
WRONG_CLASS_COLOUR = "#ff3b30"
SOFT_TISSUE_HU = (-125.0, 275.0)
# The patient's side at the left, right, top and bottom of a slice.
SIDES: dict[Plane, str] = {"axial": "RLAP", "coronal": "RLSI", "sagittal": "APSI"}


def class_colours(classes: Mapping[int, str]) -> dict[int, str]:
    """A "#rrggbb" for each class: the one that it has in a viewer."""
    return {i: palette.hex_colour(rgb) for i, rgb in palette.class_colours(classes).items()}


def viewed_stacking(geometry: Geometry, plane: Plane | None = None) -> Stacking:
    """The slices of a plane; by default the scan's own, however they are tilted."""
    own = acquisition_plane(geometry)
    if plane and plane != own:
        return Stacking.of(geometry, plane)
    return Stacking.of(geometry, own, slice_axis(geometry))


def patient_sides(geometry: Geometry, stacking: Stacking) -> str:
    """The nearest side at the left, right, top and bottom of a slice; "" if that is unknown."""
    if geometry.affine is None or header_of(geometry).spacing_only:
        return ""
    sides = ""
    for axis in (2, 1):
        step = geometry.affine[:3, stacking.axes[axis]] * (-1 if axis in stacking.flipped else 1)
        nearest = int(np.abs(step).argmax())
        start_and_end = ("LR", "PA", "IS")[nearest]
        sides += start_and_end if step[nearest] > 0 else start_and_end[::-1]
    return sides


def display_window(image: Image) -> tuple[float, float]:
    """The intensities shown as black and white: soft tissue for CT, else the image's own range."""
    if image.array.dtype == np.uint8 and not image.geometry.is_volume:
        return 0.0, 255.0
    if is_ct(image):
        return SOFT_TISSUE_HU
    sparse = tuple(slice(None, None, max(1, size // 48)) for size in image.geometry.shape)
    sample = _shown_channels(image)[(slice(None), *sparse)].astype(np.float32)
    sample = sample[np.isfinite(sample)]
    low, high = np.percentile(sample, [0.5, 99.5]).tolist() if sample.size else (0.0, 1.0)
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


def only_classes(mask: Mask, classes: Mapping[int, str]) -> Mask:
    """The mask in its classes' numbers, with no other id to be drawn as an uncounted error."""
    return Mask(to_numbers(mask.array, members_in(mask, classes)), mask.geometry)


def fill(
    picture: np.ndarray, labels: np.ndarray, colours: Mapping[int, str], opacity: float = 0.5
) -> np.ndarray:
    """A copy of an RGB picture with each class tinted and edged in its colour."""
    picture = picture.copy()
    for class_id in colours.keys() & set(np.unique(labels).tolist()):
        inside, colour = labels == class_id, colours[class_id]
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
        stacking: Stacking | None = None,
        worst: bool = False,
        longest_side: int = 512,
    ) -> Self:
        """Cut slice `index` of `stacking`, or else of `viewed_stacking(geometry, plane)`.

        By default that is the slice with the most classes or, if `worst`, the most wrong voxels.
        """
        geometry = predicted.geometry
        stacking = stacking or viewed_stacking(geometry, plane)
        stacks = [stacking.to_stack(mask.array) for mask in (predicted, truth) if mask]
        if index is None and worst:
            errors = [np.count_nonzero(a != b) for a, b in zip(stacks[0], stacks[-1], strict=True)]
            index = int(np.argmax(errors)) if any(errors) else None
        if index is None:
            index = richest_slice(stacks[-1])

        extent = np.multiply(stacks[0].shape, stacking.spacing_mm or 1)[1:]
        rows, columns = np.maximum(1, np.rint(extent * longest_side / extent.max())).astype(int)
        size = (int(rows), int(columns))
        picture = np.zeros((*size, 3), np.uint8)
        if image:
            picture[:] = display_slice(image, stacking, index, display_window(image), size)
        labels = [resize_labels(stack[index], size) for stack in stacks]
        sides = patient_sides(geometry, stacking)
        return cls(title, picture, labels[0], labels[1] if truth else None, sides)

    def outlined(self) -> np.ndarray:
        """Truth in green under the prediction in blue; the green is wider, so both always show.

        Both outlines agree where one class was taken for another, so that is filled in red.
        """
        if self.truth is None:
            return outline(self.picture, self.predicted, PREDICTION_COLOUR)
        picture = outline(self.picture, self.truth, TRUTH_COLOUR, 3)
        picture = outline(picture, self.predicted, PREDICTION_COLOUR)
        is_wrong = (self.predicted != self.truth) & (self.predicted > 0) & (self.truth > 0)
        return fill(picture, is_wrong.view(np.uint8), {1: WRONG_CLASS_COLOUR})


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
