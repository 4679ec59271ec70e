"""Sheets of slices with masks drawn on them, as in the paper's figures.

They are pasted together with Pillow, in less time than matplotlib takes to import.
"""

import math
import textwrap
import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image as Picture
from PIL import ImageDraw, ImageFont, ImageOps

from lapformer.files import Location, atomic
from lapformer.io.image import Image, Mask
from lapformer.labels import Labels
from lapformer.report.rendering import (
    PREDICTION_COLOUR,
    TRUTH_COLOUR,
    WRONG_CLASS_COLOUR,
    SliceView,
    class_colours,
    fill,
    only_classes,
)
from lapformer.report.tables import printable
from lapformer.scoring.classes import numbered

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# In pixels.
_TILE, _GAP, _LINE, _LETTER_WIDTH = 440, 10, 24, 9.5

Key = Sequence[tuple[str, str]]  # a name and its colour


class Tile(NamedTuple):
    title: str
    picture: np.ndarray  # uint8 (rows, columns, 3)
    sides: str


def contact_sheet(items: Iterable[tuple[str, Image, Mask]], path: Path) -> None:
    """Draw one slice of each (name, image, mask). Items are consumed one at a time."""
    views = []
    classes: dict[int, str] = {}
    for name, image, mask in items:
        named = numbered(Labels(mask.names, mask.structures))
        drawn = only_classes(mask, named) if mask.structures else mask
        views.append(SliceView.of(name, image, drawn))
        classes |= named
    if views:
        save_picture(mask_sheet(views, classes, columns=4), path)


def mask_sheet(views: Sequence[SliceView], names: Mapping[int, str], columns: int) -> Picture.Image:
    """Each view's prediction in its classes' colours."""
    shown = {int(i) for view in views for i in np.unique(view.predicted) if i}
    classes = Labels.of_ids({*shown, *names}, names).names
    colours = class_colours(classes)
    tiles = [Tile(v.title, fill(v.picture, v.predicted, colours), v.sides) for v in views]
    return _sheet(tiles, [(classes[i], colours[i]) for i in classes], columns)


def class_sheet(
    views: Sequence[SliceView], classes: Mapping[int, str], path: Path, notes: Sequence[str] = ()
) -> None:
    """Coloured classes, with each truth beside its prediction: the paper's figure 3."""
    colours = class_colours(classes)
    tiles = [
        Tile(f"{view.title}\n{side}", fill(view.picture, labels, colours), view.sides)
        for view in views
        for side, labels in (("truth", view.truth), ("prediction", view.predicted))
        if labels is not None
    ]
    save_picture(_sheet(tiles, [(classes[i], colours[i]) for i in classes], 4, notes), path)


def outline_sheet(
    views: Sequence[SliceView], classes: Mapping[int, str], path: Path, notes: Sequence[str] = ()
) -> None:
    """Truth outlined in green and prediction in blue: the paper's figures 5 and 6."""
    tiles = [Tile(view.title, view.outlined(), view.sides) for view in views]
    key = [("truth", TRUTH_COLOUR), ("prediction", PREDICTION_COLOUR)]
    if len(classes) > 1:
        key.append(("wrong class", WRONG_CLASS_COLOUR))
    save_picture(_sheet(tiles, key, 3, notes), path)


def save_picture(picture: Picture.Image, path: Location) -> None:
    with atomic(Path(path)) as scratch:
        picture.save(scratch, compress_level=2)


def save_figure(figure: Figure, path: Location) -> None:
    with atomic(Path(path)) as scratch, warnings.catch_warnings():
        # A name in a script that the font lacks is drawn as boxes, which is warning enough.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(scratch, dpi=150)


def _sheet(
    tiles: Sequence[Tile], key: Key, columns: int, notes: Sequence[str] = ()
) -> Picture.Image:
    """The tiles in rows, with the key and the notes below them."""
    columns = min(columns, len(tiles))
    width = _GAP + columns * (_TILE + _GAP)
    tallest = max(tile.picture.shape[0] / tile.picture.shape[1] for tile in tiles)
    picture_height = math.ceil(_TILE * min(tallest, 1.4))
    title_height = _LINE * max(len(tile.title.splitlines()) for tile in tiles)
    row_height = title_height + picture_height + _GAP
    key_top = _GAP + math.ceil(len(tiles) / columns) * row_height
    key_columns = 2 * columns
    notes_top = key_top + _LINE * math.ceil(len(key) / key_columns)
    letters = int(width / _LETTER_WIDTH)
    lines = [line for note in notes for line in textwrap.wrap(printable(note), letters)]

    sheet = Picture.new("RGB", (width, notes_top + _LINE * len(lines) + _GAP), "white")
    pen = ImageDraw.Draw(sheet)
    for position, tile in enumerate(tiles):
        row, column = divmod(position, columns)
        middle, top = _GAP + column * (_TILE + _GAP) + _TILE // 2, _GAP + row * row_height
        for number, line in enumerate(tile.title.splitlines()):
            pen.text((middle, top + number * _LINE), _fitted(line, _TILE), "black", _font(), "ma")
        picture = _with_sides(tile, (_TILE, picture_height))
        sheet.paste(picture, (middle - picture.width // 2, top + title_height))
    for position, (name, colour) in enumerate(key):
        row, column = divmod(position, key_columns)
        left, top = _GAP + column * (_TILE + _GAP) // 2, key_top + row * _LINE
        pen.rectangle((left, top + 2, left + 15, top + 17), colour)
        pen.text((left + 21, top), _fitted(name, _TILE // 2 - 21), "black", _font())
    for number, line in enumerate(lines):
        pen.text((_GAP, notes_top + number * _LINE), line, "#444", _font())
    return sheet


def _with_sides(tile: Tile, room: tuple[int, int]) -> Picture.Image:
    picture = ImageOps.contain(Picture.fromarray(tile.picture), room, Picture.Resampling.BILINEAR)
    pen = ImageDraw.Draw(picture)
    for side, x in zip(tile.sides, (12, picture.width - 12), strict=False):
        pen.text(
            (x, picture.height / 2), side, "white", _font(), "mm", stroke_width=1, stroke_fill=0
        )
    return picture


@cache
def _font() -> ImageFont.FreeTypeFont:
    """matplotlib's copy of DejaVu Sans. Pillow's own font lacks most accents, and all of Greek."""
    package = find_spec("matplotlib")
    assert package and package.origin
    return ImageFont.truetype(Path(package.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", 16)


def _fitted(text: str, pixels: int) -> str:
    """Shortened in the middle, since names tend to differ at their ends."""
    text = shown = printable(text)
    kept = min(len(text), pixels // 4)
    while _font().getlength(shown) > pixels:
        kept -= 1
        shown = f"{text[: kept // 3]}…{text[kept // 3 - kept :]}"
    return shown
