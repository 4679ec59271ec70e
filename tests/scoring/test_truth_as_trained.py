"""A model that has learned its labels perfectly scores 1, in whatever form they are kept."""

import json

import cv2
import nibabel
import numpy as np
import PIL.Image
import pytest
from helpers import TINY
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import lapformer
from lapformer.data.labelled import open_labelled
from lapformer.data.options import DataOptions
from lapformer.io import write_mask
from lapformer.io.image import Geometry, Mask

NAMES = ("liver", "left kidney", "tumour")
COLOURS = np.uint8([(0, 0, 0), (255, 0, 0), (10, 200, 90), (0, 0, 255)])
FORMS = {}


def form(write):
    """Each writes one case's class numbers 0..3, and returns any options that it needs."""
    FORMS[write.__name__] = write
    return write


def volume(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.Nifti1Image(array, np.eye(4)).to_filename(path)


def picture(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    PIL.Image.fromarray(array).save(path)


@form
def large_ids(path, numbers, random):
    volume(path.with_suffix(".nii"), np.uint16([0, 200, 500, 600])[numbers])


@form
def ones_and_whites(path, numbers, random):
    volume(path.with_suffix(".nii"), (numbers > 0) * random.choice(np.uint8([1, 255])))


@form
def merged(path, numbers, random):
    volume(path.with_suffix(".nii"), numbers)
    return {"classes": ("1", "2+3=kidney")}


@form
def nested_by_choice(path, numbers, random):
    volume(path.with_suffix(".nii"), numbers)
    return {"classes": ("1-3=whole", "3=core")}


@form
def ignored(path, numbers, random):
    volume(path.with_suffix(".nii"), numbers)
    return {"ignore_label": 3}


@form
def declared_regions(path, numbers, random):
    volume(path.with_suffix(".nii"), numbers)
    labels = {"background": 0, "whole": [1, 2, 3], "core": [2, 3], "enhancing": 3}
    (path.parents[2] / "dataset.json").write_text(json.dumps({"labels": labels}))


@form
def segments_in_any_order(path, numbers, random):
    ids = np.uint8([0, *random.permutation(3) + 1])
    names = {int(ids[n]): NAMES[n - 1] for n in np.unique(numbers)[1:]}
    mask = Mask(ids[numbers], Geometry(numbers.shape, np.eye(4)), names)
    write_mask(mask, path.with_suffix(".seg.nrrd"))


@form
def overlapping_files(path, numbers, random):
    for name, inside in zip(NAMES, (numbers % 2, numbers == 2, numbers == 3), strict=True):
        if inside.any():
            volume(path / f"{name}.nii", inside.astype(np.uint8))
    return {"images": "{split}/images/{case}.nii", "masks": "{split}/masks/{case}/{class}.nii"}


@form
def picture_of_colours(path, numbers, random):
    picture(path.with_suffix(".png"), COLOURS[numbers[..., 1]])


@form
def picture_on_white(path, numbers, random):
    picture(path.with_suffix(".png"), np.uint8([255, 0, 100, 170])[numbers[..., 1]])
    return {"background": 255}


@form
def picture_as_jpeg(path, numbers, random):
    picture(path.with_suffix(".jpg"), np.uint8(255 * (numbers[..., 1] > 0)))


def write_cases(root, write, random):
    """The first case has every class, and the others some."""
    for number, split in enumerate(("train", "train", "val", "test", "test")):
        numbers = np.zeros((64, 48, 3), np.uint8)
        for n in random.permutation([1, 2, 3])[: max(1, 3 - number)] if number != 3 else (1,):
            row, column = 18 * n - 14 + random.integers(3), random.integers(4, 20)
            numbers[row : row + 14, column : column + 20] = n
        values = random.integers(100, size=(8, 6, 3), dtype=np.uint8)
        values = cv2.resize(values, (48, 64)) + 50 * numbers
        if write.__name__.startswith("picture"):
            picture(root / split / f"images/c{number}.png", values)
        else:
            volume(root / split / f"images/c{number}.nii", values)
        options = write(root / split / f"masks/c{number}", numbers, random)
    return options or {}


@pytest.mark.parametrize("name", FORMS)
@settings(max_examples=2, phases=[Phase.generate])
@given(seed=st.integers(0, 2**16), as_segments=st.booleans())
def test_the_truth_as_train_decodes_it_scores_1(tmp_path_factory, name, seed, as_segments):
    root, out = tmp_path_factory.mktemp("data"), tmp_path_factory.mktemp("perfect")
    options = write_cases(root, FORMS[name], np.random.default_rng(seed))
    data = open_labelled(root, DataOptions(**options))
    labels = data.labels
    for case in data.dataset.cases:
        truth = data.load(case)[1]
        numbers = labels.encode(truth.array)
        ids = labels.decode(numbers * (numbers <= len(labels.names)))
        learned = Mask(
            ids, truth.geometry, labels.names, structures=labels.structures,
            background=labels.background,
        )  # fmt: skip
        suffix = ".png" if ids.ndim == 2 else ".seg.nrrd" if as_segments else ".nii.gz"
        write_mask(learned, out / f"{case.name}{suffix}")

    for split, count in ((None, 5), ("test", 2)):  # which may lack a class
        evaluation = lapformer.evaluate(out, root, split=split, **options)
        assert len(evaluation.cases) == count
        assert {case.dice for case in evaluation.cases} - {None} == {1}
        assert not evaluation.unpredictable_classes
    assert len(lapformer.evaluate(out, root, **options).classes) == len(labels.regions)


def test_classes_that_training_merged_are_scored_as_merged(tmp_path):
    data, masks = tmp_path / "data", tmp_path / "masks"
    options = write_cases(data, merged, np.random.default_rng(0))
    run = lapformer.train(data, tmp_path / "run", steps=1, **TINY, **options)
    lapformer.predict(data / "train/images", run, masks)
    in_memory = {"c0": lapformer.load(run).predict(data / "train/images/c0.nii")}
    for predicted, classes in ((masks, None), (in_memory, None), (masks, "kidney")):
        evaluation = lapformer.evaluate(predicted, data, classes=classes)
        assert evaluation.cases[0].counts["kidney"].truth == 2 * 14 * 20 * 3
        assert not evaluation.unpredictable_classes
