"""Reading and checking small data sets, and the awkward ones of `cases.py`."""

import json
import subprocess
import sys

import cv2
import nibabel as nib
import numpy as np
import pytest
from cases import photo, volume
from small_datasets import IDS, add_photo, add_volume, checked, table, voxels

from lapformer.api.check import check
from lapformer.cli import main
from lapformer.data.labelled import open_labelled
from lapformer.data.options import DataOptions
from lapformer.errors import LapformerError

ORGANS = [sum(int((volume(i)[1] == k).sum()) for i in range(6)) for k in (1, 2)]
SPOTS = [sum(int((photo(i)[1] == k).sum()) for i in range(6)) for k in (1, 2)]
BOTH_SPOTS = sum(int((photo(i)[1] > 0).sum()) for i in range(21, 27))
SECOND_SPOTS = sum(int((photo(i)[1] == 2).sum()) for i in range(3))
EVEN_SPOTS = sum(int((photo(i)[1] == 1).sum()) for i in (0, 2, 4))


@pytest.mark.parametrize(
    ("name", "path", "classes"),
    [
        ("organ_files", "data", {"liver": ORGANS[0], "spleen": ORGANS[1]}),
        ("organ_rows", "cases.csv", {"liver": ORGANS[0], "spleen": ORGANS[1]}),
        ("brats", "data", {"class 2": ORGANS[0], "class 4": ORGANS[1]}),
        ("cvat_colours", "data", {"naevus": SPOTS[0], "angioma": SPOTS[1]}),
        ("labelme_renumbered", "data", {"naevus": SPOTS[0], "angioma": SPOTS[1]}),
        ("second_mask", "data", {"foreground": SPOTS[0] + SECOND_SPOTS}),
        ("coco_polygons", "data", {"spot": 6 * 400}),
        ("gif_masks", "data", {"foreground": BOTH_SPOTS}),
        ("pet_ct", "data", {"tumour": ORGANS[0], "node": ORGANS[1]}),
        ("analyze_pairs", "data", {"class 1": ORGANS[0], "class 2": ORGANS[1]}),
        ("slicer_labelmap", "data", {"class 1": ORGANS[0] - 3, "class 2": ORGANS[1]}),
        ("monai_label", "data", {"class 1": ORGANS[0], "class 2": ORGANS[1]}),
        ("palette_per_file", "data", {"red": EVEN_SPOTS, "green": SPOTS[1]}),
        ("mixed_binary", "data", {"foreground": ORGANS[0]}),
        ("nnunet_names", "data", {"whole": sum(ORGANS), "core": ORGANS[1]}),
        ("scientific_tiff", "boolean", {"foreground": 600}),
        ("rtstruct", "data", {"GTV": 600}),
    ],
)
def test_awkward_data_is_read_as_it_is_and_its_table_gives_the_same(case, name, path, classes):
    folder = case(name)
    checkup = checked(folder / path, folder / "out")
    assert voxels(checkup) == classes and checkup.text().endswith("Ready to train.")
    assert len(checkup.cases) == (2 if name == "rtstruct" else 6)

    again = checked(checkup.table)
    assert again.labels == checkup.labels and again.split.by_name() == checkup.split.by_name()
    digests = [{n: f.digest for n, f in each.survey.facts.items()} for each in (checkup, again)]
    assert digests[0] == digests[1]


def test_colours_without_a_label_map_name_their_classes(case):
    data = case("cvat_colours") / "data"
    (data / "labelmap.txt").unlink()
    assert voxels(checked(data)) == {"#fa3253": SPOTS[0], "#33ddff": SPOTS[1]}


def test_a_coarser_channel_is_resampled_to_where_its_header_puts_it(case):
    data = open_labelled(case("pet_ct") / "data", DataOptions())
    image, mask = data.load(data.split.train[0])
    assert data.modalities == ("CT", "other") and image.array.shape == (2, 48, 48, 16)
    np.testing.assert_allclose(image.array[1, ::2, ::2], 0.5 + 6 * (mask.array[::2, ::2] == 1))


def test_channels_are_resampled_to_the_masks_grid_also_if_it_is_the_coarser(case):
    folder = case("pet_ct") / "data"
    for path in (folder / "labelsTr").iterdir():
        nib.save(nib.load(path).slicer[::2, ::2], path)
    data = open_labelled(folder, DataOptions())
    assert data.grid_channel == 1 and data.load(data.split.train[0])[0].array.shape[1] == 24


@pytest.mark.parametrize(
    ("name", "flag", "one_way", "classes", "other_way"),
    [
        (
            "white_background",
            "--background 255",
            {"background": 255},
            ["class 128", "class 0"],
            {"background": 0},
        ),
        (
            "black_on_white",
            "--background 255",
            {"background": 255},
            ["foreground"],
            {"background": 0},
        ),
        (
            "voc_void",
            "--ignore-label 255",
            {"ignore_label": 255},
            ["class 1", "class 2"],
            {"classes": "all"},
        ),
        (
            "instances",
            "--classes all=",
            {"classes": "all=nucleus"},
            ["nucleus"],
            {"classes": "all"},
        ),
        (
            "sparse_slices",
            "--unlabelled-slices ignore",
            {"unlabelled_slices": "ignore"},
            ["class 1", "class 2"],
            {"unlabelled_slices": "background"},
        ),
        (
            "odd_test_folders",
            "--other-split",
            {"other_split": "test"},
            ["foreground"],
            {"other_split": "train"},
        ),
    ],
)
def test_suspicious_labels_stop_until_an_option_settles_them(
    case, name, flag, one_way, classes, other_way
):
    data = case(name) / "data"
    with pytest.raises(LapformerError, match=flag):
        open_labelled(data, DataOptions())
    settled = checked(data, **one_way)
    assert not settled.errors + settled.doubts and list(voxels(settled)) == classes
    assert not checked(data, **other_way).errors


def test_what_the_settling_options_do(case):
    cup, rim = 149, 613 - 149  # discs of radius 7 and 14
    classes = checked(case("white_background") / "data", background=255).to_json()["classes"]
    assert {each["id"]: each["voxels"] for each in classes.values()} == {128: 10 * rim, 0: 10 * cup}
    cells = checked(case("instances") / "data", classes="all=nucleus")
    assert voxels(cells) == {"nucleus": 81 * sum(30 + 2 * i for i in range(8))}

    data = open_labelled(case("sparse_slices") / "data", DataOptions(unlabelled_slices="ignore"))
    ids = data.load(data.split.train[0])[1].array
    is_drawn = np.isin(ids, (1, 2)).any(axis=(0, 1))
    np.testing.assert_array_equal((ids == data.labels.ignore).all(axis=(0, 1)), ~is_drawn)

    splits = [each.split for each in table(case("odd_test_folders") / "data").cases]
    assert [splits.count(each) for each in ("train", "test", None)] == [5, 3, 3]


def test_a_field_of_view_is_never_the_class(case):
    data = case("drive_converted") / "data"
    with pytest.raises(LapformerError, match=r"(?s)(--masks .*(1st_manual|mask)/.*){2}"):
        checked(data)
    right = checked(data, masks="{split}/1st_manual/{case}_*.png")
    assert voxels(right) == {"foreground": BOTH_SPOTS}
    assert "field of view" in checked(data, masks="{split}/mask/{case}_mask.png").doubts[0]
    for path in (data / "training/1st_manual").iterdir():
        path.unlink()
    assert "field of view" in checked(data).errors[0]


def test_many_classes_are_not_taken_for_instances(tmp_path):
    for seed in range(8):
        ids = np.zeros_like(IDS)
        for class_id in range(1, 9 + seed % 4):
            ids[class_id, : class_id + seed % 2, 1:4] = class_id
        add_volume(tmp_path, f"a{seed}", seed, ids)
    assert not checked(tmp_path).errors


def test_a_scan_in_other_units_is_named(tmp_path):
    for seed in range(4):
        add_volume(tmp_path, f"a{seed}", seed)
    for path in tmp_path.glob("*/a2.*"):
        array = np.asarray(nib.load(path, mmap=False).dataobj)
        nib.save(nib.Nifti1Image(array, np.diag([100, 100, 100, 1])), path)
    assert "but not a2 (100 mm)" in checked(tmp_path).errors[0]


def test_facts(tmp_path):
    values = add_volume(tmp_path / "here", "a", 0, names={1: "left", 4: "right"})
    add_volume(tmp_path / "there", "b", 0)
    add_volume(tmp_path / "there", "c", 0, np.roll(IDS, 1))
    found, other = (checked(tmp_path / name).survey for name in ("here", "there"))
    facts = found.facts["a"]
    assert found.codebook.labels.names == {1: "left", 4: "right"}
    assert facts.class_voxels == {0: 1716, 1: 108, 4: 96} and not found.errors + found.doubts
    assert (facts.minimum[0], facts.maximum[0]) == (values.min(), values.max())
    assert facts.sample.shape == (1, 1000)
    assert facts.sample.mean() == pytest.approx(values.mean(), rel=0.2)
    np.testing.assert_array_equal(np.sort(facts.foreground_sample[0]), np.sort(values[IDS > 0]))
    assert facts.digest == other.facts["b"].digest != other.facts["c"].digest

    ignoring = checked(tmp_path / "here", ignore_label=4)
    assert (
        list(ignoring.labels.names) == [1]
        and ignoring.survey.facts["a"].foreground_sample.size == 108
    )


def test_the_planner_measures_in_the_same_read(tmp_path):
    for seed in range(3):
        add_volume(tmp_path / ("test" if seed else "train"), f"a{seed}", seed)
    data = open_labelled(tmp_path, DataOptions(), measure=lambda image, mask: mask.array.max())
    assert data.measured == {"a0": 4}


def test_all_faults_are_reported_at_once(tmp_path):
    for seed, name in enumerate(["good", "cut", "lone", "nan", "flat"]):
        values = add_volume(tmp_path, name, seed)
    add_volume(tmp_path, "moved", 6, origin=5)
    add_volume(tmp_path, "empty", 7, 0 * IDS)
    (tmp_path / "images/cut.nii").write_bytes((tmp_path / "images/cut.nii").read_bytes()[:900])
    (tmp_path / "masks/lone.nii.gz").unlink()
    nib.save(
        nib.Nifti1Image(np.where(IDS == 1, np.nan, values), np.eye(4)), tmp_path / "images/nan.nii"
    )
    nib.save(nib.Nifti1Image(0 * values, np.eye(4)), tmp_path / "images/flat.nii")
    (tmp_path / "masks/stray.nii.gz").write_bytes((tmp_path / "masks/good.nii.gz").read_bytes())
    (tmp_path / "dataset.json").write_text('{"labels": {"left": 1, "spleen": 2}}')
    checkup = checked(tmp_path)
    found = checkup.survey
    cut, moved = found.errors
    assert "cut.nii" in cut and "moved.nii.gz and" in moved and "5 mm" in moved
    endings = ("stray.nii.gz.", ": flat.", ": class 4.", ": empty.", ": nan.", ": spleen.")
    assert all(
        text.endswith(end) for text, end in zip(found.doubts + found.notes, endings, strict=True)
    )
    assert [case.name for case in checkup.dataset.unlabelled] == ["lone"]
    facts = found.facts["nan"]
    assert np.isfinite([*facts.sample[0], *facts.foreground_sample[0], *facts.maximum]).all()


def test_volumes_and_pictures_do_not_mix(tmp_path):
    add_volume(tmp_path, "a", 0)
    add_photo(tmp_path, "b.png", 1, 1)
    assert "mix volumes of 1 channel (a) and pictures (b)" in checked(tmp_path).survey.errors[0]


def test_copies_are_found_after_reencoding_and_reorienting(tmp_path):
    for name, seed in {"a.png": 0, "b.jpg": 0, "c.png": 1}.items():
        add_photo(tmp_path / "photos", name, seed)
    assert checked(tmp_path / "photos").survey.duplicates == (("a", "b"),)
    for name, seed in {"a": 0, "b": 0, "c": 1}.items():
        add_volume(tmp_path / "scans", name, seed)
    path = tmp_path / "scans/images/b.nii"
    nib.save(nib.load(path, mmap=False).as_reoriented([[2, -1], [0, 1], [1, -1]]), path)
    assert checked(tmp_path / "scans").survey.duplicates == (("a", "b"),)


def test_check_reports_and_draws_without_torch(tmp_path):
    for seed in range(3):
        add_volume(tmp_path / "data", f"a{seed}", seed, names={1: "left", 4: "right"})
    before = set((tmp_path / "data").rglob("*"))
    code = "import sys, lapformer.cli as c; sys.exit(c.main() or 'torch' in sys.modules)"
    command = [sys.executable, "-c", code, "check", tmp_path / "data", "--out", tmp_path / "out"]
    text = " ".join(subprocess.check_output(command, text=True).split())
    assert "Size 20 × 16 × 6 Spacing 1 × 1 × 1 mm" in text and "right 4 3 5.000%" in text
    assert cv2.imread(str(tmp_path / "out/contact_sheet.png")).std() > 0
    assert set((tmp_path / "data").rglob("*")) == before
    with pytest.raises(LapformerError, match="inside the data set"):
        check(tmp_path / "data", tmp_path / "data/out")


def test_check_fails_on_a_mismatch_unless_the_grid_is_trusted(tmp_path, capsys):
    add_volume(tmp_path / "data", "a", 0, origin=5)
    command = ["check", str(tmp_path / "data"), "--out", str(tmp_path / "out")]
    assert main(command) == 2 and "--trust-grid" in capsys.readouterr().out
    assert main([*command, "--trust-grid"]) == 0


def test_json_is_all_that_is_printed_also_after_a_stop(case, capsys):
    data = case("organ_files") / "data"
    assert main(["check", str(data), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    first = result["cases"][0]
    assert (first["name"], first["split"], first["patient"]) == ("s0000", "train", "s0000")
    assert first["images"] == [str(data / "s0000/ct.nii.gz")] and len(first["masks"]) == 2
    assert result["classes"]["spleen"]["id"] == 2 and result["errors"] == []

    assert main(["check", str(data), "--json", "--masks", "nowhere"]) == 2
    assert "matches nothing" in json.loads(capsys.readouterr().out)["errors"][0]


def test_a_doubt_withholds_ready_to_train_but_an_unlabelled_image_does_not(tmp_path):
    for seed in range(40):
        add_photo(tmp_path, f"a{seed}.png", seed)
        if seed > 2:
            (tmp_path / f"masks/a{seed}.png").unlink()
    text = checked(tmp_path).text()
    assert text.endswith("Ready to train.") and "37 (a10, a11, a12 and 34 more)" in text
    (tmp_path / "images/a0.png").unlink()
    assert "Ready to train" not in checked(tmp_path).text()


def test_the_known_duplicates_of_isic_2017(shared):
    known = {
        *(("test0504", "train0126"), ("test0465", "train0087"), ("train0360", "val0073")),
        *(("test0487", "val0084"), ("test0035", "test0486"), ("test0462", "test0579")),
    }
    checkup = checked(shared / "data/isic2017")
    found = checkup.survey
    assert len(found.facts) == 2750 and list(checkup.labels.names) == [255] and not found.errors
    assert known <= set(found.duplicates) and sum(map(len, found.duplicates)) <= 24


def test_hippocampus(shared):
    data = open_labelled(shared / "data/hippocampus", DataOptions())
    assert (data.classes, data.modalities) == ({1: "Anterior", 2: "Posterior"}, ("MR",))
    found = data.survey
    assert len(found.facts) == 80 and not found.doubts + found.notes + found.duplicates
