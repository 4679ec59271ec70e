from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
from PIL.ImageColor import getrgb

from lapformer.io.image import Geometry, Image, Mask
from lapformer.report.overlays import class_sheet, contact_sheet, outline_sheet
from lapformer.report.rendering import (
    PREDICTION_COLOUR,
    TRUTH_COLOUR,
    WRONG_CLASS_COLOUR,
    SliceView,
    class_colours,
    display_window,
    fill,
    only_classes,
)


def has_colour(path, colour):
    return (np.asarray(PIL.Image.open(path).convert("RGB")) == getrgb(colour)).all(-1).any()


def test_a_slice_has_true_proportions_and_the_right_side_on_the_left(scan):
    view = SliceView.of("a", *scan, plane="coronal", index=4, longest_side=120)
    assert view.picture.shape == (120, 80, 3) and view.sides == "RLSI"
    rows, columns = np.nonzero(view.truth == 1)
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == (10, 49, 4, 23)
    assert view.picture[60, 40, 0] == 128  # 75 HU is the middle of the soft-tissue window


def test_the_slice_chosen_shows_every_class_or_the_worst_error(scan):
    assert np.unique(SliceView.of("a", *scan).truth).tolist() == [0, 1, 2]
    worst = SliceView.of("a", *scan, worst=True)
    assert worst.truth.any() and not worst.predicted.any()


def test_a_single_sagittal_slice_is_shown_face_on():
    mask = Mask(np.ones((1, 8, 8), np.uint8), Geometry((1, 8, 8), np.eye(4)))
    assert SliceView.of("a", None, mask).sides == "APSI"


@pytest.mark.parametrize("value", [np.nan, 7.0])
def test_a_constant_or_undefined_image_is_drawn_black(value):
    grid = Geometry((4, 6))
    image = Image(np.full((1, 4, 6), value), grid)
    assert not SliceView.of("a", image, Mask(np.zeros((4, 6), np.uint8), grid)).picture.any()


def test_mr_is_shown_in_its_own_range():
    values = np.linspace(0, 4000, 8000).reshape(1, 20, 20, 20)
    assert display_window(Image(values, Geometry((20, 20, 20)))) == pytest.approx((20, 3980))


def test_filling_mixes_inside_a_class_and_leaves_the_rest(photo):
    view = SliceView.of("a", *photo, longest_side=60)
    filled = fill(view.picture, view.truth, {1: "#0064c8"})
    assert filled[15, 30].tolist() == [100, 50, 100] and filled[0, 0].tolist() == [200, 0, 0]


def test_unscored_classes_can_be_left_out(scan):
    np.testing.assert_array_equal(
        only_classes(scan[2], {1: "a", 600: "b"}).array, scan[2].array == 1
    )


def test_many_classes_all_get_their_own_colour():
    assert len(set(class_colours({i: f"class {i}" for i in range(1, 118)}).values())) == 117


def test_one_class_taken_for_another_is_not_drawn_as_agreement(scan):
    swapped = replace(scan[2], array=np.array([0, 2, 1], np.uint8)[scan[2].array])
    for predicted, is_marked in ((scan[2], False), (swapped, True)):
        picture = SliceView.of("a", scan[0], predicted, scan[2]).outlined()
        assert (picture == getrgb(WRONG_CLASS_COLOUR)).all(-1).any() == is_marked


def test_sheets_show_their_masks_whatever_the_names(scan, photo, tmp_path):
    names = {1: r"$\broken{$", 2: "_肝"}
    views = [SliceView.of(names[1], *scan), SliceView.of("x" * 300, *photo)]
    outline_sheet(views, names, tmp_path / "outlines.png")
    class_sheet(views, names, tmp_path / "classes.png")
    contact_sheet([("a", scan[0], replace(scan[1], names=names))], tmp_path / "contact.png")
    assert all(has_colour(tmp_path / "outlines.png", c) for c in (TRUTH_COLOUR, PREDICTION_COLOUR))
    assert all(
        has_colour(tmp_path / f, class_colours(names)[2]) for f in ("classes.png", "contact.png")
    )
