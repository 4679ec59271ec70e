"""Finding the cases. Files are empty where names alone must decide."""

import json
import os
import re
import shlex

import numpy as np
import pytest
from dicom_series import write_ct_series
from small_datasets import checked, files_of, table, touch

from lapformer.data.layouts import find_dataset
from lapformer.errors import LapformerError
from lapformer.io import ReadOptions, read_image, write_mask
from lapformer.io.image import Mask


def offered(text):
    """The options on each line of a message, as a shell would read them."""
    lines = (shlex.split(line) for line in re.findall(r'--images ".*" --masks ".*"', str(text)))
    return [{"images": words[1], "masks": words[3]} for words in lines]


def for_cases(root, templates, numbers=(1, 2, 3)):
    rows = [
        tuple(template.replace("#", str(number)) for template in templates) for number in numbers
    ]
    touch(root, *sum(rows, ()))
    return rows


@pytest.mark.parametrize(
    ("image", "mask", "split"),
    [
        ("images/{}.jpg", "masks/{}_segmentation.png", None),
        ("images/é {}.v2.JPG", "labels/e\u0301 {}.v2.png", None),
        ("images/seg_{}.png", "masks/seg_{}.png", None),
        (
            "RawData/Training/img/img000{}.nii.gz",
            "RawData/Training/label/label000{}.nii.gz",
            "train",
        ),
        ("image_{}.nrrd", "label_0{}.nrrd", None),
        ("a{}.nrrd", "a{}.seg.nrrd", None),
        ("volume-{}.nii", "segmentation-{}.nii", None),
        ("val/images/{}.png", "val/masks/{}.png", "val"),
        ("images/test/{}.png", "annotations/test/{}.png", "test"),
        ("images/test/{}.png", "masks/{}.png", "test"),
        ("imagesVa/a{}.nii", "labelsVa/a{}.nii", "val"),
        ("Test400/a{}.jpg", "Test400-GT/a{}.bmp", "test"),
        ("KiTS19/images/a{}.nii", "KiTS19/masks/a{}.nii", None),
        ("volume_pt1/volume-{}.nii", "segmentations/segmentation-{}.nii", None),
        ("case_0{}/imaging.nii.gz", "case_0{}/segmentation.nii.gz", None),
        ("images/p{}/0.png", "masks/p{}/0.png", None),
        ("imagesTr/a{}_0000.nii.gz", "labelsTr/a{}.nii.gz", "train"),
        (
            "ISIC2018_Task1-2_Training_Input/ISIC_000000{}.jpg",
            "ISIC2018_Task1_Training_GroundTruth/ISIC_000000{}_segmentation.png",
            "train",
        ),
    ],
)
def test_folders_pair_without_a_script(tmp_path, image, mask, split):
    pairs = [(image.format(number), mask.format(number)) for number in range(3)]
    touch(tmp_path, *sum(pairs, ()), image.format(7), mask.format(8))
    for folder in {(tmp_path / name).parent for name in pairs[0]}:
        touch(folder, ".DS_Store", "._x.nii.gz", "Thumbs.db", "LICENSE.txt", "__MACOSX/a.png")
    dataset = find_dataset(tmp_path)
    assert files_of(dataset) == pairs
    assert {case.split for case in dataset.cases} == {split}
    assert [case.images[0].location for case in dataset.unlabelled] == [tmp_path / image.format(7)]
    assert [source.location for source in dataset.unpaired] == [tmp_path / mask.format(8)]


@pytest.mark.parametrize(
    ("files", "channels", "classes"),
    [
        (["images/a#.jpg", "masks/a#_segmentation.png"], (), ()),
        (["Train_Folder/img/T-#.tif", "Train_Folder/labelcol/T-#.png"], (), ()),
        (["training/images/2#_training.tif", "training/1st_manual/2#_manual1.gif"], (), ()),
        (
            ["lgg-segmentation/TCGA_#/TCGA_#_4.tif", "lgg-segmentation/TCGA_#/TCGA_#_4_mask.tif"],
            (),
            (),
        ),
        (["p#/t2.nii.gz", "p#/tumour_mask.nii.gz"], (), ()),
        (["p#/scan_77#.nrrd", "p#/Segmentation.seg.nrrd"], (), ()),
        (["ct_train_100#_image.nii.gz", "ct_train_100#_label.nii.gz"], (), ()),
        (["a#.nii.gz", "a#.nii.gz.seg.nrrd"], (), ()),
        (
            ["sub-0#/anat/sub-0#_T2w.nii", "derivatives/labels/sub-0#/anat/sub-0#_T2w_seg.nii"],
            (),
            (),
        ),
        (
            ["B-0#-000/B-0#-000-t1c.nii", "B-0#-000/B-0#-000-t2f.nii", "B-0#-000/B-0#-000-seg.nii"],
            ("t1c", "t2f"),
            (),
        ),
        (["p#/CTres.nii.gz", "p#/SUV.nii.gz", "p#/SEG.nii.gz"], ("CTres", "SUV"), ()),
        (["images/c#__CT.nii.gz", "images/c#__PT.nii.gz", "labels/c#.nii.gz"], ("CT", "PT"), ()),
        (["t1/c#.nii", "t2/c#.nii", "masks/c#.nii"], ("t1", "t2"), ()),
        (["imagesTr/a#_0000.png", "imagesTr/a#_0001.png", "labelsTr/a#.png"], ("0000", "0001"), ()),
        (
            ["s#/ct.nii", "s#/segmentations/rib_left_1.nii", "s#/segmentations/spleen.nii"],
            (),
            ("rib_left_1", "spleen"),
        ),
        (
            ["s#/ct.nii", "s#/segmentations/rectum.nii", "s#/segmentations/vertebrae_T1.nii"],
            (),
            ("rectum", "vertebrae_T1"),
        ),
        (["PET-CT-#/CT.nii", "PET-CT-#/PET.nii", "PET-CT-#/SEG.nii"], ("CT", "PET"), ()),
        (["s#/ct.nii", "s#/pet.nii", "s#/masks/organs.nii"], ("ct", "pet"), ()),
        (
            [
                "n#/images/n#.png",
                "n#/masks/0ab54c8812de77f0#.png",
                "n#/masks/f3c1d9e0aa417b65#.png",
            ],
            (),
            (),
        ),
    ],
)
def test_common_layouts_are_found_and_printed_as_patterns(tmp_path, files, channels, classes):
    rows = for_cases(tmp_path, files)
    found = table(tmp_path)
    (patterns,) = offered(found.patterns())
    for dataset in (found, table(tmp_path, **patterns)):
        assert files_of(dataset) == rows and not dataset.unlabelled + dataset.unpaired
        assert dataset.channel_names == channels
        assert tuple(dataset.legend.labels.names.values()) == classes


@pytest.mark.parametrize(
    ("files", "meant"),
    [
        (
            ["images/2#_training.tif", "1st_manual/2#_manual1.gif", "mask/2#_training_mask.gif"],
            [0, 1],
        ),
        (["images/#.png", "vessels/#.png", "mask/#.png"], [0, 1]),
        (["Image_0#L.jpg", "Image_0#L_1stHO.png", "Image_0#L_2ndHO.png"], [0, 1]),
        (["I0#/I0#_Dermoscopic_Image/I0#.bmp", "I0#/I0#_lesion/I0#_lesion.bmp"], [0, 1]),
        (["images/a#.png", "targets/a#.png"], [0, 1]),
        (["x/a#.png", "y/a#.png"], [0, 1]),
        (["c#/ct.nrrd", "c#/c#_eye.seg.nrrd", "c#/c#_lens.seg.nrrd"], [0, 1, 2]),
        (["a#.png", "a#_mask_1.png", "a#_mask_2.png"], [0, 2]),
        (["a#.png", "a#_mask_1.png", "a#_mask_2.png"], [0, 1, 2]),
        (["images/a#.png", "masks/disc/a#.png", "masks/cup/a#.png"], [0, 2, 1]),
        (["c#/imaging.nii", "c#/segmentation.nii", "c#/instances/kidney_annotation-1.nii"], [0, 1]),
        (["p#/ct.nii", "p#/masks/rater_a.nii", "p#/masks/rater_b.nii"], [0, 2]),
        (["p#/ct.nii", "p#/dose.nii", "p#/mask.nii"], [0, 2]),
        (["p#/ct.nii", "p#/dose.nii", "p#/mask.nii"], [0, 1, 2]),
    ],
)
def test_two_readings_are_a_stop_that_offers_both(tmp_path, files, meant):
    rows = for_cases(tmp_path, files)
    with pytest.raises(LapformerError) as stop:
        table(tmp_path)
    readings = [
        files_of(table(tmp_path, **each))
        for each in offered(stop.value)
        if each["masks"] != "{case}/seg.nii.gz"
    ]
    assert [tuple(row[index] for index in meant) for row in rows] in readings


@pytest.mark.parametrize(
    ("files", "classes"),
    [
        (["cxr/a#.png", "Masks/leftMask/a#.png", "Masks/rightMask/a#.png"], ["left", "right"]),
        (["p#/image.nii", "p#/mask_GTV-1.nii", "p#/mask_Lung-Left.nii"], ["GTV-1", "Lung-Left"]),
        (["p#/ct.nii", "p#/all_labels.nii", "p#/masks/a.nii", "p#/masks/b.nii"], ["a", "b"]),
    ],
)
def test_a_class_for_each_file_is_offered(tmp_path, files, classes):
    for_cases(tmp_path, files)
    with pytest.raises(LapformerError) as stop:
        table(tmp_path)
    (patterns,) = offered(re.findall(r".*a class for each file", str(stop.value))[0])
    assert list(table(tmp_path, **patterns).legend.labels.names.values()) == classes


def test_numbered_slices_in_numbered_folders(tmp_path):
    names = [f"{folder}/{number}.png" for folder in (0, 1, 10) for number in (0, 1, 10)]
    touch(tmp_path, *(f"{kind}/{name}" for name in names for kind in ("images", "masks")))
    dataset = table(tmp_path)
    assert sorted(files_of(dataset)) == [(f"images/{name}", f"masks/{name}") for name in names]
    assert dataset.patients.startswith("3 patients")


def test_unlabelled_channels_make_one_case_named_after_its_own_folder(tmp_path):
    for_cases(tmp_path, [f"TrainingData/BraTS/a#/a#_{part}.nii" for part in ("t1", "t2", "seg")])
    for_cases(tmp_path, [f"ValidationData/b#/b#_{part}.nii" for part in ("t1", "t2")])
    dataset = table(tmp_path)
    assert [(c.name, c.split) for c in dataset.cases] == [(f"a{n}", "train") for n in "123"]
    assert [(c.name, c.channels) for c in dataset.unlabelled] == [
        (f"b{n}", ("t1", "t2")) for n in "123"
    ]


@pytest.mark.parametrize(
    ("files", "images", "masks"),
    [
        (["a/x#.png", "b/x#.png"], "a", "b"),
        (["a/x#.png", "b/x#.png"], None, "b/"),
        (["a/x#.png", "masks/x#.png"], "./a/*.png", None),
        (["x#.png", "x#_a.png"], "{case}.png", "{case}_a.png"),
        (["x#.PNG", "x#_a.png"], "*.png", "*_a.png"),
        (["a/x#.v2.jpg", "b/x#.v2.png"], "a/{case}", "b\\{case}.*"),
        (["a/0#.png", "b/m_#.png"], "a/{case}.png", "b/m_{case}.png"),
        (
            ["a/c_#.nii", "b/c_#_left_kidney.nii", "b/c_#_liver.nii"],
            "a/{case}.nii",
            "b/{case}_{class}.nii",
        ),
        (["c_#_t1_ce.nii", "c_#_t2.nii", "m/c_#.nii"], "{case}_{channel}.nii", "m/{case}.nii"),
        (["c#_a.nii", "c#_b.nii", "c#_seg.nii"], "{case}_{channel}.nii", None),
        (["s#/deep/er/i.png", "s#/m.png"], "{case}/**/i.png", "{case}/m.png"),
        (["site#/i/1.png", "site#/m/1.png"], "*/i/{case}.png", "*/m/{case}.png"),
        (["p#/i/1.png", "p#/m/1.png"], "{patient}/i/{case}.png", "{patient}/m/{case}.png"),
        (["(a+b) [#].png", "(a+b) [#] m.png"], "(a+b) [{case}].png", "(a+b) [{case}] m.png"),
    ],
)
def test_patterns_say_any_layout(tmp_path, files, images, masks):
    rows = for_cases(tmp_path, files)
    dataset = table(tmp_path, images=images, masks=masks)
    assert files_of(dataset) == rows and not dataset.unlabelled + dataset.unpaired
    assert len({case.name for case in dataset.cases}) == 3 and not dataset.errors


def test_patterns_may_lead_out_of_the_data_set(tmp_path):
    for_cases(tmp_path, ["data/a#.png", "elsewhere/a#.png"])
    for masks in ("../elsewhere/{case}.png", str(tmp_path / "elsewhere")):
        dataset = table(tmp_path / "data", masks=masks)
        assert [case.name for case in dataset.cases] == ["a1", "a2", "a3"]


@pytest.mark.parametrize(
    ("images", "masks", "cause"),
    [
        ("{name}.png", "m", r"no field \{name\}"),
        ("*.tif", "m", r'"\*.tif" matches nothing.* such as .*a1_'),
        ("{case}_*.png", "m/{case}.png", r"several images.*\{channel\}"),
    ],
)
def test_a_wrong_pattern_says_why(tmp_path, images, masks, cause):
    for_cases(tmp_path, ["a#_x.png", "a#_y.png", "m/a#.png"], [1])
    with pytest.raises(LapformerError, match=cause):
        table(tmp_path, images=images, masks=masks)


def test_a_mask_never_falls_to_another_cases_image(tmp_path):
    for_cases(
        tmp_path, ["p#/CT_image.nii", "p#/CT_mask.nii", "p#/PET_image.nii", "p#/PET_mask.nii"]
    )
    touch(tmp_path, "p4/PET_image.nii", "p4/CT_mask.nii", "p5/1.png", "p5/2_mask.png")
    touch(tmp_path, "7.png", "7_2_mask.png")
    dataset = table(tmp_path)
    assert (len(dataset.cases), len(dataset.unlabelled), len(dataset.unpaired)) == (6, 3, 3)


def test_a_missing_channel_is_a_stop_unless_skipped(tmp_path):
    for_cases(tmp_path, ["p#/t1.nii", "p#/t2.nii", "p#/seg.nii"])
    (tmp_path / "p2/t2.nii").unlink()
    assert re.search(r"p2 \(t2\).*--skip-incomplete", table(tmp_path).errors[0])
    dataset = table(tmp_path, skip_incomplete=True)
    assert [case.name for case in dataset.cases] == ["p1", "p3"] and not dataset.errors


@pytest.mark.parametrize(
    "corrected", ["masks/a2.seg.nrrd", "masks/a2-label.nrrd", "images/a2_Segmentation.seg.nrrd"]
)
def test_a_correction_takes_the_place_of_the_first_mask(tmp_path, corrected):
    for_cases(tmp_path, ["images/a#.nii.gz", "masks/a#.nii.gz"])
    os.utime(tmp_path / "masks/a2.nii.gz", (0, 0))
    dataset = table(touch(tmp_path, corrected))
    assert [row[1:] for row in files_of(dataset)][:2] == [("masks/a1.nii.gz",), (corrected,)]
    assert "corrections (1)" in dataset.notes[0]


def test_the_last_of_two_corrections_counts(tmp_path):
    for_cases(tmp_path, ["images/a#.nii", "masks/a#.nii"])
    touch(tmp_path, "images/a2.seg.nrrd", "masks/a2.seg.nrrd")
    os.utime(tmp_path / "masks/a2.seg.nrrd", (0, 0))
    assert files_of(table(tmp_path))[1] == ("images/a2.nii", "images/a2.seg.nrrd")


@pytest.mark.parametrize("format", ["dicom-seg", "rtstruct"])
def test_a_correction_may_come_as_dicom(tmp_path, format):
    hounsfield = np.random.default_rng(0).integers(-99, 99, (8, 8, 3))
    for name in ("p1", "p2"):
        write_ct_series(tmp_path / "images" / name, hounsfield, np.eye(4))
        grid = read_image(tmp_path / "images" / name).geometry
        write_mask(Mask(np.uint8(hounsfield > 50), grid), tmp_path / f"masks/{name}.nii")
        os.utime(tmp_path / f"masks/{name}.nii", (0, 0))
    write_mask(Mask(np.uint8(hounsfield > 0), grid), tmp_path / "masks/export.dcm", format)
    checkup = checked(tmp_path)
    for each, threshold in zip(checkup.cases, (50, 0), strict=True):
        np.testing.assert_array_equal(checkup.survey.load(each)[1].array, hounsfield > threshold)


@pytest.mark.parametrize("name", ["p1.seg.nrrd", "p1.nii.gz", "p1.dcm"])
def test_a_mask_written_for_a_series_with_a_gap_is_its_mask(tmp_path, name):
    hounsfield = np.random.default_rng(0).integers(-99, 99, (8, 8, 6))
    write_ct_series(tmp_path / "images/p1", hounsfield, np.eye(4))[2].unlink()
    image = read_image(tmp_path / "images/p1", ReadOptions(allow_gaps=True))
    ids = np.uint8(image.array[0] > 50)
    write_mask(Mask(ids, image.geometry), tmp_path / "masks" / name)
    checkup = checked(tmp_path, allow_gaps=True)
    np.testing.assert_array_equal(checkup.survey.load(checkup.cases[0])[1].array, ids)


def test_our_own_results_inside_a_data_set_are_no_part_of_it(tmp_path):
    rows = for_cases(tmp_path, ["images/a#.png", "masks/a#.png"])
    for_cases(tmp_path, ["out/a#.png", "out/uncertainty/a#.npz", "out/volumes.csv"])
    dataset = table(tmp_path)
    assert files_of(dataset) == rows and not dataset.unlabelled


def test_names_may_give_the_split(tmp_path):
    for_cases(
        tmp_path, [f"{split}_#{end}.bmp" for split in ("train", "testA") for end in ("", "_anno")]
    )
    assert [case.split for case in table(tmp_path).cases] == ["test"] * 3 + ["train"] * 3


def test_test_cases_by_name_among_others_are_a_doubt(tmp_path):
    for_cases(tmp_path, [f"{name}#{end}.bmp" for name in ("a", "test") for end in ("", "_mask")])
    assert "test1, test2, test3" in table(tmp_path).doubts[0]


def test_splits_may_reuse_names(tmp_path):
    touch(
        tmp_path, *(f"{s}/{kind}/1.png" for s in ("train", "test") for kind in ("images", "masks"))
    )
    cases = find_dataset(tmp_path).cases
    assert [(case.name, case.patient) for case in cases] == [("test_1",) * 2, ("train_1",) * 2]


def test_a_manifest_lists_channels_and_may_spell_accents_either_way(tmp_path):
    touch(tmp_path, "\u00e9/t1.nii", "\u00e9/t2.nii", "m.nii")
    text = "image_t1,image_t2,mask\ne\u0301/t1.nii,\u00e9/t2.nii,m.nii"
    (tmp_path / "cases.csv").write_bytes(text.encode())
    (case,) = find_dataset(tmp_path).cases
    assert [source.name for source in case.images] == ["t1", "t2"]


def test_transunet(tmp_path):
    touch(tmp_path, "train_npz/case0005_slice012.npz", "test_vol_h5/case0001.npy.h5")
    assert [
        (c.name, c.patient, c.split, c.images[0].paths == c.masks[0].source.paths)
        for c in find_dataset(tmp_path).cases
    ] == [
        ("case0001", "case0001", "test", True),
        ("case0005_slice012", "case0005", "train", True),
    ]


def test_nnunet(tmp_path):
    touch(tmp_path, *(f"imagesTr/a_00{n}_000{c}.nii.gz" for n in (1, 2) for c in (0, 1)))
    touch(tmp_path, "labelsTr/a_001.nii.gz", "labelsTr/a_002.nii.gz", "imagesTs/a_003_0000.nii.gz")
    labels = {"background": 0, "kidney": 1, "tumour": 2, "ignore": 3}
    description = {"channel_names": {"0": "CT", "1": "T2"}, "labels": labels}
    (tmp_path / "dataset.json").write_text(json.dumps(description), encoding="utf-8-sig")
    (tmp_path / "splits_final.json").write_text('[{"train": ["a_001"], "val": ["a_002"]}]')
    dataset = find_dataset(tmp_path)
    assert [(case.name, len(case.images)) for case in dataset.cases] == [("a_001", 2), ("a_002", 2)]
    assert (dataset.legend.labels.names, dataset.legend.labels.ignore) == (
        {1: "kidney", 2: "tumour"},
        3,
    )
    assert dataset.channel_names == ("CT", "T2") and dataset.folds[0].val == ("a_002",)
    assert [(case.name, case.split) for case in dataset.unlabelled] == [("a_003", "test")]


def test_nnunets_own_rules_are_obeyed(tmp_path):
    for name in ("case", "case_0000"):
        touch(tmp_path, f"imagesTr/{name}_0000.nrrd", f"labelsTr/{name}.nrrd")
        touch(tmp_path, f"imagesTr/{name}_0000.png", f"labelsTr/{name}.png")
    description = {"channel_names": {"0": "CT"}, "labels": {"a": 1}, "file_ending": ".nrrd"}
    (tmp_path / "dataset.json").write_text(json.dumps(description))
    assert files_of(table(tmp_path)) == [
        ("imagesTr/case_0000.nrrd", "labelsTr/case.nrrd"),
        ("imagesTr/case_0000_0000.nrrd", "labelsTr/case_0000.nrrd"),
    ]

    listed = {
        "x": {"images": ["imagesTr/case_0000.png"], "label": str(tmp_path / "labelsTr/case.png")}
    }
    (tmp_path / "dataset.json").write_text(json.dumps(description | {"dataset": listed}))
    dataset = table(tmp_path)
    assert dataset.cases[0].name == "x"
    assert files_of(dataset) == [("imagesTr/case_0000.png", "labelsTr/case.png")]


def test_decathlon(tmp_path):
    touch(tmp_path, "imagesTr/a.nii.gz", "labelsTr/a.nii.gz")
    description = {
        "modality": {"0": "FLAIR", "1": "t1gd"},
        "labels": {"0": "background", "1": "oedema"},
        "training": [
            {"image": f"./imagesTr/{n}.nii.gz", "label": f"./labelsTr/{n}.nii.gz"} for n in "ab"
        ],
        "test": ["./imagesTs/c.nii.gz"],
    }
    (tmp_path / "dataset.json").write_text(json.dumps(description))
    dataset = find_dataset(tmp_path)
    assert files_of(dataset) == [("imagesTr/a.nii.gz", "labelsTr/a.nii.gz")]
    assert (dataset.legend.labels.names, dataset.channel_names) == (
        {1: "oedema"},
        ("FLAIR", "t1gd"),
    )
    assert "b.nii.gz does not exist" in dataset.broken[0]

    touch(tmp_path, "imagesTs/c.nii.gz", *(f"labelsTr/{name}.seg.nrrd" for name in "acd"))
    dataset = find_dataset(tmp_path)
    assert [row[1] for row in files_of(dataset)] == ["labelsTr/a.seg.nrrd", "labelsTr/c.seg.nrrd"]
    assert {case.split for case in dataset.cases} == {"train"}
    assert "does not list them (1): d.seg.nrrd" in dataset.notes[1]


@pytest.mark.parametrize(
    "text",
    [
        "image,mask,split,patient\nx/1.png,y/a.png,train,7\nx/2.png,y/b.png,val,8\n",
        "\ufeffImage;Mask;Split;Patient ID\r\n;;;\r\nx\\1.png; y\\a.png ;Training;7\r\n\r\n"
        '"x/2.png";y/b.png;VAL;8\r\n',
        "My study\n\nimage_id\tSubject\tlabel_path\timage_path\tset\n"
        "1\t7\ty/a.png\tx/1.png\ttrain\n2\t8\ty/b.png\tx/2.png\tvalidation",
    ],
)
def test_a_manifest_as_spreadsheets_save_it(tmp_path, text):
    touch(tmp_path, "x/1.png", "x/2.png", "y/a.png", "y/b.png")
    (tmp_path / "cases.csv").write_bytes(text.encode())
    (tmp_path / "diagnoses.csv").write_text("image,label\nx/1.png,melanoma\n")
    for path in (tmp_path, tmp_path / "cases.csv"):
        dataset = find_dataset(path)
        assert files_of(dataset) == [("x/1.png", "y/a.png"), ("x/2.png", "y/b.png")]
        assert [(case.split, case.patient) for case in dataset.cases] == [
            ("train", "7"),
            ("val", "8"),
        ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"image,mask,split\na.png,b.png,holdout", "line 2: the split 'holdout'"),
        (b"image,mask\na,1.png,b.png", "line 2 has more cells"),
        (b"image,mask\nc.png,b.png", r"line 2: .*c\.png does not exist"),
        (b"a.png,b.png", "needs a header"),
        (b"image,mask_1,mask_2\na.png,b.png,b.png", "several mask columns"),
        (b"image,mask\n\xe9.png,b.png", "CSV UTF-8"),
    ],
)
def test_an_unclear_manifest_is_refused(tmp_path, content, cause):
    touch(tmp_path, "a.png", "b.png")
    (tmp_path / "cases.csv").write_bytes(content)
    with pytest.raises(LapformerError, match=cause):
        find_dataset(tmp_path / "cases.csv")


def test_a_manifest_is_taken_at_its_word(tmp_path):
    for_cases(tmp_path, ["a#.nii", "b#.nii", "mask#.nii", "n#.nii"])
    rows = [
        f"a{n}.nii,mask{n}.nii,512,b{n}.nii,n{n}.nii,{who},61"
        for n, who in ((1, "n/a"), (2, "N/A"))
    ]
    header = "image_odd,image_t1,image_width,mask_liver,mask_node,patient_code,age"
    (tmp_path / "t.csv").write_text("\n".join([header, *rows, "a3.nii,mask3.nii,9,,,,"]))
    dataset = table(tmp_path / "t.csv")
    assert files_of(dataset)[0] == ("a1.nii", "mask1.nii", "b1.nii", "n1.nii")
    assert dataset.channel_names == ("odd", "t1") and len(dataset.unlabelled) == 1
    assert list(dataset.legend.labels.names.values()) == ["liver", "node"]
    assert (
        dataset.patients.startswith("2 patients")
        and "ignored: image_width, age." in dataset.notes[0]
    )


@pytest.mark.parametrize(
    ("series", "mask"),
    [("images/p{}", "masks/p{}.nii.gz"), ("p{}/CT", "p{}/seg.dcm"), ("p{}", "p{}/1.dcm")],
)
def test_dicom_series_pair_with_their_masks(tmp_path, series, mask):
    hounsfield = np.random.default_rng(0).integers(-99, 99, (8, 8, 3))
    for number in (1, 2):
        write_ct_series(tmp_path / series.format(number), hounsfield * number, np.eye(4))
        image = read_image(tmp_path / series.format(number))
        write_mask(
            Mask(np.uint8(image.array[0] > 50), image.geometry), tmp_path / mask.format(number)
        )
    checkup = checked(tmp_path)
    assert len(checkup.cases) == 2
    for image, labels in map(checkup.survey.load, checkup.cases):
        np.testing.assert_array_equal(labels.array, image.array[0] > 50)


def test_a_seg_of_another_series_is_not_paired_by_its_name(tmp_path):
    hounsfield = np.random.default_rng(0).integers(-99, 99, (8, 8, 3))
    for folder in ("data/images/p1", "other"):
        write_ct_series(tmp_path / folder, hounsfield, np.eye(4))
    image = read_image(tmp_path / "other")
    write_mask(Mask(np.uint8(image.array[0] > 50), image.geometry), tmp_path / "data/masks/p1.dcm")
    with pytest.raises(LapformerError, match="no image with a mask"):
        table(tmp_path / "data")


def test_a_refusal_says_what_was_seen(tmp_path):
    touch(tmp_path, "a.png", "b.png", "a.xml", "b.xml", "rest.zip")
    seen = r"a\.png, b\.png.*2 \.xml, 1 \.zip.*XML.*Unpack.*--images.*images/ and masks/"
    with pytest.raises(LapformerError, match=seen):
        find_dataset(tmp_path)


def test_the_synapse_preset_takes_the_raw_scans_alone(tmp_path):
    for kind in ("img", "label"):
        touch(tmp_path, *(f"RawData/Training/{kind}/{kind}00{n}.nii.gz" for n in ("01", "37")))
        touch(tmp_path, f"RegData/Training-Training/{kind}/0001/{kind}0037-0001.nii.gz")
    cases = table(tmp_path, preset="synapse").cases
    assert [(case.images[0].location.name, case.split) for case in cases] == [
        ("img0001.nii.gz", "test"),
        ("img0037.nii.gz", "train"),
    ]
