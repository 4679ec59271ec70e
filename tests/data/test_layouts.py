"""Finding the cases. Files are empty where names alone must decide."""

import json

import numpy as np
import pytest
from dicom_series import write_ct_series

from lapformer.data.layouts import find_dataset
from lapformer.data.loading import load_case
from lapformer.data.pairing import group_channels, pair
from lapformer.errors import LapformerError
from lapformer.io import Source, read_image, write_mask
from lapformer.io.image import Mask


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def named(*names):
    return [Source(name, (), "nifti") for name in names]


def files_of(dataset):
    return [
        tuple(
            source.location.relative_to(dataset.root).as_posix() for source in (*c.images, c.mask)
        )
        for c in dataset.cases
    ]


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
    assert {s.location for s in dataset.unpaired} == {
        tmp_path / image.format(7),
        tmp_path / mask.format(8),
    }


def test_splits_may_reuse_names(tmp_path):
    touch(
        tmp_path, *(f"{s}/{kind}/1.png" for s in ("train", "test") for kind in ("images", "masks"))
    )
    cases = find_dataset(tmp_path).cases
    assert [(case.name, case.patient) for case in cases] == [("test_1",) * 2, ("train_1",) * 2]


def test_a_folder_of_slices_is_one_patient(tmp_path):
    touch(tmp_path, *(f"{k}/k{p}/{n}.png" for k in ("img", "gt") for p in range(5) for n in (1, 2)))
    assert [case.patient for case in find_dataset(tmp_path).cases][:4] == ["k0", "k0", "k1", "k1"]


def test_a_manifest_lists_channels_and_may_spell_accents_either_way(tmp_path):
    touch(tmp_path, "\u00e9/t1.nii", "\u00e9/t2.nii", "m.nii")
    text = "image_t1,image_t2,mask\ne\u0301/t1.nii,\u00e9/t2.nii,m.nii"
    (tmp_path / "cases.csv").write_bytes(text.encode())
    (case,) = find_dataset(tmp_path).cases
    assert [source.name for source in case.images] == ["t1", "t2"]


def test_transunet(tmp_path):
    touch(tmp_path, "train_npz/case0005_slice012.npz", "test_vol_h5/case0001.npy.h5")
    assert [
        (c.name, c.patient, c.split, c.images == (c.mask,)) for c in find_dataset(tmp_path).cases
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
    assert (dataset.class_names, dataset.ignore_label) == ({1: "kidney", 2: "tumour"}, 3)
    assert (dataset.modalities, dataset.folds, dataset.unpaired) == (
        ("CT", "MR"),
        (("a_002",),),
        (),
    )

    labels["kidney"] = [1, 2]
    (tmp_path / "dataset.json").write_text(json.dumps(description))
    with pytest.raises(LapformerError, match="'kidney' is a region"):
        find_dataset(tmp_path)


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
    assert (dataset.class_names, dataset.modalities) == ({1: "oedema"}, ("MR", "MR"))
    assert "b.nii.gz does not exist" in dataset.errors[0]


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
        (b"image,mask\n\xe9.png,b.png", "CSV UTF-8"),
    ],
)
def test_an_unclear_manifest_is_refused(tmp_path, content, cause):
    touch(tmp_path, "a.png", "b.png")
    (tmp_path / "cases.csv").write_bytes(content)
    with pytest.raises(LapformerError, match=cause):
        find_dataset(tmp_path / "cases.csv")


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
    cases = find_dataset(tmp_path).cases
    assert len(cases) == 2
    for image, labels in map(load_case, cases):
        np.testing.assert_array_equal(labels.array, image.array[0] > 50)


def test_a_folder_without_pairs_says_what_is_expected(tmp_path):
    touch(tmp_path, "a.png", "b.png")
    with pytest.raises(LapformerError, match=r"a\.png, b\.png.*images/ and masks/"):
        find_dataset(tmp_path)


def test_predictions_pair_with_truth_and_nothing_is_guessed():
    predicted = named("img0001", "test0002", "liver_3_0000", "train0004", "x_5", "x_05")
    truth = named("label0001", "test0002_segmentation", "liver_3", "test0004", "x_005_mask")
    pairs, only_predicted, only_truth = pair(predicted, truth)
    assert set(pairs) == set(zip(predicted[:3], truth[:3], strict=True))
    assert (set(only_predicted), set(only_truth)) == (set(predicted[3:]), set(truth[3:]))


def test_numbered_files_are_channels_only_where_they_fit():
    def sizes(sources, channels):
        return [(name, len(group)) for name, group in group_channels(sources, channels)]

    assert sizes(named("a_0001", "a_0000", "b_0000", "c"), 2) == [("a", 2), ("b", 1), ("c", 1)]
    assert sizes(named("a_0000"), 1) == [("a_0000", 1)]
    assert [size for _, size in sizes(named(*(f"f_000{n}" for n in range(5))), 3)] == [1] * 5
