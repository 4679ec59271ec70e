"""Two properties, over data sets drawn at random from the forms that users have."""

import itertools

import numpy as np
import PIL.Image
import pytest
from cases import ball, made, nifti, png
from hypothesis import given, settings
from hypothesis import strategies as st
from small_datasets import checked

import lapformer
from lapformer.data.labelled import open_labelled
from lapformer.data.options import DataOptions
from lapformer.io import write_mask
from lapformer.io.image import Geometry, Mask

COLOURS = np.uint8([(0, 0, 0), (250, 50, 83), (51, 221, 255)])


def spots(rng, shape):
    """Ids 1 and 2, of which a case may lack the second."""
    ids = np.zeros(shape, np.uint8)
    ids[ball(shape, rng.integers(5, 8, len(shape)), 3)] = 1
    if rng.random() < 0.7:
        ids[ball(shape, rng.integers(13, 16, len(shape)), 2)] = 2
    return ids


def white(rng):
    return np.uint8(rng.choice([1, 255]))


def as_segments(path, ids, rng):
    order = rng.permutation([1, 2])
    names = {int(order[0]): "liver", int(order[1]): "node"}
    grid = Geometry(ids.shape, np.diag([2.0, 2, 3, 1]))
    write_mask(Mask(np.uint8([0, *order])[ids], grid, names), path / "mask.seg.nrrd")


def as_overlapping_files(path, ids, rng):
    nifti(path / "masks/both.nii", np.uint8(ids > 0))
    nifti(path / "masks/second.nii", np.uint8(ids == 2))


def as_palette(path, ids, rng):
    picture = PIL.Image.fromarray(COLOURS[ids]).convert("P", palette=PIL.Image.Palette.ADAPTIVE)
    picture.save(made(path / "mask.png"))


def as_instances(path, ids, rng):
    for number in np.unique(ids[ids > 0]):
        png(
            path / ("mask.png" if number == 1 else "mask_1.png"),
            np.uint8(ids == number) * white(rng),
        )


# (axes, what writes a case's masks, the options that they need)
FORMS = {
    "ids": (3, lambda path, ids, rng: nifti(path / "mask.nii", np.uint16([0, 200, 500])[ids]), {}),
    "merged": (3, lambda path, ids, rng: nifti(path / "mask.nii", ids), {"classes": ("1+2=both",)}),
    "nested": (
        3,
        lambda path, ids, rng: nifti(path / "mask.nii", ids),
        {"classes": ("1+2=both", "1=first")},
    ),
    "segments": (3, as_segments, {}),
    "overlaps": (3, as_overlapping_files, {}),
    "ones and whites": (
        2,
        lambda path, ids, rng: png(path / "mask.png", (ids > 0) * white(rng)),
        {},
    ),
    "jpeg": (
        2,
        lambda path, ids, rng: png(path / "mask.jpg", (ids == 1) * np.uint8(255), quality=90),
        {},
    ),
    "colours": (2, lambda path, ids, rng: png(path / "mask.png", COLOURS[ids]), {}),
    "palettes": (2, as_palette, {}),
    "instances": (2, as_instances, {"masks": "{case}/mask*.png"}),
    "white": (
        2,
        lambda path, ids, rng: png(path / "mask.png", np.uint8([255, 128, 0])[ids]),
        {"background": 255},
    ),
}


def build(folder, form, seed, names):
    axes, write, options = FORMS[form]
    rng = np.random.default_rng(seed)
    for name in names:
        ids = spots(rng, (20,) * axes)
        noise = rng.integers(0, 255, ids.shape, np.uint8)
        nifti(folder / name / "image.nii", noise) if axes == 3 else png(
            folder / name / "image.png", noise
        )
        write(folder / name, ids, rng)
    return dict(options)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("drawn")
    return (root / str(number) for number in itertools.count())


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=3)
@given(seed=st.integers(0, 2**16))
def test_the_truth_as_train_decodes_it_scores_one(folders, form, seed):
    folder = next(folders)
    options = build(folder / "data", form, seed, ["p1", "p2", "p3", "p4"])
    data = open_labelled(folder / "data", DataOptions(**options))
    labels = data.labels
    for case in data.split.train:
        image, mask = data.load(case)
        ids = labels.decode(labels.encode(mask.array))
        predicted = Mask(
            ids,
            image.geometry,
            labels.names,
            structures=labels.structures,
            background=labels.background,
        )
        write_mask(
            predicted, folder / "predicted" / f"{case.name}{'.nii' if ids.ndim == 3 else '.png'}"
        )
    scores = lapformer.evaluate(folder / "predicted", folder / "data", **options).to_json()
    assert len(scores["cases"]) == 4 and scores["mean"]["dice"] == 1
    assert sorted(scores["classes"]) == sorted(labels.regions)


NAMES = st.lists(st.text("aé 1=,;'#-", min_size=1, max_size=4), min_size=2, max_size=7, unique=True)


@given(form=st.sampled_from(list(FORMS)), names=NAMES, has_test=st.booleans())
def test_the_written_table_gives_back_the_same_table(folders, form, names, has_test):
    folder = next(folders)
    names = [f"{name}x{number}" for number, name in enumerate(names)]
    if has_test:
        names = [f"test/{names[0]}", *(f"train/{name}" for name in names)]
    options = build(folder / "data", form, 0, names)
    png(folder / "data/new/image.png", np.zeros((4, 4), np.uint8))
    patterns = {"masks": "**/mask*.png"} if options.pop("masks", None) else {}
    first = checked(folder / "data", folder / "a", **options, **patterns)
    second = checked(first.table, folder / "b", **options)
    assert len(first.cases) == len(names) and second.errors == first.errors == ()
    assert second.table.read_bytes() == first.table.read_bytes()
    assert second.labels == first.labels and len(second.dataset.unlabelled) == 1
