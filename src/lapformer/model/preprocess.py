"""The one preprocessing path: an image as the stack of working slices that the network sees."""

import math
from functools import cached_property

import cv2
import numpy as np

from lapformer.errors import LapformerError
from lapformer.io.image import Image
from lapformer.model.body import TISSUE_LEVEL, body_box, sampled_slices, tissue_levels
from lapformer.model.spec import Preprocessing, Window

MAX_WORKING_SIDE = 4096
STRIDE = 32  # of the network's deepest stage
BYTE_WINDOW, UNIT_WINDOW = (0.0, 255.0), (0.0, 1.0)
OVERSHOOT = 0.5  # of a range: how far resampling or filtering may push values beyond it

Region = tuple[slice, ...]  # rows and columns
WHOLE = (slice(None), slice(None))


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
        self.stacking = preprocessing.stacking(image.geometry)
        self.stack = _with_channels(self.stacking.to_stack(image.array), preprocessing)
        self.windows = [
            _window(channel, window, image, preprocessing)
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
            planes = (self._windowed(self.stack[0, index], 0) for index in sampled_slices(depth))
            self.box = body_box(tissue_levels(planes, spacing[1:]) > TISSUE_LEVEL, (rows, columns))
        self.size = _working_size(self.box, spacing, preprocessing)

    @property
    def is_resampled(self) -> bool:
        return self.size != tuple(side.stop - side.start for side in self.box)

    def plane(self, index: int, region: Region = WHOLE) -> np.ndarray:
        """One working slice, or a region of it: (channels, rows, columns) float32 in 0..1."""
        if self.count == 1 and self.is_resampled:
            return self._only_plane[:, *region].copy()
        return self._made(index, region)

    @cached_property
    def _only_plane(self) -> np.ndarray:
        """Shrinking a camera's photo takes longer than segmenting it, so it is done once."""
        return self._made(0, WHOLE)

    def _made(self, index: int, region: Region) -> np.ndarray:
        members = self.stack[:, index * self.group : (index + 1) * self.group, *self.box]
        if not self.is_resampled:
            members = members[:, :, region[0], region[1]]
        planes = []
        for channel, sources in enumerate(members):
            total = self._windowed(sources[0], channel)
            for source in sources[1:]:
                total += self._windowed(source, channel)
            planes.append(self._resampled(total)[region] if self.is_resampled else total)
        result = np.stack(planes)
        result /= members.shape[1]
        return result.clip(0, 1, out=result)

    def central_slice(self, index: int) -> int:
        """The image's slice at the middle of a working slice."""
        return min(index * self.group + self.group // 2, self.stack.shape[1] - 1)

    def appearance(self) -> list[float]:
        """Mean and spread of each channel's windowed values, to tell unfamiliar images by."""
        sampled = np.unique(np.linspace(0, self.count - 1, 7)[1:-1].round().astype(int))
        middle = tuple(slice(max(0, side // 2 - 512), side // 2 + 512) for side in self.size)
        values = np.stack([self.plane(index, middle)[:, ::2, ::2] for index in sampled], axis=1)
        return [float(number) for channel in values for number in (channel.mean(), channel.std())]

    def _resampled(self, plane: np.ndarray) -> np.ndarray:
        method = cv2.INTER_AREA if plane.size > math.prod(self.size) else cv2.INTER_LINEAR
        if self.preprocessing.stretch:
            method = cv2.INTER_CUBIC
        return cv2.resize(plane, self.size[::-1], interpolation=method)

    def _windowed(self, plane: np.ndarray, channel: int) -> np.ndarray:
        low, high = self.windows[channel]
        values = np.subtract(plane, low, dtype=np.float32, order="C")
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
    if preprocessing.windows in ((BYTE_WINDOW,) * 3, (UNIT_WINDOW,) * 3) and len(stack) == 1:
        return np.broadcast_to(stack, (3, *stack.shape[1:]))
    if wanted == 1 and len(stack) == 3 and stack.dtype == np.uint8:
        return np.tensordot(np.array([0.299, 0.587, 0.114], np.float32), stack, axes=1)[None]
    raise LapformerError(f"the image has {len(stack)} channel(s), but the model takes {wanted}")


def lies_in(sample: np.ndarray, window: Window) -> bool:
    """Whether these values are on that scale. A few beyond it, or all a little, change nothing."""
    low, high = np.percentile(sample, [1, 99]) if sample.size else window
    slack = OVERSHOOT * (window[1] - window[0])
    return bool(window[0] - slack <= low and high <= window[1] + slack)


def own_window(values: np.ndarray) -> Window:
    """The 0.5th and 99.5th percentile of one channel, (slices, rows, columns)."""
    sample = _sample(values)
    if not sample.size:
        return UNIT_WINDOW
    # Padding and air sit at the minimum; leaving them out makes the scale independent of them.
    tissue = sample[sample > sample.min()]
    if not tissue.size:
        return float(sample.min()), float(sample.min()) + 1
    low, high = float(np.percentile(sample, 0.5)), float(np.percentile(tissue, 99.5))
    return (low, high) if high > low else (float(sample.min()), high)


def _window(
    values: np.ndarray, stored: Window | None, image: Image, trained: Preprocessing
) -> Window:
    if stored is None:
        return own_window(values)
    if not trained.converts_scale or image.geometry.affine is not None:
        return stored
    dtype = image.array.dtype
    if dtype.kind == "f":
        if stored == UNIT_WINDOW:
            return stored
        return UNIT_WINDOW if lies_in(_sample(values), UNIT_WINDOW) else stored
    if stored not in (BYTE_WINDOW, UNIT_WINDOW):
        return stored
    is_deep = dtype == np.uint16 and not image.geometry.is_volume and image.array.max() > 255
    return (0.0, 65535.0) if is_deep else BYTE_WINDOW


def _sample(values: np.ndarray) -> np.ndarray:
    """About 200,000 finite values of (slices, rows, columns)."""
    is_deep = len(values) > 8
    stride = max(1, round((values.size / 200_000) ** (1 / (3 if is_deep else 2))))
    sample = values[:: stride if is_deep else 1, ::stride, ::stride]
    return sample[np.isfinite(sample)]


def _working_size(
    box: tuple[slice, slice], spacing: tuple[float, ...] | None, preprocessing: Preprocessing
) -> tuple[int, int]:
    if preprocessing.stretch:
        return preprocessing.size
    extent = np.array([side.stop - side.start for side in box]) * (spacing[1:] if spacing else 1)
    if spacing and preprocessing.spacing_mm:
        size = np.round(extent / preprocessing.spacing_mm)
        if size.max() > MAX_WORKING_SIDE:
            raise LapformerError(
                f"a slice would be {size[0]:.0f}×{size[1]:.0f} pixels at the model's resolution, "
                f"past the limit of {MAX_WORKING_SIDE} a side; check the spacing in its header"
            )
    elif preprocessing.zoom and not spacing:
        size = np.round(extent * preprocessing.zoom)
    else:
        scaled = extent * math.sqrt(math.prod(preprocessing.size) / extent.prod())
        step = STRIDE if preprocessing.rounds_size else 1
        size = np.maximum(1, np.round(scaled / step)) * step
    return max(1, int(size[0])), max(1, int(size[1]))
