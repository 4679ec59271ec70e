import threading

import nibabel
import numpy as np
import PIL.Image
import pytest
import SimpleITK
from cases import photo
from helpers import dice
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import lapformer
from lapformer import LapformerError
from lapformer.data.phantoms import phantom
from lapformer.io.image import Image
from lapformer.model.logits import SliceScores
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


def test_objects_and_what_read_image_gives_can_be_fed(segmenter, scan):
    expected, image = segmenter.predict(scan).array, lapformer.read_image(scan)
    for each in (nibabel.load(scan), SimpleITK.ReadImage(scan), image):
        assert np.array_equal(lapformer.predict(each, segmenter).array, expected)
    fed_back = segmenter.predict(image.array, affine=image.geometry.affine)
    assert np.array_equal(fed_back.array, expected)


def test_a_photo_in_any_form_gives_one_mask(tmp_path):
    segmenter, rgb = lapformer.load("skin-lesion"), photo(0)[0][:80]
    expected = segmenter.predict(rgb).array
    picture = PIL.Image.fromarray(rgb)
    for each in (picture, picture.convert("RGBA"), np.moveaxis(rgb, 2, 0)):
        assert np.array_equal(segmenter.predict(each).array, expected)
    (saved,) = lapformer.predict(picture, segmenter, tmp_path).masks.values()
    assert expected.any() and np.array_equal(lapformer.read_mask(saved).array, expected)


@pytest.mark.parametrize("wrong", [None, 3, [[0, 1]], {"image": HU}, TRUTH, HU.astype(str)])
def test_a_wrong_type_is_the_users_mistake(segmenter, scan, wrong, tmp_path):
    for call in (
        lambda: segmenter.predict(wrong),
        lambda: lapformer.predict(wrong, segmenter, tmp_path),
        lambda: lapformer.predict(scan, wrong, tmp_path),
        lambda: lapformer.predict(scan, segmenter, 7),
        lambda: lapformer.explain(scan, wrong, tmp_path),
        lambda: lapformer.export(wrong, tmp_path / "model.onnx"),
        lambda: lapformer.import_checkpoint(wrong, tmp_path, 3),
        lambda: lapformer.demo(wrong),
        lambda: lapformer.train(wrong, tmp_path),
        lambda: lapformer.Segmenter(wrong),
    ):
        with pytest.raises(LapformerError):
            call()


@pytest.mark.parametrize(
    "option",
    [
        *({"device": "gpu"}, {"format": "nifti"}, {"next": -1}, {"progress": 3}, {"cancel": True}),
        *({"affine": "eye"}, {"spacing_mm": (1, -1, 1)}, {"spacing_mm": (1, np.inf, 1)}),
    ],
    ids=str,
)
def test_so_is_a_wrong_option(run, option, tmp_path):
    with pytest.raises(LapformerError, match=next(iter(option))):
        lapformer.predict(HU, run, tmp_path, **option)
    assert not any(tmp_path.iterdir())


def test_a_prediction_has_volumes_a_picture_and_a_view(segmenter, tmp_path):
    result = segmenter.predict(HU, affine=AFFINE)
    striped, inside = result.volumes()["striped"], result.array == 2
    assert striped.ml == pytest.approx(inside.sum() * np.linalg.det(AFFINE) / 1000)
    assert striped.mean_intensity == pytest.approx(HU[inside].mean(), 1e-4)
    assert "<img" in result._repr_html_() and f"{striped.ml:.1f}" in result._repr_html_()
    result.show(tmp_path / "shown.png")
    assert np.array(PIL.Image.open(tmp_path / "shown.png")).std() > 0


def test_progress_counts_slices_and_a_call_can_be_cancelled(segmenter):
    calls, stop = [], threading.Event()

    def progress(done, total):
        calls.append((done, total))
        if done == 3:
            stop.set()

    with pytest.raises(lapformer.Cancelled):
        segmenter.predict(HU, affine=AFFINE, progress=progress, cancel=stop)
    assert calls == [(1, 12), (2, 12), (3, 12)]


def test_the_largest_part_is_an_option_and_confidence_comes_after_it(segmenter):
    twice = np.concatenate([HU, HU], axis=2)
    both = segmenter.predict(twice, affine=AFFINE)
    one = segmenter.predict(twice, affine=AFFINE, largest_part=["striped"])
    before, after = both.volumes()["striped"], one.volumes()["striped"]
    assert 0.4 < after.voxels / before.voxels < 0.6 and one.confidence < both.confidence - 0.03
    assert after.removed_voxels - before.removed_voxels == before.voxels - after.voxels
    assert one.volumes()["smooth"].voxels >= both.volumes()["smooth"].voxels
    assert not segmenter.predict(twice, affine=AFFINE, clean=False).changes


def test_a_huge_picture_is_drawn_in_bands_to_the_same_effect(monkeypatch):
    scores = SliceScores(
        np.random.default_rng(0).normal(size=(3, 50, 40)).astype("f4"), np.s_[0:50, 0:40], (50, 40)
    )
    monkeypatch.setattr("lapformer.model.logits.BAND_PIXELS", 300)
    labels, doubt = np.zeros((2, 50, 40), np.uint8)
    bands = list(scores.bands())
    for rows, band in bands:
        band.draw(labels[rows], doubt[rows])
    assert len(bands) == 8 and np.array_equal(labels, scores.logits.argmax(axis=0))
    total = sum(band.expected_overlap() for _, band in bands)
    np.testing.assert_allclose(total, scores.expected_overlap(), rtol=1e-4)
