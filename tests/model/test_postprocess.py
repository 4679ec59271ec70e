import numpy as np
import pytest

from lapformer.io.image import Geometry
from lapformer.model.postprocess import choose_cleaning, clean, measure_parts
from lapformer.model.spec import Cleaning


def grid(labels):
    return Geometry(labels.shape, np.eye(4))


def kidneys(side=40):
    labels = np.zeros((20, side, side), np.uint8)
    labels[5:15, 4:14, 4:14] = labels[5:13, 24:32, 24:32] = 1
    return labels


def learned(labels):
    return {1: choose_cleaning([measure_parts(labels, grid(labels))[1]] * 5, volumes=True)}


@pytest.mark.parametrize("side", [40, 600])
def test_a_speck_goes_and_the_second_kidney_stays(side):
    labels = kidneys(side)
    labels[17:19, 19:22, 3:6] = 1
    clean(labels, grid(labels), learned(kidneys(side)))
    assert np.array_equal(labels, kidneys(side))


def test_a_second_lesion_stays_though_training_never_had_one():
    single = kidneys()
    single[:, 20:] = 0
    labels = kidneys()
    clean(labels, grid(labels), learned(single))
    assert np.array_equal(labels, kidneys())


def test_a_speck_inside_another_organ_joins_it():
    labels = kidneys()
    labels[2:8, 24:34, 2:12] = 2
    expected = labels.copy()
    labels[4, 28, 6] = 1
    clean(labels, grid(labels), learned(kidneys()))
    assert np.array_equal(labels, expected)


def test_pieces_cut_by_the_end_of_a_slab_stay():
    slab = kidneys()[12:].copy()
    clean(slab, grid(slab), learned(kidneys()))
    assert np.array_equal(slab, kidneys()[12:])


def test_few_cases_justify_nothing():
    assert choose_cleaning([measure_parts(kidneys(), grid(kidneys()))[1]], True) == Cleaning()


def test_holes_are_filled_only_where_the_labels_have_none():
    disc, picture = np.zeros((1, 30, 30), np.uint8), Geometry((30, 30))
    disc[0, 5:25, 5:25] = 1
    ring = disc.copy()
    ring[0, 10:20, 10:20] = 0
    for taught in (disc, ring):
        labels = ring.copy()
        clean(labels, picture, {1: choose_cleaning([measure_parts(taught, picture)[1]] * 5, False)})
        assert np.array_equal(labels, taught)
