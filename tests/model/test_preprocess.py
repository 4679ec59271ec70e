import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lapformer import LapformerError
from lapformer.io.image import Geometry, Image
from lapformer.model.logits import SliceScores, along_slices
from lapformer.model.preprocess import Slices, neighbours_of
from lapformer.model.spec import Preprocessing

CT = Preprocessing(
    windows=((-100, 300),),
    modalities=("CT",),
    volumes=True,
    size=(32, 32),
    spacing_mm=2,
    slice_mm=3,
)


def volume(array, spacing=(2, 2, 3)):
    return Image(array[None], Geometry(array.shape, np.diag([*spacing, 1.0])))


def test_the_window_maps_to_0_and_1_and_nan_to_0():
    values = np.float32([-1000, -100, 100, 300, np.inf, np.nan]).reshape(6, 1, 1)
    assert Slices(volume(values), CT).plane(0).ravel()[::-1].tolist() == [0, 0, 0.5, 1, 1, 0]


def test_the_grid_is_in_millimetres_and_thin_slices_are_averaged():
    hu = np.broadcast_to(np.float32([-100, 100, 300, 300]), (80, 40, 4))
    slices = Slices(volume(hu, (0.5, 2, 1)), CT)
    assert (slices.size, slices.group, slices.count) == ((40, 20), 3, 2)
    assert [slices.plane(index).mean() for index in (0, 1)] == pytest.approx([0.5, 1])


def test_neighbours_keep_their_distance_and_stop_at_the_ends():
    assert neighbours_of(5, (-3, -1, 0, 1, 3), 0.6, 7).tolist() == [3, 4, 5, 6, 6]


@pytest.mark.parametrize("scale", [1e-3, 1, 4000])
def test_mr_is_free_of_its_scale(scale):
    mr, values = CT.but(windows=(None,)), np.random.default_rng(0).random((9, 9, 3), np.float32)
    expected = Slices(volume(values), mr).plane(1)
    np.testing.assert_allclose(Slices(volume(values * scale), mr).plane(1), expected, atol=1e-5)


@pytest.mark.parametrize("value", [0, 7, np.nan])
def test_a_constant_image_gives_finite_slices(value):
    constant = volume(np.full((5, 5, 2), value, np.float32))
    assert not Slices(constant, CT.but(windows=(None,))).plane(0).any()


def test_the_body_is_found_and_the_table_is_not():
    hu = np.full((200, 200, 3), -1000, np.int16)
    hu[60:150, 70:140] = 40
    hu[10:190, 30:34] = 300
    rows, columns = Slices(volume(hu), CT.but(crop_to_body=True)).box
    assert 52 <= rows.start <= 60 and 130 <= rows.stop <= 138
    assert 42 <= columns.start <= 50 and 140 <= columns.stop <= 148


def test_a_spacing_in_the_wrong_unit_is_refused():
    with pytest.raises(LapformerError, match="check the spacing"):
        Slices(volume(np.zeros((64, 64, 2)), (700, 700, 3000)), CT)


@given(st.integers(1, 30), st.integers(1, 5))
def test_scores_are_interpolated_along_the_slices(depth, group):
    centres = np.arange(-(-depth // group)) * group + (group - 1) / 2
    expected = np.clip(np.arange(depth), centres[0], centres[-1])
    np.testing.assert_allclose(list(along_slices(centres, depth, group)), expected)


@given(st.integers(0, 99), st.integers(8, 50))
def test_scores_are_resampled_before_the_argmax(seed, side):
    logits = np.random.default_rng(seed).normal(size=(3, 8, 8)).astype(np.float32)
    scores = SliceScores(logits, (slice(2, 2 + side), slice(0, side)), (side + 3, side))
    labels = np.zeros(scores.shape, np.uint8)
    scores.draw(labels, np.zeros_like(labels))
    resampled = np.stack([cv2.resize(plane, (side, side)) for plane in logits])
    assert np.array_equal(labels, np.pad(resampled.argmax(axis=0), ((2, 1), (0, 0))))
    assert np.array_equal(labels, scores.probabilities().argmax(axis=0))
