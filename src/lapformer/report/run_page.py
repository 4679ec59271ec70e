"""A training run's curves, and its page: plan, curves, scores, best and worst cases."""

import csv
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from lapformer.io.image import Image, Mask
from lapformer.report.overlays import save_figure
from lapformer.report.packing import jpeg
from lapformer.report.rendering import PALETTE, SliceView, class_colours, fill, only_classes
from lapformer.report.score_tables import score_tables
from lapformer.report.tables import format_score
from lapformer.report.templating import write_page
from lapformer.scoring.results import CaseScores, Results

CURVES_PICTURE = "curves.png"


def draw_curves(curves_csv: Path, png: Path) -> None:
    """Plot the loss and learning rate from columns step, seconds, loss and learning_rate."""
    with curves_csv.open(newline="", encoding="utf-8") as stream:
        rows = list(csv.DictReader(stream))
    step, seconds, loss, rate = (
        np.array([row[column] or "nan" for row in rows], float)
        for column in ("step", "seconds", "loss", "learning_rate")
    )
    figure = Figure((10, 3.2))
    # Fixed, since a layout engine would draw everything twice.
    margins = {"left": 0.06, "right": 0.98, "bottom": 0.16, "top": 0.9}
    left, right = figure.subplots(1, 2, width_ratios=(3, 2), gridspec_kw=margins)
    if rows:
        # A trailing mean that starts with the points there are, so that its ends do not sag.
        box = np.ones(max(1, len(loss) // 30))
        smooth = (np.convolve(loss, box) / np.convolve(np.ones_like(loss), box))[: len(loss)]
        marker = "o" if len(rows) == 1 else ""
        left.plot(step, loss, color=PALETTE[1], alpha=0.5, linewidth=0.8)
        left.plot(step, smooth, color=PALETTE[6], marker=marker)
        right.plot(step, rate, color=PALETTE[5], marker=marker)
    minutes = f" ({seconds[-1] / 60:.1f} minutes in all)" if rows else ""
    for axes, title, label in ((left, "Training loss", minutes), (right, "Learning rate", "")):
        axes.set_title(title, loc="left", fontsize=11)
        axes.set(xlabel=f"step{label}", ylim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.2)
    save_figure(figure, png)


@dataclass(frozen=True)
class Example:
    dice: float
    view: SliceView


class Examples:
    """One slice of each of the best and the worst cases so far, so that none is predicted again."""

    def __init__(self, classes: Mapping[int, str], each: int) -> None:
        self.classes, self._each = classes, each
        self._best: dict[str, Example] = {}
        self._worst: dict[str, Example] = {}

    def offer(self, scores: CaseScores, image: Image, predicted: Mask, truth: Mask) -> None:
        """Keep the case if it ranks. A case that is offered again replaces itself."""
        name, dice = scores.name, scores.dice
        for kept, sign in ((self._best, 1), (self._worst, -1)):
            kept.pop(name, None)
            if dice is None:
                continue
            if len(kept) == self._each:
                merit, last = min((sign * example.dice, own) for own, example in kept.items())
                if sign * dice <= merit:
                    continue
                del kept[last]
            said, meant = (only_classes(mask, self.classes) for mask in (predicted, truth))
            view = SliceView.of(name, image, said, meant, worst=kept is self._worst)
            kept[name] = Example(dice, view)

    def groups(self) -> dict[str, list[Example]]:
        """By heading, best first. With few cases, each is still shown once."""
        examples = self._best | self._worst
        names = sorted(examples, key=lambda name: -examples[name].dice)
        half = len(names) // 2
        return {
            "Best validation cases": [self._best.get(n, examples[n]) for n in names[:half]],
            "Worst validation cases": [examples[name] for name in names[half:]],
        }


def write_run_page(
    run_folder: Path, plan: Mapping[str, str], results: Results | None, examples: Examples
) -> Path:
    """Write run_folder/report.html, a single file, with the folder's curves.png if there is one."""
    colours = class_colours(examples.classes)
    outlines = "truth green, prediction blue" + (", wrong class red" if len(colours) > 1 else "")

    def shown(example: Example) -> dict[str, object]:
        view = example.view
        assert view.truth is not None
        pictures = {
            "truth": fill(view.picture, view.truth, colours),
            "prediction": fill(view.picture, view.predicted, colours),
            outlines: view.outlined(),
        }
        return {
            "name": view.title,
            "dice": format_score("dice", example.dice),
            "sides": view.sides,
            "pictures": {caption: jpeg(picture) for caption, picture in pictures.items()},
        }

    curves = run_folder / CURVES_PICTURE
    return write_page(
        run_folder,
        "run.html",
        title=f"Training run: {run_folder.resolve().name}",
        plan=plan,
        curves=b64encode(curves.read_bytes()).decode() if curves.is_file() else None,
        summary=score_tables(results) if results else [],
        key=[(name, colours[number]) for number, name in examples.classes.items()],
        groups={title: list(map(shown, cases)) for title, cases in examples.groups().items()},
    )
