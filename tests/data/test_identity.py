import numpy as np
from cases import photo, volume
from hypothesis import given
from hypothesis import strategies as st

from lapformer.data.identity import image_digest, trained_on, was_trained_on
from lapformer.io.image import Geometry, Image


def digest(values):
    return image_digest(Image(values[None], Geometry(values.shape)))


@given(st.permutations(range(3)), st.sets(st.integers(0, 2)))
def test_an_image_is_known_in_any_axis_order_and_number_type(order, flips):
    hu = volume(0, (67, 48, 17))[0]
    assert digest(np.flip(hu.transpose(order), tuple(flips)).astype(float)) == digest(hu)


def test_a_model_knows_its_own_images_and_its_parents():
    first, second, new = (digest(photo(seed)[0][..., 0]) for seed in range(3))
    parent = {"trained_on": trained_on([first])}
    child = {"trained_on": trained_on([second], parent)}
    assert [was_trained_on(each, [child]) for each in (first, second, new)] == [True, True, False]
    assert was_trained_on(second, [parent]) is False
    assert was_trained_on(new, [child, {}]) is None
    assert first[:10] not in str(child)
