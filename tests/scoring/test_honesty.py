"""Scores that must not flatter, and files that must not be lost."""

import csv
import json
import shutil

import nibabel
import numpy as np
import pytest
from masks import save, stripes

import lapformer
from lapformer import LapformerError, compare, evaluate
from lapformer.cli import main

NAMES = {1: "liver", 2: "tumour"}
TEXT_OUTPUTS = ("scores.md", "scores.tex", "report.html")


@pytest.fixture
def truth(tmp_path):
    for case in "ab":
        save(tmp_path / f"truth/{case}.nii.gz", stripes([1, 2]), NAMES)
    return tmp_path / "truth"


def rows_of(out):
    return list(csv.DictReader((out / "scores.csv").read_text().splitlines()))


def test_a_class_for_which_no_segment_was_drawn_is_a_miss(truth, tmp_path):
    import SimpleITK

    for case in "ab":
        segments = SimpleITK.ReadImage(truth / f"{case}.nii.gz") == 1
        for key, value in {"Name": "liver", "LabelValue": "1", "Layer": "0", "ID": "a"}.items():
            segments.SetMetaData(f"Segment0_{key}", value)
        (tmp_path / "predicted").mkdir(exist_ok=True)
        SimpleITK.WriteImage(segments, tmp_path / f"predicted/{case}.seg.nrrd")
    evaluation = evaluate(tmp_path / "predicted", truth)
    assert evaluation.mean["dice"] == 0.5 and evaluation.outcomes["tumour"]["missed"] == 2


def test_a_class_that_no_true_mask_holds_counts_and_is_pointed_out(tmp_path):
    predicted = save(tmp_path / "predicted.nii", stripes([1, 2]), NAMES)
    evaluation = evaluate(predicted, save(tmp_path / "truth.nii", stripes([1])))
    assert evaluation.mean["dice"] == 0.5 and "No true mask holds tumour" in evaluation.table()


def test_every_output_says_what_was_not_scored(truth, tmp_path):
    predicted, out = save(tmp_path / "one/a.nii.gz", stripes([1]), {1: "liver"}), tmp_path / "out"
    evaluation = evaluate(predicted.parent, truth, out=out)
    comparison = compare(predicted.parent, truth, truth, out=out)
    texts = [evaluation.table(), evaluation._repr_html_(), comparison.table()]
    texts += [(out / name).read_text() for name in (*TEXT_OUTPUTS, "comparison.tex")]
    for text in texts:
        assert "the model cannot predict it: tumour" in text and "1 case had no prediction" in text
    saved = json.loads((out / "scores.json").read_text())
    assert (saved["unpredictable_classes"], saved["without_prediction"]) == (["tumour"], ["b"])
    (row,) = rows_of(out)
    assert (row["unpredictable_classes"], row["cases_without_prediction"]) == ("tumour", "1")
    assert evaluate(predicted, truth, classes=["liver", "tumour"]).mean["dice"] == 0.5


@pytest.mark.parametrize("name", ["scores.csv", "report.html", "worst.png"])
def test_a_users_own_file_is_never_replaced(truth, tmp_path, name):
    out = tmp_path / "out"
    out.mkdir()
    (out / name).write_text("mine")
    with pytest.raises(LapformerError, match=f"{name}.*--overwrite"):
        evaluate(truth, truth, out=out)
    assert [(file.name, file.read_text()) for file in out.iterdir()] == [(name, "mine")]


def test_our_own_files_are_replaced_until_someone_edits_them(truth, tmp_path):
    out = tmp_path / "out"
    for classes in ("liver", "tumour"):
        evaluation = evaluate(truth, truth, out=out, classes=classes)
        assert rows_of(out)[0]["class"] == classes
    with (out / "scores.tex").open("a") as stream:
        stream.write("% my caption")
    with pytest.raises(LapformerError, match=r"scores\.tex"):
        evaluation.save(out)
    assert main(["evaluate", str(truth), str(truth), "--out", str(out), "--overwrite"]) == 0
    assert "my caption" not in (out / "scores.tex").read_text()


def test_what_predict_recorded_reaches_the_scores_and_the_page(run, phantoms, tmp_path):
    """One case that was trained on, one whose file is cut short, and one that draws a warning."""
    scans, masks, out = (tmp_path / name for name in ("scans", "masks", "out"))
    seen, broken, odd = [name for name, use in run.plan.cases.items() if "train" in use][:3]
    scans.mkdir()
    shutil.copy(phantoms / f"images/{seen}.nii.gz", scans)
    (scans / f"{broken}.nii.gz").write_bytes((scans / f"{seen}.nii.gz").read_bytes()[:2000])
    scan = nibabel.load(phantoms / f"images/{odd}.nii.gz")
    air = np.full(scan.shape, -1000, np.int16)
    nibabel.Nifti1Image(air, scan.affine).to_filename(scans / f"{odd}.nii.gz")
    assert lapformer.predict(scans, run, masks).errors

    evaluation = evaluate(masks, phantoms, out=out)
    cases = {case.name: case for case in evaluation.cases}
    assert (evaluation.failed, evaluation.trained_on) == ([broken], [seen])
    assert cases[broken].dice == 0 < cases[seen].dice
    assert broken not in evaluation.without_prediction
    assert cases[odd].warnings[-1] in (out / "report.html").read_text()
    assert cases[odd].warnings[-1] in next(r for r in rows_of(out) if r["case"] == odd)["warnings"]
    assert odd in evaluation.table().partition("predict warned of")[2]
    for name in TEXT_OUTPUTS:
        text = (out / name).read_text()
        assert "predict warned of" in text
        assert "1 case had no prediction as predict failed" in text and "trained on 1 case" in text
    assert evaluate(masks / f"{seen}.nii.gz", phantoms).trained_on == [seen]

    for name in (seen, odd):
        (scans / f"{name}.nii.gz").unlink()
    assert lapformer.predict(scans, run, tmp_path / "none").errors
    assert evaluate(tmp_path / "none", phantoms).mean["dice"] == 0


def test_a_class_of_the_model_that_has_no_file_is_a_miss(run, scan, phantoms, tmp_path):
    truth = phantoms / "masks"
    expected = evaluate(lapformer.load(run).predict(scan), truth / scan.name).classes
    (folder,) = lapformer.predict(scan, run, tmp_path, format="per-class").masks.values()
    lost, *kept = expected
    next(folder.glob(lost.replace(" ", "?") + ".*")).unlink()
    evaluation = evaluate(tmp_path, truth)
    assert evaluation.classes[lost]["dice"] == 0 and not evaluation.unpredictable_classes
    assert [evaluation.classes[name] for name in kept] == [expected[name] for name in kept]


def test_masks_of_1_and_of_255_are_one_class(case):
    folder = case("mixed_binary")
    for truth in ("data", "data/masks"):
        assert evaluate(folder / "perfect", folder / truth).mean["dice"] == 1


def test_a_white_background_is_a_stop_and_not_a_good_score(case):
    folder = case("black_on_white")
    with pytest.raises(LapformerError, match="--background"):
        evaluate(folder / "wrong", folder / "data/masks")
    assert evaluate(folder / "wrong", folder / "data/masks", background=255).mean["dice"] == 0
