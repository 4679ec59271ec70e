"""From the values that mask files store to class ids."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from lapformer.errors import LapformerError
from lapformer.io.image import Mask
from lapformer.io.stored import StoredMask, count_ids, slabs
from lapformer.io.structures import swap_background
from lapformer.labels import MAX_ID, Labels

_ROUNDING_SLACK = 0.1
_GREY_LEVELS_FROM = 100  # an integer mask whose values stay below this was never drawn in greys
_SAVE_AS_IDS = "Save masks without loss, one id per class, and resize them by nearest neighbour."


@dataclass(frozen=True)
class MaskCoding:
    """How stored values become class ids: rounded, or cut at half into 0 and `binary_id`.

    Attributes:
        binary_id: The id of the foreground, if the masks are binary.
        full_value: What stands for the foreground in such masks, besides 1.
    """

    binary_id: int | None = None
    full_value: int = 255

    def decode(self, stored: StoredMask, file: object) -> Mask:
        array = stored.array
        low, high = _range(array, file)
        if self.binary_id is not None:
            full = 1 if high < 1.5 and not stored.lossy else self.full_value
            array = (array >= full / 2).astype(np.min_scalar_type(self.binary_id))
            array *= self.binary_id
            return Mask(array, stored.geometry, self.names(stored.names))
        if low < -0.5:
            raise LapformerError(f"{file} holds {low:g}, and class ids cannot be negative.")
        if array.dtype.kind == "f":
            array = np.rint(array)
        ids = array.astype(np.min_scalar_type(round(high)), copy=False)
        return Mask(ids, stored.geometry, stored.names, structures=stored.structures)

    def names(self, stored: dict[int, str]) -> dict[int, str]:
        """A file's names, under the ids that `decode` gives."""
        if self.binary_id is None:
            return stored
        names = [name for value, name in stored.items() if value in (1, self.full_value)]
        return {self.binary_id: names[0]} if names else {}


@dataclass(frozen=True)
class Evidence:
    """What one mask's values say about the coding of its data set.

    Attributes:
        values: The non-zero values, if they could be ids; else None.
        top: The value of the foreground, if the mask is binary.
        on_edges: All values between 0 and `top` lie along edges.
        soft: On its own the mask would be called a smoothed binary one.
        solid_top: `top` fills an area, and is not just the peak of a blurred speck.
        labels, colours, by_colour, by_name: What the file says of its values, as in `StoredMask`.
    """

    file: str
    values: frozenset[int] | None
    top: int
    on_edges: bool
    soft: bool = False
    solid_top: bool = True
    labels: Labels = field(default_factory=lambda: Labels({}))
    colours: Mapping[int, tuple[int, int, int]] = field(default_factory=dict)
    by_colour: bool = False
    by_name: bool = False
    has_zero: bool = True


def examine(stored: StoredMask, file: object) -> Evidence:
    """Gather the evidence, and refuse a mask that no coding would make right."""
    low, high = _range(stored.array, file)
    return replace(
        _weigh(stored, file, low, high),
        labels=Labels(stored.names, stored.structures, stored.background or 0),
        colours=stored.colours,
        by_colour=stored.by_colour,
        by_name=stored.by_name,
        has_zero=low < max(0.5, high / 2 if stored.lossy else 0),
    )


def _weigh(stored: StoredMask, file: object, low: float, high: float) -> Evidence:
    array = stored.array
    if stored.lossy:
        if 0 < high < _GREY_LEVELS_FROM or not _between_only_on_edges(array, 255, lossy=True):
            raise LapformerError(
                f"{file} is a JPEG that is not black and white, so its classes are blurred "
                f"together. {_SAVE_AS_IDS}"
            )
        return Evidence(str(file), None, 255, on_edges=True, soft=True)
    if array.dtype.kind == "f" and not _nearly_whole(array):
        top = 255 if high >= 240 else max(round(high), 1)
        if high < top / 2 or not _between_only_on_edges(array, top):
            raise LapformerError(
                f"{file} holds fractions away from its edges: a probability map or a blurred "
                "mask of several classes. Save whole class ids (threshold it, or take the argmax)."
            )
        return Evidence(str(file), None, top, on_edges=True, soft=True)

    ids = MaskCoding().decode(stored, file).array
    values = frozenset(count_ids(ids)) - {0}
    top = round(high)
    # A picture in one hue is stored by its brightness; one in several has its colours numbered.
    has_hues = stored.by_colour and any(max(rgb) != value for value, rgb in stored.colours.items())
    is_plain = stored.exact or stored.names or top < _GREY_LEVELS_FROM
    if len(values) < 2 or (is_plain and not has_hues):
        return Evidence(str(file), values, top, len(values) < 2)
    may_be_greys = (ids.ndim == 2 or top == 255) and sorted(values)[-2] > top / 8 and low < top / 8
    on_edges = may_be_greys and not has_hues and _between_only_on_edges(ids, top)
    if not on_edges and _mostly_without_area(ids, values):
        raise LapformerError(
            f"{file} has {len(values)} values, most of them in no solid area: a blurred mask of "
            f"several classes, or not a mask. {_SAVE_AS_IDS}"
        )
    soft = on_edges and len(values) > 3
    solid_top = not on_edges or np.count_nonzero(ids == top) >= 25
    return Evidence(str(file), values, top, on_edges, soft, bool(solid_top))


def decode_alone(stored: StoredMask, file: object) -> Mask:
    """Without a data set, one file says itself what its values mean."""
    mask = decide_coding([examine(stored, file)]).decode(stored, file)
    return swap_background(replace(mask, background=stored.background or 0))


def decide_coding(masks: Sequence[Evidence]) -> MaskCoding:
    """The one coding that fits all these masks."""
    filled = [mask for mask in masks if mask.top and mask.values != {MAX_ID}]  # 16-bit white
    soft = [mask for mask in filled if mask.soft]
    if not soft:
        return MaskCoding()

    hues = {_hue(mask.colours[max(mask.colours)]): mask.file for mask in soft if mask.colours}
    if len(hues) > 1:
        first, second, *_ = hues.values()
        raise LapformerError(
            f"{first} and {second} have blurred edges, and are drawn in different colours. "
            f"{_SAVE_AS_IDS}"
        )
    full = max(mask.top for mask in filled)
    for mask in filled:
        is_other_class = mask.solid_top and 1 < mask.top < 0.9 * full
        if is_other_class or not mask.on_edges:
            ids = set().union(*(each.values or () for each in filled if not each.soft))
            blurred = [each for each in soft if each.values is None or not each.values <= ids]
            if not blurred:  # thin structures, of classes that the other masks have too
                return MaskCoding()
            raise LapformerError(
                f"{blurred[0].file} has blurred edges, and {mask.file} shows that there are "
                f"several classes. {_SAVE_AS_IDS}"
            )
    return MaskCoding(full, full)


def _hue(colour: tuple[int, int, int]) -> tuple[int, ...]:
    """Coarse enough to survive a JPEG."""
    return tuple(round(2 * part / max(*colour, 1)) for part in colour)


def _range(array: np.ndarray, file: object) -> tuple[float, float]:
    low, high = float(array.min()), float(array.max())
    if not high <= MAX_ID or not np.isfinite(low):
        raise LapformerError(
            f"{file} holds {high if np.isfinite(low) else low:g}, and class ids run from 0 to "
            f"{MAX_ID}. Is it a mask?"
        )
    return low, high


def _nearly_whole(array: np.ndarray) -> bool:
    return all(np.abs(slab - np.rint(slab)).max() <= _ROUNDING_SLACK for slab in slabs(array))


def _between_only_on_edges(array: np.ndarray, top: int, lossy: bool = False) -> bool:
    """Clear greys must lie within 3 pixels of a steep change; faint ones within a JPEG block."""
    for margin, radius in [(0.2, 3)] if lossy else [(0.2, 3), (0.001, 8)]:
        between = (array > margin * top) & (array < (1 - margin) * top)
        count = np.count_nonzero(between)
        if radius == 3 and count > array.size / 3:  # noise is steep everywhere, and is no edge
            return False
        if count and np.mean(_local_range(array, radius)[between] < 0.35 * top) > 0.02:
            return False
    return True


def _local_range(array: np.ndarray, radius: int) -> np.ndarray:
    width = 2 * radius + 1
    if array.ndim == 3:
        from scipy.ndimage import morphological_gradient

        return morphological_gradient(array, size=width)
    import cv2

    # Beyond the border is background: an object that ends just short of it leaves a grey line.
    window = np.ones((width, width), np.uint8)
    return cv2.dilate(array, window) - cv2.erode(array, window, borderValue=(0,))


def _mostly_without_area(ids: np.ndarray, values: frozenset[int]) -> bool:
    """Real classes fill at least a 2×2 block somewhere; the greys of a blur seldom do."""
    thin = set(values)
    for slab in slabs(ids) if ids.ndim == 3 else [ids]:
        if len(thin) < max(6, len(values) / 2):
            break
        corner = slab[..., 1:, 1:]
        solid = (corner == slab[..., :-1, 1:]) & (corner == slab[..., 1:, :-1]) & (corner != 0)
        solid &= corner == slab[..., :-1, :-1]
        thin -= set(np.unique(corner[solid]).tolist())
    return len(thin) >= max(6, len(values) / 2)
