from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from lapformer.scoring.surface import SurfaceDistances, surfaces


def measure(predicted, truth, steps):
    pair = (surfaces(mask.astype(np.uint8), [1])[1] for mask in (predicted, truth))
    return SurfaceDistances.between(*pair, truth.shape, np.array(steps, float))


def test_distances_worked_out_on_paper():
    # One pixel against a row of 21 that starts on it: 0 one way, and 0, 2, ..., 40 mm back.
    predicted, truth = np.zeros((2, 3, 21), bool)
    predicted[1, 0] = truth[1] = True
    distances = measure(predicted, truth, [[5, 0], [0, 2]])
    assert distances.hd95() == pytest.approx(38)
    assert distances.pooled_hd95() == pytest.approx(37.9)  # 95% of the way along 0, 0, 2, ..., 40
    assert distances.mean() == pytest.approx(420 / 22)
    assert distances.share_within(2) == 3 / 22


def test_a_sheared_grid_is_not_taken_for_a_box():
    predicted, truth = np.zeros((2, 2, 2), bool)
    predicted[0, 0] = truth[1, 1] = True
    assert measure(predicted, truth, [[2, 0], [1, 4]]).hd95() == 5


@pytest.mark.parametrize("crowded", [0, 1], ids=["by transform", "by tree"])
@given(st.integers(0, 10_000), st.sampled_from([(17, 12), (9, 14, 11)]))
def test_distances_equal_those_of_erosion_and_a_distance_transform(crowded, seed, shape):
    random = np.random.default_rng(seed)
    spacing = random.uniform(0.4, 5, len(shape))
    fields = [ndimage.gaussian_filter(random.normal(size=shape), 2) for _ in range(2)]
    masks = [field > np.median(field) for field in fields]
    said, meant = (mask & ~ndimage.binary_erosion(mask) for mask in masks)
    with mock.patch("lapformer.scoring.surface._CROWDED", crowded):
        distances = measure(*masks, np.diag(spacing))
    to_said, to_meant = (ndimage.distance_transform_edt(~edge, spacing) for edge in (said, meant))
    np.testing.assert_allclose(distances.from_predicted, to_meant[said])
    np.testing.assert_allclose(distances.from_truth, to_said[meant])


def test_touching_classes_each_have_their_own_surface():
    labels = np.ones((3, 6), np.uint16)
    labels[:, 3:] = 600
    assert [len(indices) for indices in surfaces(labels, (1, 600)).values()] == [8, 8]
