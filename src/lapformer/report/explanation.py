"""The figures of `explain`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lapformer.nn.probes import BlockResponse
from lapformer.report.overlays import save_figure
from lapformer.report.rendering import PALETTE, SliceView, fill
from lapformer.report.tables import printable

MAX_COLUMNS = 7
COLOURS = (PALETTE[6], PALETTE[5])


def draw_grad_cam(view: SliceView, heat: np.ndarray, path: Path) -> None:
    """Truth (if any), prediction and Grad-CAM. The view's masks hold 1 for the class."""
    masks = {"Truth": view.truth, "Prediction": view.predicted}
    tiles = {
        name: fill(view.picture, m, {1: PALETTE[0]}) for name, m in masks.items() if m is not None
    }
    rows, columns = view.picture.shape[:2]
    figure = Figure((3.6 * (len(tiles) + 1), 3.4 * rows / columns + 0.7), layout="constrained")
    *panels, last = figure.subplots(1, len(tiles) + 1)
    for axes, (title, picture) in zip(panels, tiles.items(), strict=True):
        _show(axes, picture, title)
    _show(last, view.picture, "Grad-CAM")
    extent = (-0.5, columns - 0.5, rows - 0.5, -0.5)
    heat = heat / max(float(heat.max()), 1e-30)
    shown = last.imshow(heat, "inferno", vmin=0, vmax=1, alpha=0.8 * np.sqrt(heat), extent=extent)
    figure.colorbar(shown, ax=last, shrink=0.7)
    figure.suptitle(printable(view.title), parse_math=False)
    save_figure(figure, path)


def draw_spectra(models: Mapping[str, Sequence[BlockResponse]], path: Path) -> None:
    """A row of spectra for each model, and below them the high-frequency share of every block."""
    columns = min(MAX_COLUMNS, max(map(len, models.values())))
    figure = Figure((max(7, 1.7 * columns), 2.1 * len(models) + 3), layout="constrained")
    *rows, bottom = figure.subfigures(
        len(models) + 1, 1, squeeze=False, height_ratios=[2.1] * len(models) + [3]
    ).flat
    curve = bottom.subplots()
    for row, (name, blocks), colour in zip(rows, models.items(), COLOURS, strict=False):
        row.suptitle(printable(name), color=colour, parse_math=False)
        for axes, block in zip(
            *_panels(row.subplots(1, columns, squeeze=False), blocks), strict=True
        ):
            decades = np.log10(block.power / max(block.power.max(), 1e-30) + 1e-9)
            _show(axes, decades, f"{block.name}: {block.high_frequency_share:.0%}", -3, 0)
        shares = [100 * block.high_frequency_share for block in blocks]
        curve.plot([block.name for block in blocks], shares, "o-", color=colour)
    curve.set(ylabel="power above half Nyquist (%)", ylim=(0, None))
    curve.set_title("Spectra: log power over three decades, low frequencies at the centre", size=9)
    _plain(curve)
    save_figure(figure, path)


def draw_bands(blocks: Sequence[BlockResponse], path: Path) -> None:
    """The first block's pyramid, and how much each block leans on its frequency attention."""
    first = blocks[0]
    figure = Figure((max(7, 2.6 * len(first.bands)), 5.6), layout="constrained")
    top, bottom = figure.subfigures(2, 1, squeeze=False).flat
    top.suptitle(f"The pyramid of {first.name}: root mean square over channels")
    panels = top.subplots(1, len(first.bands), squeeze=False)[0]
    for level, (axes, band) in enumerate(zip(panels, first.bands, strict=True)):
        _show(axes, band, f"band {level}" if level else "input", 0, None)
    bars = bottom.subplots()
    names = [block.name for block in blocks]
    shares = np.array([100 * (block.frequency_share or 0) for block in blocks])
    bars.bar(names, shares, color=PALETTE[0], label="frequency attention")
    bars.bar(names, 100 - shares, bottom=shares, color=PALETTE[1], label="efficient attention")
    bars.set(ylabel="share of the output (%)", ylim=(0, 100))
    bars.legend(ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)
    _plain(bars)
    save_figure(figure, path)


def _panels(
    row: np.ndarray, blocks: Sequence[BlockResponse]
) -> tuple[list[Axes], list[BlockResponse]]:
    """As many evenly spaced blocks as the row has room for."""
    for axes in row[0]:
        axes.set_axis_off()
    count = min(len(row[0]), len(blocks))
    return list(row[0][:count]), [blocks[round(i)] for i in np.linspace(0, len(blocks) - 1, count)]


def _show(
    axes: Axes, values: np.ndarray, title: str, low: float | None = None, high: float | None = None
) -> None:
    axes.imshow(values, "viridis", vmin=low, vmax=high)
    axes.set_title(title, size=9)
    axes.set_axis_off()


def _plain(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(axis="x", labelsize=8, labelrotation=35)
