"""Large slices are cut into tiles, and blended again with no seam."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lapformer.io.image import Geometry, Image
from lapformer.model.inference import run_slices
from lapformer.model.preprocess import Slices
from lapformer.model.runtimes.interface import Outputs
from lapformer.model.store import open_model
from lapformer.model.tiles import MAX_SIDE, OVERLAP, cover


@pytest.mark.parametrize(
    ("size", "count"), [((896, 896), 1), ((896, 897), 2), ((897, 897), 4), ((100, 4000), 7)]
)
def test_a_side_is_cut_only_past_896_pixels(size, count):
    assert len(cover(size)) == count


@given(st.integers(897, 20_000))
def test_tiles_are_equal_overlap_and_weigh_one_in_all(length):
    tiles, total = cover((1, length)), np.zeros((1, length))
    for tile in tiles:
        assert tile.size == tiles[0].size and tile.size[1] <= MAX_SIDE
        tile.add(np.ones(tile.size), total)
    np.testing.assert_allclose(total, 1, atol=1e-5)
    starts = [tile.region[1].start for tile in tiles]
    assert np.diff(starts).max() <= tiles[0].size[1] - OVERLAP


def test_a_network_that_gives_back_its_input_gives_back_the_picture():
    model = open_model("skin-lesion")
    spec = model.spec.but(preprocessing=model.spec.preprocessing.but(zoom=1.0, rounds_size=False))
    pixels = np.random.default_rng(0).integers(256, size=(3, 1000, 1301), dtype=np.uint8)
    slices = Slices(Image(pixels, Geometry(pixels.shape[1:])), spec.preprocessing)
    runtime = SimpleNamespace(batch_pixels=1, run=lambda batch: Outputs(batch[:, :2], None))
    runtimes = SimpleNamespace(model=model, suited_to=lambda _: runtime)
    assert len(cover(slices.size)) == 6
    logits = run_slices(slices, spec, runtimes, [0]).logits
    np.testing.assert_allclose(logits[0], slices.plane(0)[:2], atol=1e-5)
