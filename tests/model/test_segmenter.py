import nibabel
import numpy as np
import pytest
from helpers import dice
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import lapformer
from lapformer import LapformerError
from lapformer.data.phantoms import phantom
from lapformer.io.image import Image
from lapformer.model.segmenter import Segmenter
from lapformer.model.store import Model, open_model

HU, TRUTH = phantom(99, (64, 64, 12))
AFFINE = TRUTH.geometry.affine


@pytest.fixture(scope="module")
def segmenter(run):
    return lapformer.load(run, "cpu", "float32")


@pytest.fixture(scope="module")
def expected(segmenter):
    return segmenter.predict(HU, affine=AFFINE).array


def test_an_unseen_phantom_is_segmented(segmenter):
    result = segmenter.predict(HU, affine=AFFINE, uncertainty=True, probabilities=True)
    assert min(dice(result.array == i, TRUTH.array == i) for i in (1, 2, 3)) > 0.6
    assert result.names == TRUTH.names and not result.warnings and 0.5 < result.confidence < 1
    np.testing.assert_allclose(result.probabilities.sum(axis=0), 1, atol=1e-5)
    assert (result.probabilities.argmax(axis=0) == result.array).mean() > 0.99
    wrong = result.array != TRUTH.array
    assert result.uncertainty[wrong].mean() > 3 * result.uncertainty[~wrong].mean()


@given(st.permutations(range(3)), st.tuples(*[st.sampled_from([-1, 1])] * 3))
def test_any_axis_order_and_flip_gives_the_same_mask(segmenter, expected, order, flips):
    stored = nibabel.Nifti1Image(HU, AFFINE).as_reoriented(np.transpose([order, flips]))
    mask = segmenter.predict(np.asarray(stored.dataobj), affine=stored.affine).array
    back = nibabel.as_closest_canonical(nibabel.Nifti1Image(mask, stored.affine))
    assert np.array_equal(back.dataobj, expected)


@given(st.tuples(st.integers(1, 3), st.integers(1, 3), st.integers(1, 3)), st.integers(0, 40))
def test_any_spacing_and_field_of_view_gives_nearly_the_same(segmenter, expected, zoom, air):
    margins = ((air, 0), (air, air), (0, 0))
    finer = np.pad(np.kron(HU, np.ones(zoom, np.float32)), margins, constant_values=-1000)
    mask = segmenter.predict(finer, affine=AFFINE @ np.diag([*np.divide(1, zoom), 1])).array
    reference = np.pad(
        ndimage.zoom(expected, zoom, order=0, grid_mode=True, mode="nearest"), margins
    )
    assert dice(mask > 0, reference > 0) > 0.9


def test_an_array_with_spacing_is_as_a_radiologist_views_it(segmenter, expected):
    viewed = HU.T[:, ::-1, ::-1]
    mask = segmenter.predict(viewed, spacing_mm=np.diag(AFFINE)[2::-1]).array
    assert np.array_equal(mask[:, ::-1, ::-1].T, expected)


@pytest.mark.parametrize("shape", [(35, 51, 35), (40, 40, 1), (1, 1, 1)])
def test_odd_shapes_and_nan(segmenter, shape):
    values = np.full(shape, np.nan, np.float32)
    result = segmenter.predict(values, affine=AFFINE)
    assert result.array.shape == shape
    assert np.isfinite(result.confidence)


def test_values_that_are_not_hu_and_empty_masks_are_flagged(segmenter):
    assert "not Hounsfield" in segmenter.predict(HU + 1024, affine=AFFINE).warnings[0]
    assert "is MR" in segmenter.predict(Image(HU[None], TRUTH.geometry, "MR")).warnings[0]
    air = segmenter.predict(np.full_like(HU, -1000), affine=AFFINE)
    assert "the prediction is empty" in air.warnings and air.confidence == 0


def test_wrong_channels_are_refused(segmenter):
    with pytest.raises(LapformerError, match="2 channel"):
        segmenter.predict(np.stack([HU, HU], axis=3), affine=AFFINE)


@pytest.mark.parametrize(("precision", "share"), [("float32", 0.9999), ("bf16", 0.999)])
def test_torch_agrees_with_onnx_runtime(run, expected, precision, share):
    model = open_model(run)
    through_torch = Segmenter([Model(model.spec, model.weights)], "cpu", precision)
    assert (through_torch.predict(HU, affine=AFFINE).array == expected).mean() >= share


def test_an_ensemble_averages_probabilities_across_working_grids(run):
    first = open_model(run)
    coarser = first.spec.preprocessing.but(spacing_mm=1.3 * first.spec.preprocessing.spacing_mm)
    second = Model(first.spec.but(preprocessing=coarser), first.weights, first.graph)
    one, other, both = (
        Segmenter(models).predict(HU, affine=AFFINE, probabilities=True).probabilities
        for models in ([first], [second], [first, second])
    )
    assert np.abs(one - other).max() > 0.1
    np.testing.assert_allclose(both, (one + other) / 2, atol=1e-5)
    with pytest.raises(LapformerError, match="same classes"):
        Segmenter([first, Model(first.spec.but(classes={1: "a", 2: "b", 4: "c"}), first.weights)])
