"""Sheets of slices with masks drawn on them, as in the paper's figures."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.patches import Patch

from lapformer.files import atomic
from lapformer.io.image import Image, Mask
from lapformer.report.rendering import (
    PREDICTION_COLOUR,
    TRUTH_COLOUR,
    SliceView,
    class_colours,
    fill,
)
from lapformer.report.tables import printable

Tile = tuple[str, np.ndarray, str]  # title, RGB picture, the patient's sides
_TILE_INCHES = 3.0


def contact_sheet(items: Iterable[tuple[str, Image, Mask]], path: Path) -> None:
    """Draw one slice of each (name, image, mask). Items are consumed one at a time."""
    views = []
    classes: dict[int, str] = {}
    for name, image, mask in items:
        views.append(SliceView.of(name, image, mask))
        classes |= mask.names
    shown = {int(i) for view in views for i in np.unique(view.predicted) if i}
    classes = {i: f"class {i}" for i in shown} | classes
    colours = class_colours(classes)
    tiles = [(v.title, fill(v.picture, v.predicted, colours), v.sides) for v in views]
    _draw(tiles, [(classes[i], colour) for i, colour in colours.items()], path, columns=4)


def class_sheet(views: Sequence[SliceView], classes: Mapping[int, str], path: Path) -> None:
    """Coloured classes, with each truth beside its prediction: the paper's figure 3."""
    colours = class_colours(classes)
    tiles = [
        (f"{view.title}\n{side}", fill(view.picture, labels, colours), view.sides)
        for view in views
        for side, labels in (("truth", view.truth), ("prediction", view.predicted))
        if labels is not None
    ]
    _draw(tiles, [(classes[i], colour) for i, colour in colours.items()], path, columns=4)


def outline_sheet(views: Sequence[SliceView], path: Path) -> None:
    """Truth outlined in green and prediction in blue: the paper's figures 5 and 6."""
    tiles = [(view.title, view.outlined(), view.sides) for view in views]
    _draw(tiles, [("truth", TRUTH_COLOUR), ("prediction", PREDICTION_COLOUR)], path, columns=3)


def save_figure(figure: Figure, path: Path) -> None:
    with atomic(Path(path)) as scratch, warnings.catch_warnings():
        # A name in a script that the font lacks is drawn as boxes, which is warning enough.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(scratch, dpi=150)


def _draw(tiles: Sequence[Tile], key: Sequence[tuple[str, str]], path: Path, columns: int) -> None:
    if not tiles:
        return
    columns = min(columns, len(tiles))
    rows, key_columns = -(-len(tiles) // columns), max(1, min(len(key), 3 * columns // 2))
    key_rows = -(-len(key) // key_columns)
    tallest = max(picture.shape[0] / picture.shape[1] for _, picture, _ in tiles)
    row_inches = _TILE_INCHES * min(tallest, 1.4) + 0.2 * (1 + tiles[0][0].count("\n"))
    height = rows * row_inches + 0.25 * key_rows + 0.2
    figure = Figure((columns * _TILE_INCHES, height), layout=ConstrainedLayoutEngine(h_pad=0.08))
    for position, (title, picture, sides) in enumerate(tiles, start=1):
        axes = figure.add_subplot(rows, columns, position)
        axes.imshow(picture)
        axes.set_axis_off()
        axes.set_title("\n".join(map(_fitted, title.split("\n"))), fontsize=9, parse_math=False)
        for side, x in zip(sides, (0.03, 0.97), strict=False):
            axes.text(x, 0.5, side, color="white", ha="center", transform=axes.transAxes)
    if key:
        handles = [Patch(color=colour) for _, colour in key]
        key_columns = -(-len(key) // key_rows)  # the fewest that keep to those rows
        legend = figure.legend(
            handles, ["."] * len(key), loc="outside lower center", ncols=key_columns, frameon=False
        )
        # Set afterwards: a legend would drop "_name" and typeset "$name$".
        for text, (name, _) in zip(legend.get_texts(), key, strict=True):
            text.set(text=_fitted(name, 26), parse_math=False, fontsize=9)
    save_figure(figure, path)


def _fitted(text: str, limit: int = 42) -> str:
    text = printable(text)
    return text if len(text) <= limit else f"{text[: limit // 3]}…{text[-(2 * limit // 3) :]}"
