"""PNG, JPEG, BMP, GIF and WebP, as a viewer shows them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import PIL.Image
from PIL import PngImagePlugin

from lapformer.errors import LapformerError
from lapformer.io.formats.pixels import (
    ORIENTATION_TAG,
    colour_mask,
    palette_mask,
    palette_of,
    upright,
)
from lapformer.io.guards import MAX_PICTURE_PIXELS, check_size
from lapformer.io.image import Geometry, Image, Mask
from lapformer.io.source import ReadOptions, Source
from lapformer.io.stored import NAMES_KEY, StoredMask, compact, encode_legend, with_legend

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF")
_DEEP_COLOURS = ("RGB;16B", "RGBA;16B", "LA;16B")
_DEEP_GREY_MODES = ("I", "F")  # with I;16 and its relatives


def read_image(source: Source, options: ReadOptions) -> Image:
    with _open(source) as picture:
        channels = _channels(picture)
    has_alpha = len(channels) in (2, 4)
    return Image(channels[:-1] if has_alpha else channels, Geometry(channels.shape[1:]))


def read_mask(source: Source, options: ReadOptions) -> StoredMask:
    with _open(source) as picture:
        if picture.mode == "1":
            ids = _upright((np.array(picture) != 0).astype(np.uint8), picture)
            stored = StoredMask(ids, Geometry(ids.shape))
        elif picture.mode in ("P", "PA"):
            palette = np.array(picture.getpalette() or [], np.uint8).reshape(-1, 3)
            stored = palette_mask(_upright(np.array(picture.getchannel(0)), picture), palette)
        else:
            lossy = _is_lossy(picture, source)
            stored = colour_mask(_channels(picture), lossy, source)
        return with_legend(stored, picture.info.get(NAMES_KEY))


def write_mask(mask: Mask, path: Path) -> None:
    picture = PIL.Image.fromarray(np.ascontiguousarray(mask.array))
    if (palette := palette_of(mask)) is not None:
        picture.putpalette(palette.tobytes())
    text = PngImagePlugin.PngInfo()
    text.add_text(NAMES_KEY, encode_legend(mask))
    picture.save(path, "PNG", pnginfo=text, compress_level=1)


@contextmanager
def _open(source: Source) -> Iterator[PIL.Image.Image]:
    if isinstance(source.content, PIL.Image.Image):
        yield source.content
        return
    try:
        picture = PIL.Image.open(source.paths[0], formats=_FORMATS)
    except PIL.UnidentifiedImageError:
        raise ValueError("it is not a PNG, JPEG, TIFF, BMP, GIF or WebP picture") from None
    except PIL.Image.DecompressionBombError:
        raise LapformerError(
            f"{source} claims a size over the limit of {MAX_PICTURE_PIXELS:,} pixels. Tile it."
        ) from None
    with picture:
        check_size(picture.size, source, MAX_PICTURE_PIXELS)
        yield picture


def _channels(picture: PIL.Image.Image) -> np.ndarray:
    """(channels, rows, columns): grey or RGB, and perhaps alpha."""
    if isinstance(picture, PngImagePlugin.PngImageFile) and _is_deep_colour(picture):
        from imagecodecs import png_decode

        pixels = png_decode(Path(os.fsdecode(picture.filename)).read_bytes())
    elif picture.mode in ("L", "LA", "RGB", "RGBA") or picture.mode.startswith(_DEEP_GREY_MODES):
        pixels = compact(np.array(picture))
    else:
        pixels = np.array(picture.convert("L" if picture.mode == "1" else "RGBA"))
    return _upright(np.atleast_3d(pixels).transpose(2, 0, 1), picture)


def _is_deep_colour(picture: PngImagePlugin.PngImageFile) -> bool:
    """Pillow would keep only the upper 8 of the file's 16 bits."""
    return bool(picture.filename) and any(tile.args in _DEEP_COLOURS for tile in picture.tile)


def _is_lossy(picture: PIL.Image.Image, source: Source) -> bool:
    if picture.format == "WEBP" and source.content is None:
        return b"VP8L" not in source.paths[0].read_bytes()  # the chunk of lossless pixels
    return picture.format in ("JPEG", "MPO") or picture.info.get("compression") == "jpeg"


def _upright(array: np.ndarray, picture: PIL.Image.Image) -> np.ndarray:
    """Call it once the pixels are loaded: Pillow turns a TIFF itself, and drops the tag."""
    return upright(array, picture.getexif().get(ORIENTATION_TAG, 1))
