"""What the readers of pictures share: turning them upright, and taking colours for a mask."""

import numpy as np

from lapformer.errors import LapformerError
from lapformer.io.anatomy import Colour
from lapformer.io.colours import class_colours
from lapformer.io.image import Geometry, Mask
from lapformer.io.stored import StoredMask, count_ids

ORIENTATION_TAG = 274
_MAX_COLOURS = 256
_JPEG_NOISE = 32  # levels
_HUE_SLACK = 0.25  # of the brightest of red, green and blue


def upright(array: np.ndarray, orientation: int) -> np.ndarray:
    """(…, rows, columns) as a viewer shows it under this EXIF or TIFF orientation."""
    if orientation in (5, 6, 7, 8):
        array = array.swapaxes(-1, -2)
    flips = {2: (-1,), 3: (-1, -2), 4: (-2,), 6: (-1,), 7: (-1, -2), 8: (-2,)}
    return np.flip(array, flips.get(orientation, ()))


def palette_mask(indices: np.ndarray, palette: np.ndarray) -> StoredMask:
    """`palette` is (entries, 3) uint8."""
    geometry = Geometry(indices.shape)
    # A ramp is how some programs store a plain grey picture.
    if len(palette) == 256 and (palette == np.arange(256)[:, None]).all():
        return StoredMask(indices, geometry)
    present = [index for index in count_ids(indices) if index < len(palette)]
    colours = {index: _colour(palette[index]) for index in present}
    return StoredMask(indices, geometry, exact=True, colours=colours)


def colour_mask(channels: np.ndarray, lossy: bool, file: object) -> StoredMask:
    """A mask from (channels, …) of grey or RGB, each perhaps with alpha."""
    geometry = Geometry(channels.shape[1:])
    has_alpha = len(channels) in (2, 4)
    rgb = np.ascontiguousarray(channels[:-1] if has_alpha else channels)
    if has_alpha and (alpha := channels[-1]).min() < alpha.max():
        if all(part.min() == part.max() for part in rgb):
            return StoredMask(alpha, geometry)
        rgb = rgb * (alpha > 0)
    brightness = rgb.max(axis=0)
    if (brightness - rgb.min(axis=0)).max() <= (_JPEG_NOISE if lossy else 0):
        return StoredMask(brightness, geometry, lossy=lossy)

    if lossy:
        drawn = rgb[:, brightness > brightness.max() // 2].T
        if not _are_one_hue(drawn):
            raise LapformerError(
                f"{file} is a JPEG in several colours, so its classes are blurred together. "
                "Save masks as PNG, with one colour or palette entry per class."
            )
        colours = {255: _colour(np.median(drawn, axis=0))}
        return StoredMask(brightness, geometry, lossy=True, colours=colours, by_colour=True)

    numbers, table = _number_colours(rgb)
    levels = table.max(axis=1)
    shown = table >> 8 if levels.max() > 255 else table
    # The shades of one hue keep their brightness, by which a soft edge is known.
    is_shaded = len(set(levels)) == len(table) or len(table) > _MAX_COLOURS / 8
    if is_shaded and _are_one_hue(shown):
        colours = {int(level): _colour(each) for level, each in zip(levels, shown, strict=True)}
        return StoredMask(brightness, geometry, colours=colours, by_colour=True)
    if len(table) > _MAX_COLOURS:
        raise LapformerError(
            f"{file} has {len(table):,} colours: a photo, or a mask whose classes are blurred "
            "together. Save masks without loss, and resize them by nearest neighbour."
        )
    first = 0 if levels[0] == 0 else 1  # black alone is 0
    colours = {first + index: _colour(each) for index, each in enumerate(shown)}
    return StoredMask(numbers + first, geometry, colours=colours, by_colour=True)


def palette_of(mask: Mask) -> np.ndarray | None:
    """(256, 3) uint8 in which the classes are visible; None where grey shows them as well."""
    present = {*mask.names, *count_ids(mask.array)} - {mask.background}
    if mask.array.dtype != np.uint8 or mask.background or present <= {255}:
        return None
    names = {i: mask.names.get(i, f"class {i}") for i in present if i < 256}
    palette = np.zeros((256, 3), np.uint8)
    for class_id, colour in class_colours(names).items():
        palette[class_id] = colour
    return palette


def _number_colours(rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's row in the sorted (colours, 3) table. Masks are long runs, so count those."""
    flat = rgb.reshape(3, -1)
    starts = np.flatnonzero(np.r_[True, (flat[:, 1:] != flat[:, :-1]).any(axis=0)])
    red, green, blue = flat[:, starts].astype(np.int64)
    _, firsts, numbers = np.unique(
        red << 32 | green << 16 | blue, return_index=True, return_inverse=True
    )
    lengths = np.diff(starts, append=flat.shape[1])
    numbers = numbers.astype(np.min_scalar_type(len(firsts)))
    return np.repeat(numbers, lengths).reshape(rgb.shape[1:]), flat[:, starts[firsts]].T


def _are_one_hue(colours: np.ndarray) -> bool:
    """Of (n, 3) colours. Near black there is no telling, so those are left out."""
    levels = colours.max(axis=1)
    clear = levels > (_JPEG_NOISE if levels.max() > _JPEG_NOISE else 0)
    return bool(np.ptp(colours[clear] / levels[clear, None], axis=0).max() <= _HUE_SLACK)


def _colour(parts: np.ndarray) -> Colour:
    red, green, blue = map(int, parts)
    return red, green, blue
