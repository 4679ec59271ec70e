"""What a notebook gets: `.show()` and the HTML views."""

from dataclasses import replace

import matplotlib
import numpy as np
import PIL.Image
import pytest
from matplotlib import pyplot

from lapformer.report.comparison import Comparison
from lapformer.report.evaluation import Evaluation
from lapformer.report.notebook import mask_html, mask_picture, show_mask
from lapformer.report.tables import Table
from lapformer.scoring.scorer import score_case

CLASSES = {1: "<b>liver", 2: r"$\broken{$"}


@pytest.fixture
def shown(monkeypatch):
    """The figures that pyplot was asked to show."""
    matplotlib.use("agg")
    figures = []
    monkeypatch.setattr(pyplot, "show", lambda: figures.append(pyplot.gcf()))
    yield figures
    pyplot.close("all")


def test_a_volume_is_shown_in_three_planes_and_a_photo_once(scan, photo, shown):
    volume = np.asarray(mask_picture(scan[0], replace(scan[1], names=CLASSES)))
    for third in np.array_split(volume[:400], 3, axis=1):
        assert np.ptp(third, axis=-1).max() > 80  # a class's colour on the grey scan
    show_mask(*photo[:2])
    assert shown[0].axes[0].images[0].get_array().shape[1] < volume.shape[1] / 2


def test_a_masks_html_holds_its_picture_and_keeps_names_as_text(photo):
    html = mask_html(*photo[:2], [Table(["Class"], [[CLASSES[1]]])], ["<script>"])
    assert "data:image/jpeg" in html and "&lt;b&gt;liver" in html and "<script>" not in html


def test_results_plot_every_case_and_have_an_html_view(scan, shown, tmp_path):
    first, second = (
        Evaluation([score_case("a", mask, scan[2], CLASSES)], CLASSES, without_prediction=("b",))
        for mask in scan[1:]
    )
    first.show()
    dots = [each for each in shown[0].axes[0].collections if hasattr(each, "get_sizes")]
    assert [each.get_offsets()[0, 0] for each in dots] == pytest.approx([1, 12 / 13])
    assert "1 case had no prediction" in shown[0].get_supxlabel()

    comparison = Comparison(first, second)
    comparison.show(tmp_path / "differences.png")
    assert len(shown) == 1 and PIL.Image.open(tmp_path / "differences.png").width > 500
    for results in (first, comparison):
        assert "<td>&lt;b&gt;liver</td>" in results._repr_html_()
