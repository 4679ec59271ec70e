from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from lapformer.scoring.overlap import Confusion, confusions, foreground_box, joint_counts

labels = arrays(np.uint8, (4, 5, 3), elements=st.integers(0, 3))


def test_scores_worked_out_on_paper():
    assert Confusion(3, 1, 2, 14).scores() == {
        "dice": 6 / 9,
        "jaccard": 3 / 6,
        "sensitivity": 3 / 5,
        "specificity": 14 / 15,
        "accuracy": 17 / 20,
    }


def test_a_score_with_nothing_below_the_line_is_none():
    scores = Confusion(0, 0, 0, 9).scores()
    assert [name for name in scores if scores[name] is None] == ["dice", "jaccard", "sensitivity"]


@given(labels, labels)
def test_counts_on_the_crop_equal_their_definition_on_the_whole(predicted, truth):
    predicted, truth = np.pad(predicted, 2), np.pad(truth, 2)
    box = foreground_box(predicted, truth)
    for class_id, counts in confusions(predicted[box], truth[box], (1, 2, 7), truth.size).items():
        said, meant = predicted == class_id, truth == class_id
        cells = (said & meant, said & ~meant, ~said & meant, ~said & ~meant)
        assert counts == tuple(cell.sum() for cell in cells)


def test_the_box_is_the_smallest_around_both_masks():
    first, second = np.zeros((2, 9, 9), np.uint8)
    assert first[foreground_box(first, second)].size == 0
    first[2, 6], second[4, 3] = 1, 5
    assert foreground_box(first, second) == (slice(2, 5), slice(3, 7))


@given(labels, labels)
def test_joint_counts_equal_a_count_of_the_pairs(predicted, truth):
    expected = Counter(zip(predicted.ravel().tolist(), truth.ravel().tolist(), strict=True))
    del expected[0, 0]
    assert joint_counts(predicted, np.asfortranarray(truth)) == expected
