"""`evaluate` on what a notebook holds."""

import nibabel
import numpy as np
import PIL.Image
import pytest
import SimpleITK
from masks import save, stripes

import lapformer
from lapformer import LapformerError, compare, evaluate


def test_every_kind_of_volume_scores_as_its_file_does(tmp_path):
    files = [save(tmp_path / f"{shift}.nii.gz", stripes([1, 2], shift)) for shift in (3, 0)]
    expected = evaluate(*files).mean
    assert expected["dice"] == pytest.approx(0.7) and expected["hd95"] == 3
    for load in (nibabel.load, SimpleITK.ReadImage, lapformer.read_mask):
        assert evaluate(load(files[0]), load(files[1])).mean == expected
        assert evaluate(load(files[0]), files[1]).mean == expected
    arrays = [nibabel.load(file).get_fdata() for file in files]
    assert evaluate(arrays[0], files[1]).mean == evaluate(files[0], arrays[1]).mean == expected
    assert evaluate(*arrays, spacing_mm=(1, 1, 2)).mean == expected
    assert evaluate(*arrays).distance_unit == "pixels"


def test_pictures_in_lists_and_dicts(tmp_path):
    lesions = [stripes([1] * 9, shift)[..., 1].astype(bool) for shift in (0, 1, 2)]
    truth = PIL.Image.fromarray(255 * lesions[0].astype(np.uint8))
    dice = [case.dice for case in evaluate(lesions, [truth] * 3).cases]
    assert dice == pytest.approx([1, 0.9, 0.8])
    photos = {"a": truth.convert("RGB")}
    named = evaluate({"a": lesions[1]}, {"a": truth, "b": truth}, out=tmp_path, images=photos)
    assert named.without_prediction == ("b",)
    assert '"image":' in next((tmp_path / "report_files").iterdir()).read_text()
    difference = compare(lesions[2], lesions[1], truth).scores["dice"]["mean"]["difference"]
    assert difference == pytest.approx(0.1)


def test_a_prediction_brings_its_image_and_its_history(run, phantoms, tmp_path):
    name = next(name for name, use in run.plan.cases.items() if "train" in use)
    prediction = lapformer.load(run).predict(phantoms / f"images/{name}.nii.gz")
    truth = nibabel.load(phantoms / f"masks/{name}.nii.gz")
    (case,) = evaluate(prediction, truth, out=tmp_path).cases
    assert case.dice > 0.5 and case.trained_on and case.confidence == prediction.confidence
    assert '"image":' in next((tmp_path / "report_files").iterdir()).read_text()


@pytest.mark.parametrize(
    ("predicted", "options", "cause"),
    [
        (3, {}, "Cannot score a int"),
        (None, {}, "NoneType"),
        ([], {}, "no mask"),
        ([[0, 1], [1, 0]], {}, "Cannot score a list"),
        (np.zeros((2, 16, 13, 5)), {}, "two or three axes"),
        (np.array([["a"]]), {}, "two or three axes"),
        (stripes([1])[:9], {}, "does not lie on the grid"),
        (stripes([1]), {"spacing_mm": (1, 0, 1)}, "above zero"),
        (stripes([1]), {"tolerance_mm": "2"}, "zero or more"),
        (stripes([1]), {"ignore_label": "x"}, "ignore_label"),
        (stripes([1]), {"classes": 1.5}, "classes"),
        (stripes([1]), {"out": 3}, "out"),
    ],
)
def test_a_wrong_input_is_a_lapformer_error(predicted, options, cause):
    with pytest.raises(LapformerError, match=cause):
        evaluate(predicted, stripes([1]), **options)
