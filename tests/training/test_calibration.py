import re
from dataclasses import replace

import numpy as np
import pytest
from helpers import TINY

import lapformer
from lapformer.data.labelled import open_labelled
from lapformer.data.options import DataOptions
from lapformer.model.postprocess import Cleaning
from lapformer.model.segmenter import Segmenter
from lapformer.model.store import Model, open_model
from lapformer.training.calibration import Calibration, calibrate, fit_features, upper_limit


@pytest.fixture(scope="module")
def data(phantoms):
    return open_labelled(phantoms, DataOptions())


@pytest.mark.parametrize("is_real", [True, False])
def test_a_rule_stays_only_if_it_does_no_harm(run, data, monkeypatch, is_real):
    model = open_model(run)
    spec = model.spec.but(cleaning={1: Cleaning(sure=0.99)})
    segmenter = Segmenter([Model(spec, model.weights, model.graph)])
    image, truth = data.load(data.split.val[0])
    segmentation = segmenter.segment(image)
    stacking = segmentation.slices.stacking
    segmentation.numbers[:], segmentation.doubt[:] = stacking.to_stack(truth.array), 0
    segmentation.numbers[0, :3, :3], segmentation.doubt[0, :3, :3] = 1, 100
    raw = stacking.to_grid(segmentation.numbers).copy()
    monkeypatch.setattr(segmenter, "segment", lambda image: segmentation)

    calibration = Calibration(segmenter, data)
    cleaned = calibration.predict("a", image, replace(truth, array=raw) if is_real else truth)
    assert np.array_equal(cleaned.array, truth.array)
    assert calibration.spec().cleaning == ({} if is_real else spec.cleaning)
    revised = calibration.revised("a")
    assert np.array_equal(revised.array, raw) if is_real else revised is None


def test_an_existing_model_is_calibrated_with_no_validation_case(run, phantoms):
    model = open_model(run)
    bare = Model(model.spec.but(cleaning={}, reference=None), model.weights, model.graph)
    data = open_labelled(phantoms, DataOptions(no_validation=True))
    spec = calibrate(bare, data)
    assert spec.cleaning == dict.fromkeys((1, 2, 3), Cleaning(sure=0.99))
    assert spec.reference.features and spec.reference.typical_confidence > 0.5
    masks = (data.load(case)[1] for case in data.split.train)
    largest = max((mask.array == 2).sum() * mask.geometry.voxel_ml for mask in masks)
    assert spec.reference.sizes[2].most == pytest.approx(largest)


@pytest.mark.parametrize("count", [5, 20, 200])
def test_a_limit_passes_nearly_all_that_is_alike(count):
    rng = np.random.default_rng(count)
    draws = rng.lognormal(3, 0.5, (2000, count + 1))
    assert 0.985 < np.mean([values[-1] <= upper_limit(values[:-1]) for values in draws]) < 0.9995


def test_features_tell_a_shift_that_no_single_one_shows():
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(4, 30))
    cases = rng.normal(size=(300, 1, 4)) @ mixing + rng.normal(0, 0.2, (300, 1, 30))
    fit = fit_features(list(cases[:100]), [])
    assert np.mean([fit.distance(case) > fit.limit for case in cases[100:]]) < 0.03
    uncorrelated = rng.permuted(cases[100:], axis=0)
    assert np.mean([fit.distance(case) > fit.limit for case in uncorrelated]) > 0.95


def test_lesions_smaller_than_any_in_training_stay(case):
    folder = case("smaller_lesions")
    run = lapformer.train(folder / "data", folder / "run", **TINY, steps=60, learning_rate=0.02)
    segmenter = lapformer.load(run)
    assert segmenter.spec.cleaning
    for name, lesion in (("second", (48, 48, 16)), ("lone", (32, 32, 16))):
        assert segmenter.predict(folder / f"new/images/{name}.nii.gz").array[lesion] == 1


def test_thin_outlines_get_no_rule_that_would_fill_them(case, caplog):
    folder = case("thin_outlines")
    caplog.set_level("INFO", "lapformer")
    run = lapformer.train(folder / "data", folder / "run", **TINY, steps=1, working_size=64)
    assert not run.plan.spec.cleaning and re.search("Cleaning +none", caplog.text)
