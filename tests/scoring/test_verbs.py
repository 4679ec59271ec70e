"""`evaluate` and `compare`, from files and through the command line."""

import json

import h5py
import nibabel
import numpy as np
import pytest
from masks import AFFINE, save, save_picture, stripes

from lapformer import compare, evaluate
from lapformer.cli import main
from lapformer.data.labelled import open_labelled
from lapformer.data.options import DataOptions
from lapformer.data.presets import SYNAPSE_CLASSES, TRANSUNET_CLASSES
from lapformer.errors import LapformerError


@pytest.fixture
def folders(tmp_path):
    """Six true cases with images, and predictions for five, with Dice 0.9 down to 0.5."""
    for number in range(1, 7):
        save(tmp_path / f"data/label/label000{number}.nii.gz", stripes([1, 2, 3]))
        save(tmp_path / f"data/img/img000{number}.nii.gz", 40 * stripes([1, 2, 3]))
        if number < 6:
            path = tmp_path / f"predicted/img000{number}.nii.gz"
            save(path, stripes([1, 2], number), {1: "liver", 2: "spleen"})
    return tmp_path / "predicted", tmp_path / "data/label"


def test_the_command_prints_only_json(folders, capsys):
    predicted, truth = folders
    (predicted / "volumes.csv").touch()
    for extra in ("probabilities", "uncertainty"):
        save(predicted / extra / "img0001.nii.gz", stripes([9]))
    assert main(["evaluate", str(predicted), str(truth), "--json"]) == 0
    results = json.loads(capsys.readouterr().out)
    assert results["distance_unit"] == "mm"
    assert list(results["classes"]) == ["liver", "spleen"]
    assert [case["dice"] for case in results["cases"]] == pytest.approx([0.9, 0.8, 0.7, 0.6, 0.5])
    assert results["mean"]["dice"] == pytest.approx(0.7)
    low, high = results["intervals"]["mean"]["dice"]
    assert 0.5 < low < 0.7 < high < 0.9
    assert (results["without_prediction"], results["without_truth"]) == (["img0006"], [])


def test_out_draws_on_the_images_beside_the_truth_and_may_be_the_predictions_folder(folders):
    predicted, truth = folders
    first = evaluate(predicted, truth, out=predicted)
    expected = {"report.html", "classes.png", "outlines.png", "worst.png", "scores.tex"}
    assert expected <= {file.name for file in predicted.iterdir()}
    scans = [file.read_text() for file in (predicted / "report_files").iterdir()]
    assert len(scans) == 5 and all('"image":' in scan for scan in scans)
    assert evaluate(predicted, truth).to_json() == first.to_json()


def test_the_split_is_the_one_that_train_makes(phantoms, capsys):
    held = open_labelled(phantoms, DataOptions(fold=1, folds=3)).split.val
    options = ["--split", "val", "--fold", "1", "--folds", "3", "--json"]
    assert main(["evaluate", str(phantoms / "masks"), str(phantoms), *options]) == 0
    results = json.loads(capsys.readouterr().out)
    assert [case["name"] for case in results["cases"]] == [case.name for case in held]
    assert not results["without_prediction"]


def test_microns_are_measured_truly_and_not_printed_as_zero(case, tmp_path):
    folder = case("nrrd_microns")
    (scores,) = evaluate(folder / "predicted", folder / "truth", out=tmp_path).classes.values()
    assert (scores["hd95"], scores["truth_ml"]) == pytest.approx((0.05, 1.5625e-5))
    assert "| 0.000016 |" in (tmp_path / "scores.md").read_text()
    assert "& 0.050 &" in (tmp_path / "scores.tex").read_text()


def test_a_broken_image_costs_only_its_picture(folders, tmp_path):
    predicted, truth = folders
    (tmp_path / "data/img/img0001.nii.gz").write_bytes(b"truncated")
    evaluate(predicted / "img0001.nii.gz", truth, out=tmp_path / "out")
    assert "Shown without its image" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize("truth", ["data", "data/label"])
def test_a_data_sets_names_and_ignore_label_are_used(folders, tmp_path, truth):
    labels = {"background": 0, "spleen": 1, "liver": 2, "ignore": 3}
    (tmp_path / "data/dataset.json").write_text(json.dumps({"labels": labels}))
    path = save(tmp_path / "one/img0001.nii.gz", stripes([7, 4, 4]), {4: "liver", 7: "spleen"})
    evaluation = evaluate(path, tmp_path / truth)
    assert evaluation.class_names == {1: "spleen", 2: "liver"}
    assert evaluation.mean["dice"] == 1


def test_an_unscored_predicted_id_does_not_leak_into_a_scored_class(tmp_path):
    predicted = save(tmp_path / "a.nii", stripes([2, 1]), {1: "bone", 2: "liver"})
    truth = save(tmp_path / "b.nii", stripes([1]), {1: "liver"})
    assert evaluate(predicted, truth).mean["dice"] == 1


def test_transunet_ids_against_original_labels(tmp_path, capsys):
    to_transunet = {name: i for i, name in TRANSUNET_CLASSES.items()}
    ids = [to_transunet.get(name, 0) for name in SYNAPSE_CLASSES.values()]
    predicted = save(tmp_path / "a.nii.gz", stripes(ids, 1), TRANSUNET_CLASSES)
    truth = save(tmp_path / "b.nii.gz", stripes(SYNAPSE_CLASSES))
    assert main(["evaluate", str(predicted), str(truth)]) == 2
    assert "--truth-ids" in capsys.readouterr().err
    for way in ({"truth_ids": "synapse"}, {"protocol": "synapse"}):
        dice = [scores["dice"] for scores in evaluate(predicted, truth, **way).classes.values()]
        assert dice == pytest.approx([0.9] * 8)


def test_original_ids_against_transunets_files(tmp_path):
    original = {name: i for i, name in SYNAPSE_CLASSES.items()}
    ids = [original[name] for name in TRANSUNET_CLASSES.values()]
    save(tmp_path / "predicted/case0001.npy.h5", stripes([*ids, 5], 2), SYNAPSE_CLASSES, None)
    (tmp_path / "test_vol_h5").mkdir()
    with h5py.File(tmp_path / "test_vol_h5/case0001.npy.h5", "w") as file:
        file["label"] = file["image"] = stripes(TRANSUNET_CLASSES).astype(np.float32)
    evaluation = evaluate(tmp_path / "predicted", tmp_path / "test_vol_h5", "synapse")
    assert evaluation.class_names == TRANSUNET_CLASSES
    assert evaluation.mean["dice"] == pytest.approx(0.8)


def test_binary_pictures_are_one_class_however_they_were_saved(tmp_path):
    lesion = np.zeros((48, 64), np.uint8)
    lesion[11:37, 13:50] = 1
    for name, suffix in (("a", "jpg"), ("b", "png")):
        save_picture(tmp_path / f"predicted/{name}.png", lesion)
        save_picture(tmp_path / f"masks/{name}_segmentation.{suffix}", 255 * lesion)
    evaluation = evaluate(tmp_path / "predicted", tmp_path / "masks", "isic")
    assert list(evaluation.classes) == ["foreground"]
    assert (evaluation.mean["jaccard"], evaluation.distance_unit) == (1, "pixels")


def test_another_axis_order_is_aligned_and_another_origin_needs_trust(tmp_path):
    truth = save(tmp_path / "truth.nii", stripes([1, 2]))
    nibabel.load(truth).as_reoriented([[2, -1], [0, 1], [1, -1]]).to_filename(tmp_path / "a.nii")
    assert evaluate(tmp_path / "a.nii", truth).mean["hd95"] == 0
    moved = save(tmp_path / "moved.nii", stripes([1, 2]), affine=AFFINE + 5 * np.eye(4, k=3))
    with pytest.raises(LapformerError, match=r"moved\.nii.*truth\.nii.*--trust-grid"):
        evaluate(moved, truth)
    assert evaluate(moved, truth, trust_grid=True).mean["dice"] == 1


def test_an_input_is_never_overwritten(tmp_path):
    save_picture(tmp_path / "worst.png", np.eye(8, dtype=np.uint8))
    (tmp_path / "scores.json").write_text("{}")
    with pytest.raises(LapformerError, match="is an input"):
        evaluate(tmp_path / "worst.png", tmp_path / "worst.png", out=tmp_path)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("nowhere data/label", "does not exist"),
        ("predicted nowhere", "does not exist"),
        ("predicted/img0001.nii.gz other", "No name in"),
        ("predicted data/label --classes lung", "no class 'lung'"),
        ("predicted data/label --tolerance-mm=-1", "zero or more"),
        ("predicted data/label --out other/x.nii", "is a file"),
        ("predicted data/label --out out --images other", "No image in"),
        ("other/x.nii data/label/label0001.nii.gz", "does not lie on the grid"),
    ],
)
def test_mistakes_get_a_short_message(folders, tmp_path, monkeypatch, capsys, arguments, cause):
    save(tmp_path / "other/x.nii", stripes([1])[:9])
    monkeypatch.chdir(tmp_path)
    assert main(["evaluate", *arguments.split()]) == 2
    out, error = capsys.readouterr()
    assert not out and cause in error and error.count("\n") <= 2


def test_compare_pairs_cases_by_their_truth(folders, tmp_path, capsys):
    first, truth = folders
    for number in range(1, 7):
        save(tmp_path / f"better/{number}.nii.gz", stripes([1, 2, 3], number - 1))
    arguments = [str(path) for path in (first, tmp_path / "better", truth)]
    assert main(["compare", *arguments, "--json", "--out", str(tmp_path / "out")]) == 0
    out = capsys.readouterr().out
    dice = json.loads(out)["scores"]["dice"]
    assert dice["mean"]["interval"] == pytest.approx([0.1, 0.1])
    assert (dice["mean"]["p"], dice["classes"]["liver"]["p"]) == (2 / 32, 4 / 32)
    left_out = (tmp_path / "out/comparison.md").read_text().splitlines()[-1]
    assert left_out.startswith("Only in better, and left out:") and left_out.endswith("6, class 3.")
    assert "| Mean | 0.7000 | 0.8000 | 0.1000" in (tmp_path / "out/comparison.md").read_text()
    assert r"\toprule" in (tmp_path / "out/comparison.tex").read_text()


def test_a_class_invented_by_one_side_counts_against_it(tmp_path):
    names = {1: "liver", 2: "tumour"}
    truth, right = (save(tmp_path / name, stripes([1]), names) for name in ("t.nii", "r.nii"))
    wrong = save(tmp_path / "w.nii", stripes([1, 2]), names)
    assert compare(right, wrong, truth).scores["dice"]["classes"]["tumour"]["difference"] == -1
