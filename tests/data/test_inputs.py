"""The cases that `predict` finds."""

import pytest
from cases import photo, png
from small_datasets import add_photo, checked, table, touch

import lapformer
from lapformer.data.inputs import find_inputs
from lapformer.data.options import DataOptions
from lapformer.data.pairing import pair
from lapformer.data.splits import split_cases
from lapformer.errors import LapformerError
from lapformer.io import Source


def found(*paths, options=None, **more):
    inputs = find_inputs(paths, options or DataOptions(), **more)
    files = {case.name: [image.location.name for image in case.images] for case in inputs.cases}
    return files, inputs.errors


def test_each_split_of_a_data_set(tmp_path):
    for name in (*(f"train/{{}}/{number}.png" for number in range(6)), "test/{}/1.png"):
        touch(tmp_path, name.format("images"), name.format("masks"))
    touch(tmp_path, "train/images/new.png", "test/images/2.png")
    parts = {s: list(found(tmp_path, split=s)[0]) for s in ("train", "val", "test", "unlabelled")}
    assert parts["test"] == ["test_1", "test_2"] and parts["unlabelled"] == ["new", "test_2"]
    held = split_cases(table(tmp_path), DataOptions())
    assert parts["val"] == [case.name for case in held.val] and len(parts["train"]) == 5
    assert len(found(tmp_path)[0]) == 9
    with pytest.raises(LapformerError, match=r"no val case\. It has: train, unlabelled"):
        found(tmp_path / "test", split="val")


def test_predict_and_evaluate_find_the_validation_cases_that_train_holds_back(tmp_path):
    for number, seed in enumerate([0, 1, 2, 3, 4, 5, 4]):
        add_photo(tmp_path / "data", f"c{number}.png", seed)
    held = [case.name for case in checked(tmp_path / "data").split.val]
    assert list(found(tmp_path / "data", split="val")[0]) == held == ["c4", "c6"]
    scores = lapformer.evaluate(tmp_path / "data/masks", tmp_path / "data", split="val")
    assert [case.name for case in scores.cases] == held


def test_masks_are_never_inputs_even_where_their_meaning_is_in_doubt(case):
    cine = found(case("cine_4d") / "data/training/patient001")[0]
    assert list(cine) == ["patient001_4d", "patient001_frame01", "patient001_frame04"]
    assert list(found(case("drive_converted") / "data")[0]) == [
        f"{n}_training" for n in range(21, 27)
    ]


def test_a_scan_that_is_only_called_like_a_mask_is_an_input(tmp_path):
    assert list(found(touch(tmp_path, "open_label_1.nii", "b.nii"))[0]) == ["b", "open_label_1"]


def test_channels_come_in_the_models_order(case):
    folder, names = case("brats_predict"), ("t1", "t1ce", "t2", "flair")
    first = folder / "data/BraTS20_Training_001"
    wanted = {first.name: [f"{first.name}_{name}.nii.gz" for name in names]}
    model = {"channel_names": names, "channels": 4}
    for path in (folder / "cases.csv", folder / "data"):
        files, errors = found(path, **model)
        assert len(files) == 6 and wanted.items() <= files.items() and not errors
    assert found(first, **model) == (wanted, ())
    assert found(first, channel_names=["T2"])[0] == {first.name: wanted[first.name][2:3]}

    (first / f"{first.name}_seg.nii.gz").unlink()
    assert found(first, **model) == found(*first.iterdir(), **model) == (wanted, ())
    assert wanted.items() <= found(folder / "data", **model)[0].items()
    (first / f"{first.name}_t2.nii.gz").unlink()
    assert "the model needs t1, t1ce, t2, flair" in found(first, **model)[1][0]


def test_channels_named_alone_in_each_patients_folder(tmp_path):
    touch(tmp_path, *(f"p{n}/{name}.nii" for n in (1, 2) for name in ("ct", "pet")))
    model = {"channel_names": ("PET", "CT"), "channels": 2}
    assert found(tmp_path, **model)[0] == {name: ["pet.nii", "ct.nii"] for name in ("p1", "p2")}
    assert list(found(tmp_path / "p1", **model)[0]) == ["p1"]


def test_numbered_files_are_channels_only_where_they_fit(tmp_path):
    touch(tmp_path, "two/a_0001.nii", "two/a_0000.nii", "two/c.nii")
    for names in ((), ("CT", "PET")):
        files = found(tmp_path / "two", channels=2, channel_names=names)[0]
        assert files == {"a": ["a_0000.nii", "a_0001.nii"], "c": ["c.nii"]}
    assert len(found(tmp_path / "two")[0]) == 3
    touch(tmp_path, *(f"frames/f_000{n}.nii" for n in range(5)))
    assert len(found(tmp_path / "frames", channels=3)[0]) == 5
    for number in range(3):
        png(tmp_path / f"photos/IMG_000{number}.jpg", photo(number)[0])
    assert len(found(tmp_path / "photos", channels=3)[0]) == 3


def test_a_manifest_or_a_pattern_of_images_alone(tmp_path):
    touch(tmp_path, "a/x.nii", "b/x.nii", "b/y.nii")
    (tmp_path / "new.csv").write_text("image,age\na/x.nii,3\nb/x.nii,4")
    assert list(found(tmp_path / "new.csv")[0]) == ["a_x", "b_x"]
    assert list(found(tmp_path, options=DataOptions(images="{case}/x.nii"))[0]) == ["a", "b"]


def test_predictions_pair_with_truth_and_nothing_is_guessed():
    def named(*names):
        return [Source(name, (), "nifti") for name in names]

    predicted = named("img0001", "test0002", "liver_3_0000", "train0004", "x_5", "x_05")
    truth = named("label0001", "test0002_segmentation", "liver_3", "test0004", "x_005_mask")
    pairs, only_predicted, only_truth = pair(predicted, truth)
    assert set(pairs) == set(zip(predicted[:3], truth[:3], strict=True))
    assert (set(only_predicted), set(only_truth)) == (set(predicted[3:]), set(truth[3:]))
