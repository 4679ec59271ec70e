"""Draw mean Dice on Synapse against training time, from the table in docs/accuracy.md.

python benchmarks/accuracy_plot.py
"""

import re
from pathlib import Path

from matplotlib.figure import Figure

from lapformer.report.overlays import save_figure
from lapformer.report.rendering import PALETTE

DOCS = Path(__file__).parents[1] / "docs"
ROW = re.compile(r"^\| ([^|]+) \| (\d+) \| ([\d.]+) \([^|]+\| [\d.]+ \| ([\d.]+) \|", re.M)
PUBLISHED = re.compile(r"^\| ([^|]+) \| [23]D[^|]* \| ([\d.]+) \| [\d.]+ \|$", re.M)


def main():
    page = (DOCS / "accuracy.md").read_text()
    figure = Figure((8, 4.4), layout="constrained")
    axes = figure.subplots()
    for name, dice in PUBLISHED.findall(page):
        axes.axhline(float(dice), color="0.6", linestyle=":", linewidth=1)
        axes.annotate(
            f" {name}", (1, float(dice)), xycoords=("axes fraction", "data"), size=8, va="center"
        )
    for label, colour in (("lapformer", PALETTE[6]), ("DynUNet", PALETTE[5])):
        rows = [row for row in ROW.findall(page) if ("DynUNet" in row[0]) == (label == "DynUNet")]
        minutes, standard, synapse = ([float(row[i]) for row in rows] for i in (1, 2, 3))
        axes.plot(minutes, synapse, "o-", color=colour, label=f"{label}, synapse")
        axes.plot(minutes, standard, "o--", color=colour, mfc="white", label=f"{label}, standard")
    axes.set(xscale="log", xlabel="minutes of training on a CPU", ylabel="mean Dice, 8 organs (%)")
    axes.set_xticks([5, 10, 20, 40], ["5", "10", "20", "40"])
    axes.minorticks_off()
    axes.set_title(
        "Points: measured on the 256-pixel copy.\n"
        "Dotted: published, on the original 512-pixel data, after long training on GPUs.",
        loc="left",
        size=9,
    )
    axes.legend(loc="lower right", fontsize=8, framealpha=1)
    axes.spines[["top", "right"]].set_visible(False)
    save_figure(figure, DOCS / "images" / "accuracy.png")


if __name__ == "__main__":
    main()
