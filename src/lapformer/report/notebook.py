"""Results shown where they were asked for: in a notebook, a window, or a file."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from html import escape
from io import BytesIO
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image as Picture

from lapformer.files import Location
from lapformer.io.image import Image, Mask
from lapformer.io.orientation import Stacking, acquisition_plane
from lapformer.labels import Labels
from lapformer.report.overlays import mask_sheet, save_figure, save_picture
from lapformer.report.rendering import SIDES, SliceView, class_colours, only_classes, patient_sides
from lapformer.report.score_tables import caveats
from lapformer.report.tables import Table, printable
from lapformer.scoring.classes import numbered
from lapformer.scoring.differences import Differences
from lapformer.scoring.results import Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def mask_picture(image: Image | None, mask: Mask, title: str = "") -> Picture.Image:
    """A picture with its mask; of a volume, the slice of each plane that has the most classes."""
    classes = numbered(Labels(mask.names, mask.structures))
    drawn = only_classes(mask, classes) if mask.structures else mask
    geometry = mask.geometry
    if not patient_sides(geometry, Stacking.of(geometry)) or min(geometry.shape) == 1:
        return mask_sheet([SliceView.of(title, image, drawn)], classes, columns=1)
    first = acquisition_plane(geometry)
    planes = sorted(SIDES, key=lambda plane: plane != first)
    views = [SliceView.of(f"{title} {plane}", image, drawn, plane=plane) for plane in planes]
    return mask_sheet(views, classes, columns=3)


def show_mask(
    image: Image | None, mask: Mask, title: str = "", path: Location | None = None
) -> None:
    picture = mask_picture(image, mask, title)
    if path is not None:
        save_picture(picture, path)
        return
    with _shown_axes((picture.width / 100, picture.height / 100), None) as axes:
        axes.imshow(picture)
        axes.set_axis_off()


def mask_html(
    image: Image | None, mask: Mask, tables: Sequence[Table] = (), warnings: Sequence[str] = ()
) -> str:
    """A fragment for `_repr_html_`."""
    jpeg = BytesIO()
    mask_picture(image, mask).save(jpeg, "JPEG", quality=90)
    source = f"data:image/jpeg;base64,{b64encode(jpeg.getvalue()).decode()}"
    parts = [f"<p><b>Warning:</b> {escape(warning)}</p>" for warning in warnings]
    parts.append(f'<img alt="The mask on its image" style="max-width: 100%" src="{source}">')
    return "".join(parts + [table.html() for table in tables])


def show_scores(results: Results, path: Location | None = None) -> None:
    """A row for each class, with a dot for each case and a bar at the mean."""
    dice, names = results.values("dice"), list(results.class_names.values())
    colours = class_colours(results.class_names).values()
    jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(dice))
    with _shown_axes((7, 1.8 + 0.35 * len(names)), path, caveats(results, False)) as axes:
        for row, (name, colour) in enumerate(zip(names, colours, strict=True)):
            axes.scatter(dice[:, row], row + jitter, 18, colour, edgecolors="#0008", linewidths=0.4)
            if (mean := results.classes[name]["dice"]) is not None:
                axes.vlines(mean, row - 0.35, row + 0.35, "black")
        axes.set_yticks(range(len(names)), map(printable, names), parse_math=False)
        axes.set(xlim=(-0.02, 1.02), ylim=(len(names) - 0.5, -0.5))
        axes.set_xlabel("Dice of each case, and the mean")


def show_differences(differences: Differences, path: Location | None = None) -> None:
    """A dot for each case and class: above the diagonal, the second side is better."""
    first, second = differences.paired("dice")
    sides = zip(differences.names, (differences.first, differences.second), strict=True)
    notes = [f"{name}: {note}" for name, side in sides for note in caveats(side, False)]
    colours = class_colours(differences.classes)
    with _shown_axes((7, 5.5), path, notes) as axes:
        axes.axline((0, 0), slope=1, color="grey", linewidth=0.8)
        dots = [
            axes.scatter(first[:, column], second[:, column], 18, colour)
            for column, colour in enumerate(colours.values())
        ]
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect=1)
        axes.set_xlabel(f"Dice of {differences.names[0]}", parse_math=False)
        axes.set_ylabel(f"Dice of {differences.names[1]}", parse_math=False)
        key = axes.legend(dots, ["."] * len(dots), loc="upper left", bbox_to_anchor=(1, 1))
        # Set afterwards: a legend would drop "_name" and typeset "$name$".
        for text, name in zip(key.get_texts(), differences.classes.values(), strict=True):
            text.set(text=printable(name), parse_math=False)


@contextmanager
def _shown_axes(
    inches: tuple[float, float], path: Location | None, notes: Sequence[str] = ()
) -> Iterator[Axes]:
    """Axes that are afterwards saved to `path`, or else shown as pyplot shows any figure."""
    from matplotlib import pyplot
    from matplotlib.figure import Figure

    figure = (pyplot.figure if path is None else Figure)(figsize=inches, layout="constrained")
    if notes:
        figure.supxlabel(printable(" ".join(notes)), fontsize=8, wrap=True, parse_math=False)
    yield figure.add_subplot()
    if path is None:
        pyplot.show()
    else:
        save_figure(figure, path)
