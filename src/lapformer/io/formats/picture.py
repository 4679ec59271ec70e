"""PNG, JPEG, TIFF and BMP, as a viewer shows them. A TIFF of several pages is a bare volume."""

import colorsys
from pathlib import Path

import numpy as np
import PIL.Image
from PIL import ImageOps, ImageSequence, PngImagePlugin

from lapformer.errors import LapformerError
from lapformer.io.guards import MAX_PICTURE_PIXELS, check_size
from lapformer.io.image import Geometry, Image, Mask
from lapformer.io.source import ReadOptions, Source
from lapformer.io.stored import NAMES_KEY, StoredMask, compact, decode_names, encode_names

_TIFF_DESCRIPTION = 270
_DEEP_GREY_MODES = ("I", "F")  # with I;16 and its relatives


def read_image(source: Source, options: ReadOptions) -> Image:
    with _open(source.paths[0]) as picture:
        pages = [_intensities(page) for page in _pages(picture, source)]
    array = pages[0] if len(pages) == 1 else np.stack(pages, axis=1)
    return Image(array, Geometry(array.shape[1:]))


def read_mask(source: Source, options: ReadOptions) -> StoredMask:
    with _open(source.paths[0]) as picture:
        text = picture.info.get(NAMES_KEY)
        if picture.format == "TIFF":
            description = str(picture.getexif().get(_TIFF_DESCRIPTION, ""))
            text = description.partition(f"{NAMES_KEY}=")[2]
        lossy = picture.format in ("JPEG", "MPO") or picture.info.get("compression") == "jpeg"
        exact = picture.mode in ("P", "PA") and not _has_grey_ramp(picture)
        pages, colours = zip(*(_labels(p, source) for p in _pages(picture, source)), strict=True)
    array = pages[0] if len(pages) == 1 else np.stack(pages)
    return StoredMask(array, Geometry(array.shape), decode_names(text), exact, lossy, colours[0])


def write_mask(mask: Mask, path: Path) -> None:
    ids = np.ascontiguousarray(mask.array)
    pages = [PIL.Image.fromarray(page) for page in ids.reshape(-1, *ids.shape[-2:])]
    black_and_white = set(mask.names) <= {0, 255} and not ((ids > 0) & (ids < 255)).any()
    if ids.dtype == np.uint8 and not black_and_white:
        for page in pages:
            page.putpalette(_palette())
    names = encode_names(mask.names)
    if path.suffix.lower() == ".png":
        text = PngImagePlugin.PngInfo()
        text.add_text(NAMES_KEY, names)
        pages[0].save(path, pnginfo=text, compress_level=1)
    else:
        pages[0].save(
            path,
            save_all=True,
            append_images=pages[1:],
            compression="tiff_adobe_deflate",
            description=f"{NAMES_KEY}={names}",
        )


def is_stack(path: Path) -> bool:
    with _open(path) as picture:
        return _page_count(picture) > 1


def _open(path: Path) -> PIL.Image.Image:
    try:
        return PIL.Image.open(path, formats=("JPEG", "PNG", "BMP", "TIFF"))
    except PIL.UnidentifiedImageError:
        raise ValueError("it is not a PNG, JPEG, TIFF or BMP picture") from None
    except PIL.Image.DecompressionBombError:
        raise LapformerError(
            f"{path} claims a size over the limit of {MAX_PICTURE_PIXELS:,} pixels. Tile it."
        ) from None


def _page_count(picture: PIL.Image.Image) -> int:
    """Further pages of another size are previews, and those of a JPEG or PNG are no slices."""
    if picture.format != "TIFF":
        return 1
    sizes = [page.size for page in ImageSequence.Iterator(picture)]
    picture.seek(0)
    return len(sizes) if len(set(sizes)) == 1 else 1


def _pages(picture: PIL.Image.Image, source: Source) -> list[PIL.Image.Image]:
    check_size(picture.size, source, MAX_PICTURE_PIXELS)
    count = _page_count(picture)
    if count == 1:
        ImageOps.exif_transpose(picture, in_place=True)
        return [picture]
    check_size((count, *picture.size), source)
    return [ImageOps.exif_transpose(page) for page in ImageSequence.Iterator(picture)]


def _intensities(picture: PIL.Image.Image) -> np.ndarray:
    """(1 or 3, rows, columns)."""
    if picture.mode.startswith(_DEEP_GREY_MODES):
        return compact(np.array(picture))[None]
    if picture.mode in ("1", "L", "LA"):
        return np.array(picture.convert("L"))[None]
    if picture.mode != "RGB":
        picture = picture.convert("RGBA").convert("RGB")  # palettes may have transparency
    return np.array(picture).transpose(2, 0, 1)


def _labels(picture: PIL.Image.Image, source: Source) -> tuple[np.ndarray, tuple[int, ...] | None]:
    """The stored values as (rows, columns), and the colour they were drawn in, if any."""
    if picture.mode == "1":
        return (np.array(picture) != 0).astype(np.uint8), None
    if picture.mode in ("L", "P") or picture.mode.startswith(_DEEP_GREY_MODES):
        return compact(np.array(picture)), None
    if picture.mode == "PA":
        return np.array(picture)[..., 0], None
    red, green, blue, alpha = map(np.array, picture.convert("RGBA").split())
    values = np.maximum(np.maximum(red, green), blue)
    if alpha.min() < alpha.max():
        if values.min() == values.max():
            return alpha, None
        values *= alpha > 0
    saturation = values - np.minimum(values, np.minimum(np.minimum(red, green), blue))
    if saturation.max() <= (32 if picture.format == "JPEG" else 0):
        return values, None
    drawn = values > (values.max() // 2 if picture.format == "JPEG" else 0)
    hues = np.stack([red[drawn], green[drawn], blue[drawn]], axis=1) / values[drawn][:, None]
    clear = hues[values[drawn] > 32] if values.max() > 32 else hues
    if np.ptp(clear, axis=0).max() > 0.25:
        raise LapformerError(
            f"{source} is drawn in several colours, which name no class ids. "
            "Save it as a palette or grey PNG, one value per class."
        )
    return values, tuple(np.rint(2 * np.median(clear, axis=0)).astype(int).tolist())


def _has_grey_ramp(picture: PIL.Image.Image) -> bool:
    """Such a palette is how some programs store a plain grey picture."""
    return picture.getpalette() == np.repeat(np.arange(256), 3).tolist()


def _palette() -> bytes:
    """Black, then hues a golden angle apart, so that neighbouring ids differ clearly."""
    hues = (colorsys.hsv_to_rgb(index * 0.618 % 1, 0.75, 255) for index in range(255))
    return bytes(3) + bytes(round(part) for colour in hues for part in colour)
