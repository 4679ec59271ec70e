"""Masks in every form, decoded into one set of ids for training and for scoring."""

import base64
import io
import json
import shutil

import numpy as np
import PIL.Image
import pytest
from cases import ball, photo, png, volume
from pycocotools import mask as coco
from small_datasets import IDS, add_photo, add_volume, checked, voxels

from lapformer.data.masks import find_masks, open_masks, pair_cases
from lapformer.data.options import DataOptions
from lapformer.errors import LapformerError
from lapformer.io import read_mask, write_mask
from lapformer.io.image import Geometry, Mask

DISC = ball((96, 96), (40, 50), 20)
WHITE = DISC * np.uint8(255)
HEART = np.select([IDS == 1, IDS == 4], [200, 500]).astype(np.uint16)
DRAWN = np.select([IDS == 1, IDS == 4], [2, 1]).astype(np.uint8)  # the same, in drawing order


def decoded(path, predicted=False, **options):
    """(labels, each case's ids), as `evaluate` reads them."""
    options = DataOptions(**options)
    dataset = find_masks(path, options, predicted)
    masks = open_masks(dataset, dataset.cases, options, predicted)
    return masks.labels, {case.name: masks.read(case).array for case in dataset.cases}


def test_every_version_of_a_binary_mask_gives_the_same_labels(tmp_path):
    for mode in ("1", "L", "LA", "RGB", "RGBA", "P"):
        PIL.Image.fromarray(WHITE).convert(mode).save(tmp_path / f"{mode}.png")
    png(tmp_path / "ones.png", DISC.astype(np.uint8))
    png(tmp_path / "deep.png", DISC * np.uint16(65535))
    png(tmp_path / "bitmap.bmp", WHITE)
    png(tmp_path / "alpha.png", np.dstack([np.full_like(WHITE, 255)] * 3 + [WHITE]))
    for step in range(3):
        labels, masks = decoded(tmp_path)
        assert labels.names == {255: "foreground"}
        for name, ids in masks.items():
            np.testing.assert_array_equal(ids, WHITE, name)
        if step == 0:
            png(tmp_path / "lossy.jpg", WHITE, quality=75)
            png(tmp_path / "once lossy.png", np.array(PIL.Image.open(tmp_path / "lossy.jpg")))
        else:
            png(tmp_path / "red.png", np.dstack([WHITE, 0 * WHITE, 0 * WHITE]))


def test_a_binary_class_takes_its_declared_id(tmp_path):
    for seed, foreground in enumerate([255, 255, 1]):
        add_photo(tmp_path, f"{seed}.png", seed, foreground)
    assert checked(tmp_path).labels.names == {255: "foreground"}
    (tmp_path / "dataset.json").write_text('{"labels": {"background": 0, "lesion": 1}}')
    assert checked(tmp_path).labels.names == {1: "lesion"}
    assert {ids.max() for ids in decoded(tmp_path / "masks")[1].values()} == {1}


@pytest.mark.parametrize(
    ("nifti_names", "segment_names", "classes", "names"),
    [
        (
            {200: "wall", 500: "Left cavity"},
            {2: "Wall", 1: "cavity_left"},
            None,
            ["wall", "Left cavity"],
        ),
        ({}, {2: "Segment_200", 1: "Segment_500"}, None, ["class 200", "class 500"]),
        ({}, {2: "class 200", 1: "class 500"}, None, ["class 200", "class 500"]),
        ({}, {2: "wall", 1: "cavity"}, "200=wall,500=cavity", ["wall", "cavity"]),
    ],
)
def test_corrections_are_matched_by_name(tmp_path, nifti_names, segment_names, classes, names):
    add_volume(tmp_path, "a", 0, HEART, nifti_names)
    add_volume(tmp_path, "b", 1, DRAWN, segment_names, suffix=".seg.nrrd")
    checkup = checked(tmp_path, classes=classes)
    assert checkup.labels.names == dict(zip((200, 500), names, strict=True))
    for each in checkup.cases:
        np.testing.assert_array_equal(checkup.survey.load(each)[1].array, HEART)


def test_names_that_cannot_be_matched_to_bare_ids_are_a_stop(tmp_path):
    add_volume(tmp_path, "a", 0, HEART)
    add_volume(tmp_path, "b", 1, DRAWN, {2: "wall", 1: "cavity"}, suffix=".seg.nrrd")
    assert '--classes "200=' in checked(tmp_path).errors[0]


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".seg.nrrd"])
def test_a_correction_that_is_numbered_anew_without_names_is_a_stop(tmp_path, suffix):
    for seed in range(2):
        add_volume(tmp_path, f"a{seed}", seed, HEART)
    names = {1: "Segment_1", 2: "Segment_2"} if suffix == ".seg.nrrd" else {}
    add_volume(tmp_path, "b", 2, DRAWN, names, suffix=suffix)
    assert "has the ids 1, 2, and other masks have 200, 500" in checked(tmp_path).errors[0]
    joined = checked(tmp_path, classes="2+200=wall,1+500=cavity")
    assert voxels(joined) == {"wall": 3 * 108, "cavity": 3 * 96} and not joined.errors


@pytest.mark.parametrize("mode", ["P", "RGB", "RGBA"])
@pytest.mark.parametrize("values", [[0, 1, 1], [0, 128, 255], [[0, 0, 0], [255, 0, 0], [0, 9, 0]]])
def test_a_draft_that_was_painted_over_is_known_by_its_colours(tmp_path, values, mode):
    for seed in range(4):
        png(tmp_path / f"images/{seed}.png", photo(seed)[0])
        png(tmp_path / f"masks/{seed}.png", np.uint8(values)[photo(seed)[1]])
    before = checked(tmp_path)
    write_mask(before.survey.load(before.cases[0])[1], tmp_path / "masks/0.png")
    PIL.Image.open(tmp_path / "masks/0.png").convert(mode).save(tmp_path / "masks/0.png")
    after = checked(tmp_path)
    assert voxels(after) == voxels(before) and not after.errors


def test_a_correction_in_a_colour_of_its_own_is_a_stop(tmp_path):
    for seed in range(3):
        add_photo(tmp_path, f"{seed}.png", seed, 1)
    png(tmp_path / "masks/0.png", np.uint8([[0, 0, 0], [200, 90, 0]])[np.eye(96, 128, dtype=int)])
    assert "--classes 200+1=NAME" in checked(tmp_path).errors[0]


@pytest.mark.parametrize(
    "name",
    [
        "s0001/segmentations/liver.seg.nrrd",
        "s0001/segmentations/liver-label.nrrd",
        "s0001/segmentations/s0001.seg.nrrd",
        "s0009/segmentations/s0009.nii.gz",
        "s0009/mask.nii.gz",
    ],
)
def test_corrections_among_files_of_classes(case, name):
    data = case("organ_files") / "data"
    before, ids = voxels(checked(data)), volume(1)[1]
    if name.startswith("s0009"):
        shutil.move(data / "s0001", data / "s0009")
        shutil.rmtree(data / "s0009/segmentations")
    grid = Geometry(ids.shape, np.diag([2.0, 2, 3, 1]))
    ids[ids == 1] = 0
    ids[:2, :2, :2] = 1
    whole, alone = Mask(ids, grid, {1: "liver", 2: "spleen"}), Mask(np.uint8(ids == 1), grid)
    write_mask(alone if "liver" in name else whole, data / name)
    liver = before["liver"] - np.count_nonzero(volume(1)[1] == 1) + 8
    assert voxels(checked(data)) == {"liver": liver, "spleen": before["spleen"]}


def test_files_of_classes_among_label_maps_are_matched_by_name_alone(tmp_path):
    names, ids = {1: "spleen", 2: "liver"}, np.minimum(IDS, 2)
    for seed in range(3):
        add_volume(tmp_path, f"a{seed}", seed, ids, names)
    (tmp_path / "masks/a2.nii.gz").unlink()
    write_mask(Mask(ids, Geometry(IDS.shape, np.eye(4)), names), tmp_path / "masks/a2", "per-class")
    assert voxels(checked(tmp_path)) == {"spleen": 3 * 108, "liver": 3 * 96}
    for seed in range(2):
        add_volume(tmp_path, f"a{seed}", seed, ids)
    assert "Say which is which" in checked(tmp_path).errors[0]


def test_one_file_in_each_cases_folder_may_be_a_label_map(tmp_path):
    for name in ("p1", "p2"):
        write_mask(Mask(IDS, Geometry(IDS.shape, np.eye(4))), tmp_path / name / "total.nii")
    masks = decoded(tmp_path, predicted=True)[1]
    np.testing.assert_array_equal([masks["p1"], masks["p2"]], [IDS, IDS])


def test_declared_names_win_over_other_words_for_the_same_ids(tmp_path):
    add_volume(tmp_path, "a", 0, names={1: "smooth", 4: "rough"})
    (tmp_path / "dataset.json").write_text('{"labels": {"background": 0, "liver": 1}}')
    assert checked(tmp_path).labels.names == {1: "liver", 4: "class 4"}


def test_one_named_class_is_the_one_bare_class(tmp_path):
    add_volume(tmp_path, "a", 0, (IDS == 1) * np.uint8(255))
    add_volume(tmp_path, "b", 1, np.uint8(IDS == 1), {1: "tumour"}, suffix=".seg.nrrd")
    assert voxels(checked(tmp_path)) == {"tumour": 216}


def test_a_label_file_names_the_ids(tmp_path):
    add_volume(tmp_path, "a", 0)
    lines = ['0 0 0 0 0 0 0 "Clear Label"', '1 255 0 0 1 1 1 "liver"', '4 0 9 0 1 1 1 "node"']
    (tmp_path / "snap.txt").write_text("\n".join(lines))
    assert voxels(checked(tmp_path)) == {"liver": 108, "node": 96}


def test_files_of_classes_that_overlap_are_structures(tmp_path):
    for number in range(2):
        png(tmp_path / f"p{number}/image.png", photo(number)[0])
        png(tmp_path / f"p{number}/masks/disc.png", WHITE)
    cup = ball((96, 96), (40, 50), 5)
    png(tmp_path / "p1/masks/cup.png", cup.astype(np.uint8))
    checkup = checked(tmp_path)
    assert voxels(checkup) == {"cup": cup.sum(), "disc": 2 * DISC.sum()}
    only_disc = checked(tmp_path, classes="disc")
    assert not only_disc.labels.structures and voxels(only_disc) == {"disc": 2 * DISC.sum()}


def test_a_white_background_among_colours(tmp_path):
    for seed in range(3):
        rgb, ids = photo(seed)
        png(tmp_path / f"images/{seed}.png", rgb)
        png(tmp_path / f"masks/{seed}.png", np.uint8([[255] * 3, [255, 0, 0], [0, 0, 0]])[ids])
    assert "--background 255" in checked(tmp_path).errors[0]
    sizes = [sum((photo(seed)[1] == k).sum() for seed in range(3)) for k in (1, 2)]
    assert voxels(checked(tmp_path, background=255)) == {"red": sizes[0], "class 0": sizes[1]}


def test_coco_as_tools_export_it(tmp_path):
    for name in ("A.JPG", "b.jpg", "c.jpg", "d.jpg", "unlisted.jpg"):
        png(tmp_path / "pictures" / name, photo(ord(name[0]))[0], format="JPEG")
    packed = coco.encode(np.asfortranarray(DISC.astype(np.uint8)))
    outlines = [
        (0, 5, [[0, 0, 10, 0, 10, 10, 0, 10]]),
        (1, 7, {"size": [96, 96], "counts": packed["counts"].decode()}),
        (2, 5, {"size": [96, 96], "counts": [96, 30, 96 * 96 - 126]}),
    ]
    content = {
        "images": [
            {"id": number, "file_name": f"gone\\{name}.jpg", "height": 96, "width": 96}
            for number, name in enumerate("abcd")
        ],
        "annotations": [
            {"image_id": i, "category_id": k, "segmentation": s} for i, k, s in outlines
        ],
        "categories": [
            {"id": 0, "name": "all"},
            {"id": 5, "name": "Spot"},
            {"id": 7, "name": "spot"},
        ],
    }
    (tmp_path / "instances_train.json").write_text(json.dumps(content))
    checkup = checked(tmp_path)
    masks = [checkup.survey.load(each)[1].array for each in checkup.cases]
    assert checkup.labels.names == {5: "Spot"} and len(checkup.dataset.unlabelled) == 1
    assert [np.count_nonzero(each) for each in masks] == [100, DISC.sum(), 30, 0]
    assert masks[1][DISC].all() and masks[2][:30, 1].all()
    assert {each.split for each in checkup.dataset.cases} == {"train"}

    for wrong, cause in [
        ([], "no outline"),
        ({"size": [96, 96], "counts": [9999]}, "add up"),
        ([[0, 0, 1e9, 0, 5, 5]], "far outside"),
    ]:
        content["annotations"][0]["segmentation"] = wrong
        (tmp_path / "instances_train.json").write_text(json.dumps(content))
        assert cause in checked(tmp_path).errors[0]


def test_labelme_shapes(tmp_path):
    patch = io.BytesIO()
    PIL.Image.fromarray(np.eye(4, dtype=np.uint8)).save(patch, "PNG")
    shapes = {
        "a": [
            {"label": "mole", "points": [[10, 5], [19, 5], [19, 9], [10, 9]]},
            {"label": "scar", "points": [[19, 9], [18, 5]], "shape_type": "rectangle"},
        ],
        "b": [
            {"label": "scar", "points": [[50, 40], [53, 44]], "shape_type": "circle"},
            {
                "label": "scar",
                "points": [[1, 2], [4, 5]],
                "shape_type": "mask",
                "mask": base64.b64encode(patch.getvalue()).decode(),
            },
        ],
        "c": [],
    }
    for name, drawn in shapes.items():
        png(tmp_path / f"{name}.jpg", photo(ord(name))[0])
        content = {"shapes": drawn, "imagePath": "..\\old.jpg", "imageHeight": 96, "imageWidth": 96}
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    checkup = checked(tmp_path)
    a, b, c = (checkup.survey.load(each)[1].array for each in checkup.cases)
    assert checkup.labels.names == {1: "mole", 2: "scar"} and not c.any()
    assert (a[5:10, 10:18] == 1).all() and (a[5:10, 18:20] == 2).all() and (a > 0).sum() == 50
    assert (b[ball(b.shape, (40, 50), 5)] == 2).all() and (b[2:6, 1:5] == 2 * np.eye(4)).all()


def test_predictions_keep_their_own_background_or_take_the_truths(case):
    folder = case("black_on_white")
    truth = decoded(folder / "data/masks", background=255)[1]["p0"]
    np.testing.assert_array_equal(truth > 0, photo(0)[1] == 1)
    assert (decoded(folder / "wrong", True, background=255)[1]["p0"] > 0).mean() < 0.1

    png(folder / "others/p0.png", np.uint8(truth > 0))
    ours = Mask(truth, Geometry(truth.shape), {255: "foreground"}, background=255)
    write_mask(ours, folder / "ours/p0.png")
    for name in ("others", "ours"):
        np.testing.assert_array_equal(
            decoded(folder / name, True, background=255)[1]["p0"] > 0, truth > 0
        )
    np.testing.assert_array_equal(read_mask(folder / "ours/p0.png").array, truth)
    with pytest.raises(LapformerError, match="--background 255"):
        decoded(folder / "data/masks")


@pytest.mark.parametrize("count", [1, 2])
def test_a_folder_of_class_files_for_each_case_is_one_mask(tmp_path, count):
    mask = Mask(IDS, Geometry(IDS.shape, np.eye(4)), {1: "rib_left_1", 4: "liver"})
    for number in range(count):
        write_mask(mask, tmp_path / f"s{number}", "per-class")
    labels, masks = decoded(tmp_path, predicted=True)
    assert list(masks) == ["s0", "s1"][:count]
    np.testing.assert_array_equal(masks["s0"] == labels.ids_of("rib_left_1")[0], IDS == 1)


def test_predictions_find_their_truth_by_any_of_its_names(tmp_path):
    for split, seed in (("train", 0), ("test", 1)):
        add_photo(tmp_path / "data" / split, "1.png", seed)
    for name in ("a/test_1.png", "a/train_1.png", "b/1.png"):
        png(tmp_path / name, WHITE)

    def paired(predicted, truth):
        sides = [
            find_masks(tmp_path / predicted, DataOptions(), True),
            find_masks(tmp_path / truth, DataOptions()),
        ]
        pairs = pair_cases(*(side.cases for side in sides))[0]
        return [(said.name, meant.images[0].location.parts[-3]) for said, meant in pairs]

    assert paired("a", "data") == [("test_1", "test"), ("train_1", "train")]
    assert paired("a", "data/test") == paired("a", "data/test/masks") == [("test_1", "test")]
    assert paired("b", "data/test") == [("1", "test")] and paired("b", "data") == []
