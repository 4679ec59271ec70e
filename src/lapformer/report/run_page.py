"""A training run's curves, and its page: plan, curves, scores, best and worst cases."""

import csv
from base64 import b64encode
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from lapformer.io.image import Image, Mask
from lapformer.report.overlays import save_figure
from lapformer.report.packing import jpeg
from lapformer.report.rendering import PALETTE, SliceView, class_colours, fill, only_classes
from lapformer.report.score_tables import score_tables
from lapformer.report.tables import format_score
from lapformer.report.templating import write_page
from lapformer.scoring.results import Results

CURVES_PICTURE = "curves.png"


def draw_curves(curves_csv: Path, png: Path) -> None:
    """Plot the loss and learning rate from columns step, seconds, loss and learning_rate."""
    with curves_csv.open(newline="", encoding="utf-8") as stream:
        rows = list(csv.DictReader(stream))
    step, seconds, loss, rate = (
        np.array([row[column] or "nan" for row in rows], float)
        for column in ("step", "seconds", "loss", "learning_rate")
    )
    figure = Figure((10, 3.2), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(3, 2))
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


def best_and_worst(results: Results, each: int = 2) -> list[str]:
    """The names of the cases that the page is meant to show, best first."""
    dice = {case.name: case.dice for case in results.cases if case.dice is not None}
    names = sorted(dice, key=lambda name: -dice[name])
    return names if len(names) <= 2 * each else names[:each] + names[-each:]


def write_run_page(
    run_folder: Path,
    plan: dict[str, str],
    results: Results | None = None,
    examples: Iterable[tuple[str, Image, Mask, Mask]] = (),
) -> Path:
    """Write run_folder/report.html, a single file, with the folder's curves.png if there is one.

    `examples` are validation cases as (name, image, predicted, truth), in any order, and are
    consumed one at a time. Hand over the few that `best_and_worst` names.
    """
    classes = results.class_names if results else {}
    colours = class_colours(classes)
    dice = {case.name: case.dice for case in results.cases} if results else {}
    ranking = best_and_worst(results, each=len(dice)) if results else []
    cases: list[dict[str, Any]] = []
    for name, image, predicted, truth in examples:
        rank = ranking.index(name) if name in ranking else len(ranking)
        is_worse = 2 * rank >= len(ranking)
        said, meant = only_classes(predicted, classes), only_classes(truth, classes)
        view = SliceView.of(name, image, said, meant, worst=is_worse)
        assert view.truth is not None
        pictures = {
            "truth": fill(view.picture, view.truth, colours),
            "prediction": fill(view.picture, view.predicted, colours),
            "truth green, prediction blue": view.outlined(),
        }
        cases.append(
            {
                "name": name,
                "rank": rank,
                "group": "Worst validation cases" if is_worse else "Best validation cases",
                "dice": format_score("dice", dice.get(name)),
                "sides": view.sides,
                "pictures": {caption: jpeg(picture) for caption, picture in pictures.items()},
            }
        )
    curves = run_folder / CURVES_PICTURE
    return write_page(
        run_folder,
        "run.html",
        title=f"Training run: {run_folder.resolve().name}",
        plan=plan,
        curves=b64encode(curves.read_bytes()).decode() if curves.is_file() else None,
        summary=score_tables(results) if results else [],
        key=[(classes[class_id], colour) for class_id, colour in colours.items()],
        cases=sorted(cases, key=lambda case: case["rank"]),
    )
