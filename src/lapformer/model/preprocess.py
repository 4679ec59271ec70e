"""The one preprocessing path: an image as the stack of working slices that the network sees."""

import math

import cv2
import numpy as np

from lapformer.errors import LapformerError
from lapformer.io.image import Image
from lapformer.io.orientation import Stacking
from lapformer.model.body import body_box
from lapformer.model.spec import Preprocessing, Window

MAX_WORKING_SIDE = 4096
STRIDE = 32  # of the network's deepest stage
BYTE_WINDOW = (0.0, 255.0)


class Slices:
    """Working slices, made on demand: oriented, windowed to 0..1, cropped and resampled.

    Attributes:
        stack: The image as (channels, slices, rows, columns), at its own resolution.
        box: The rows and columns of `stack` that are used.
        size: The rows and columns that `box` is resampled to.
        group: How many of the image's slices are averaged into one working slice.
        step: The model's step between neighbours, in working slices.
    """

    def __init__(self, image: Image, preprocessing: Preprocessing) -> None:
        self.preprocessing = preprocessing
        self.stacking = Stacking.of(image.geometry, preprocessing.axes)
        self.stack = _with_channels(self.stacking.to_stack(image.array), preprocessing)
        self.windows = [
            _window(channel, window, image)
            for channel, window in zip(self.stack, preprocessing.windows, strict=True)
        ]
        _, depth, rows, columns = self.stack.shape
        spacing = self.stacking.spacing_mm

        self.group, self.step = 1, 1.0
        if spacing and preprocessing.slice_mm:
            self.group = min(depth, max(1, int(preprocessing.slice_mm / spacing[0] + 0.25)))
            self.step = preprocessing.slice_mm / (spacing[0] * self.group)
        self.count = math.ceil(depth / self.group)

        self.box = (slice(0, rows), slice(0, columns))
        if spacing and preprocessing.crop_to_body:
            sampled = np.unique(np.linspace(0, depth - 1, 24).round().astype(int))
            self.box = body_box((self._windowed(0, index) for index in sampled), spacing[1:])
        self.size = _working_size(self.box, spacing, preprocessing)

    def plane(self, index: int) -> np.ndarray:
        """One working slice: (channels, *size) float32 in 0..1."""
        members = range(self.stack.shape[1])[index * self.group : (index + 1) * self.group]
        planes = np.empty((len(self.stack), *self.size), np.float32)
        for channel, plane in enumerate(planes):
            total = self._windowed(channel, members[0])
            for member in members[1:]:
                total += self._windowed(channel, member)
            shrinks = total.size > plane.size
            method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
            method = cv2.INTER_CUBIC if self.preprocessing.stretch else method
            plane[:] = cv2.resize(total, self.size[::-1], interpolation=method) / len(members)
        return planes.clip(0, 1, out=planes)

    def central_slice(self, index: int) -> int:
        """The image's slice at the middle of a working slice."""
        return min(index * self.group + self.group // 2, self.stack.shape[1] - 1)

    def appearance(self) -> list[float]:
        """Mean and spread of each channel's windowed values, to tell unfamiliar images by."""
        sampled = np.unique(np.linspace(0, self.count - 1, 7)[1:-1].round().astype(int))
        values = np.stack([self.plane(index)[:, ::2, ::2] for index in sampled], axis=1)
        return [float(number) for channel in values for number in (channel.mean(), channel.std())]

    def _windowed(self, channel: int, index: int) -> np.ndarray:
        low, high = self.windows[channel]
        values = np.subtract(self.stack[channel, index][self.box], low, dtype=np.float32, order="C")
        values *= 1 / (high - low)
        np.fmax(values, 0, out=values)  # unlike clip, this also turns NaN into 0
        return np.minimum(values, 1, out=values)


def padded_size(size: tuple[int, int]) -> list[int]:
    """The next size that the network's stride divides."""
    return [side + -side % STRIDE for side in size]


def neighbours_of(index: int, offsets: tuple[int, ...], step: float, count: int) -> np.ndarray:
    """The working slices that make up one input. Past the scan's ends, the last one repeats."""
    distances = np.sign(offsets) * np.floor(np.abs(offsets) * step + 0.5)
    return np.clip(index + distances.astype(int), 0, count - 1)


def _with_channels(stack: np.ndarray, preprocessing: Preprocessing) -> np.ndarray:
    wanted = len(preprocessing.windows)
    if len(stack) == wanted:
        return stack
    if preprocessing.windows == (BYTE_WINDOW,) * 3 and len(stack) == 1:
        return np.broadcast_to(stack, (3, *stack.shape[1:]))
    if wanted == 1 and len(stack) == 3 and stack.dtype == np.uint8:
        return np.tensordot(np.array([0.299, 0.587, 0.114], np.float32), stack, axes=1)[None]
    raise LapformerError(f"the image has {len(stack)} channel(s), but the model takes {wanted}")


def _window(values: np.ndarray, stored: Window | None, image: Image) -> Window:
    if stored == BYTE_WINDOW and image.array.dtype == np.uint16 and not image.geometry.is_volume:
        return (0.0, 65535.0) if image.array.max() > 255 else BYTE_WINDOW
    may_be_windowed = image.geometry.affine is None and image.array.dtype.kind == "f"
    if stored and not may_be_windowed:
        return stored
    stride = max(1, round((values.size / 200_000) ** (1 / (3 if len(values) > 8 else 2))))
    sample = values[:: stride if len(values) > 8 else 1, ::stride, ::stride]
    sample = sample[np.isfinite(sample)]
    if not sample.size:
        return 0.0, 1.0
    if stored:  # TransUNet's files, and floating-point photos, come scaled to 0..1
        return (0.0, 1.0) if sample.min() >= 0 and sample.max() <= 1 else stored
    # Padding and air sit at the minimum; leaving them out makes the scale independent of them.
    tissue = sample[sample > sample.min()]
    if not tissue.size:
        return float(sample.min()), float(sample.min()) + 1
    low, high = float(np.percentile(sample, 0.5)), float(np.percentile(tissue, 99.5))
    return (low, high) if high > low else (float(sample.min()), high)


def _working_size(
    box: tuple[slice, slice], spacing: tuple[float, ...] | None, preprocessing: Preprocessing
) -> tuple[int, int]:
    if preprocessing.stretch:
        return preprocessing.size
    extent = np.array([side.stop - side.start for side in box]) * (spacing[1:] if spacing else 1)
    if spacing and preprocessing.spacing_mm:
        size = np.maximum(1, np.round(extent / preprocessing.spacing_mm))
    else:
        scaled = extent * math.sqrt(math.prod(preprocessing.size) / extent.prod())
        size = np.maximum(1, np.round(scaled / STRIDE)) * STRIDE
    if size.max() > MAX_WORKING_SIDE:
        raise LapformerError(
            f"a slice would be {size[0]:.0f}×{size[1]:.0f} pixels at the model's resolution, past "
            f"the limit of {MAX_WORKING_SIDE} a side; check the spacing in its header"
        )
    return int(size[0]), int(size[1])
