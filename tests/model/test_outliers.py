"""Nonsense is never given without a warning."""

import csv

import numpy as np
import pytest
from cases import abdomen

import lapformer
from lapformer.data.phantoms import phantom
from lapformer.model.reference import SizeRange
from lapformer.model.segmenter import Segmenter
from lapformer.model.store import Model, open_model

HU, TRUTH = phantom(99, (64, 64, 12))


@pytest.fixture(scope="module")
def organs():
    return lapformer.load("abdomen-ct")


def warnings_with(run, **reference):
    model = open_model(run)
    spec = model.spec.but(reference=model.spec.reference.but(**reference))
    segmenter = Segmenter([Model(spec, model.weights, model.graph)])
    return " | ".join(segmenter.predict(HU, affine=TRUTH.geometry.affine).warnings)


def test_a_mirrored_scan_is_named_in_the_terminal_the_table_and_the_page(organs, case, caplog):
    folder = case("flipped_ct")
    outcome = lapformer.predict(folder / "scans", organs, folder / "out", report=True)
    rows = csv.DictReader((folder / "out/volumes.csv").read_text().splitlines())
    table = {row["case"]: row["warnings"] for row in rows}
    assert "orientation" not in table["right"]
    for name, cause in {
        "left_right": "mirrored left to right,",
        "front_back": "mirrored front to back,",
        "lps_as_ras": "mirrored left to right and front to back,",
    }.items():
        assert cause in table[name] and cause in caplog.text and cause in outcome.report.read_text()


def test_a_placeholder_header(organs):
    hu = abdomen()[0][::-1, ::-1, 12:18]
    assert "placeholder" in organs.predict(hu, affine=np.eye(4)).warnings[0]


def test_it_is_none_to_a_model_whose_own_scans_had_such(run):
    model = open_model(run)
    spec = model.spec.but(reference=model.spec.reference.but(placeholder_headers=True))
    result = Segmenter([Model(spec, model.weights, model.graph)]).predict(HU, affine=np.eye(4))
    assert "placeholder" not in str(result.warnings)


@pytest.mark.parametrize("padding", [-2000, -1024])
def test_stored_values_with_padding_are_no_hounsfield_units(organs, padding):
    stored = abdomen()[0][..., 14:17] + np.int16(1024)
    stored[:9] = padding
    warnings = organs.predict(stored, affine=np.diag([1.7, 1.7, 5, 1])).warnings
    assert "not Hounsfield units" in warnings[0] and "1024" in warnings[0]


@pytest.mark.parametrize("is_of_ct", [False, True])
def test_a_ct_is_strange_to_a_model_that_has_seen_none(run, is_of_ct):
    model = open_model(run)
    assert model.spec.reference.is_of_ct
    spec = model.spec.but(
        preprocessing=model.spec.preprocessing.but(modalities=("other",)),
        reference=model.spec.reference.but(is_of_ct=is_of_ct),
    )
    segmenter = Segmenter([Model(spec, model.weights, model.graph)])
    warnings = segmenter.predict(HU, affine=TRUTH.geometry.affine).warnings
    assert ("not trained on CT" in str(warnings)) != is_of_ct


def test_sizes_and_confidence_outside_the_training_datas(run):
    assert not warnings_with(run)
    tiny, huge = SizeRange(least=1, most=2, limit=4), SizeRange(least=9e3, most=9e3, limit=2e4)
    assert "and at most 2 mL in training" in warnings_with(run, sizes={2: tiny})
    assert "far smaller" in warnings_with(run, sizes={1: huge, 2: huge})
    usual = open_model(run).spec.reference.sizes
    assert not warnings_with(run, sizes=usual | {1: huge})  # one shrunken organ is a finding
    assert "its confidence is" in warnings_with(run, confidence_limit=0.999, typical_confidence=1)


def test_another_texture_of_the_same_brightness_is_unlike_the_training_images(run):
    stripes = np.where(HU > -500, 300 * np.sin(np.arange(64) * 2)[:, None, None], HU)
    result = lapformer.predict(stripes, run, affine=TRUTH.geometry.affine)
    assert "unlike the training images to the network" in str(result.warnings)


def test_skin_lesion_warns_of_other_pictures_and_seldom_of_its_own(shared):
    segmenter = lapformer.load("skin-lesion")
    own = sorted(shared.glob("data/isic2017/val/images/*"))[:20]
    assert len(own) == 20 and sum(bool(segmenter.predict(path).warnings) for path in own) <= 1
    scan = lapformer.read_image(shared / "data/synapse/img/img0001.nii.gz").array[0]
    tinted = (scan[..., 100, None] + 125) / 400 * (255, 150, 120)
    assert "unlike the training images to the network" in str(segmenter.predict(tinted).warnings)


@pytest.mark.soak
def test_the_shrunken_kidney_of_a_synapse_scan_stays(organs, shared):
    scan = shared / "data/synapse/img/img0008.nii.gz"
    kidney = organs.predict(scan).volumes()["left kidney"]
    assert 0 < kidney.ml < 0.1 * organs.spec.reference.sizes[3].least


@pytest.mark.soak
def test_no_synapse_scan_is_warned_of(organs, shared):
    scans = sorted(shared.glob("data/synapse/img/*"))
    assert scans and not [text for scan in scans for text in organs.predict(scan).warnings]
