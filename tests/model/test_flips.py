"""The check for a mirrored scan, with a network whose answers are set by hand."""

import numpy as np
import pytest

from lapformer.io.image import Geometry, Image
from lapformer.model.flips import mirrored
from lapformer.model.preprocess import Slices
from lapformer.model.store import open_model

USUAL_SIZES = np.array([9.0, 1.0])


def warnings_with(as_it_is, flipped):
    """Each view's mask is given as its class number, and the logit of a square of that class."""
    geometry = Geometry((64, 64, 4), np.diag([2.0, 2, 3, 1]))
    image = Image(np.zeros((1, *geometry.shape), np.int16), geometry)
    slices = Slices(image, open_model("abdomen-ct").spec.preprocessing.but(crop_to_body=False))

    def network(view, indices):
        number, logit = as_it_is if view is slices else flipped
        logits = np.zeros((len(indices), 3, *view.size), np.float32)
        logits[:, 0] = 0.5
        logits[:, number, :8, :8] = logit
        return logits

    return list(mirrored(image, slices, np.arange(4), USUAL_SIZES, network))


def test_a_flip_with_a_surer_mask_of_the_usual_proportions_is_named():
    assert "orientation looks wrong" in warnings_with(as_it_is=(2, 1), flipped=(1, 9))[0]


@pytest.mark.parametrize("flipped", [(0, 9), (2, 1)], ids=["empty", "the same"])
def test_a_flip_that_finds_nothing_better_is_not(flipped):
    assert not warnings_with(as_it_is=(2, 1), flipped=flipped)
