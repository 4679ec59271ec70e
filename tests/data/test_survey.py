"""Surveying, splitting and checking small data sets."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import cv2
import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lapformer.api.check import check
from lapformer.cli import main
from lapformer.data.dataset import Case, Dataset
from lapformer.data.layouts import find_dataset
from lapformer.data.loading import load_case
from lapformer.data.splits import split_cases
from lapformer.data.survey import survey
from lapformer.errors import LapformerError
from lapformer.io import write_mask
from lapformer.io.image import Geometry, Mask

IDS = np.zeros((20, 16, 6), np.uint8)
IDS[2:8, 3:9, 1:4], IDS[12:16, 3:9, 2:] = 1, 4


def add_volume(root, name, seed, ids=IDS, names=None, origin=0):
    values = np.random.default_rng(seed).random(IDS.shape, np.float32) + 100 * ids.astype(
        np.float32
    )
    (root / "images").mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(values, np.eye(4)), root / "images" / f"{name}.nii")
    grid = Geometry(ids.shape, nib.affines.from_matvec(np.eye(3), [origin, 0, 0]))
    write_mask(Mask(ids, grid, names or {}), root / "masks" / f"{name}.nii.gz")
    return values


def add_photo(root, name, seed, foreground=255):
    photo = cv2.resize(
        np.random.default_rng(seed).integers(0, 255, (24, 32, 3), np.uint8), (128, 96)
    )
    mask = cv2.circle(np.zeros((96, 128), np.uint8), (60, 40), 20, foreground, -1)
    for path, array in (
        (root / "images" / name, photo),
        (root / "masks" / f"{name[:-4]}.png", mask),
    ):
        path.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(path), array)


def split_of(cases, duplicates=(), given=(), **options):
    dataset = Dataset(Path("data"), "", tuple(cases), folds=given)
    split = split_cases(dataset, SimpleNamespace(duplicates=duplicates), **options)
    names = ([case.name for case in part] for part in (split.train, split.val, split.test))
    return (*names, split.notes)


def case(name, split=None, patient=None):
    return Case(name, (), None, split, patient or name)


def test_facts(tmp_path):
    values = add_volume(tmp_path / "here", "a", 0, names={1: "left", 4: "right"})
    add_volume(tmp_path / "there", "b", 0)
    add_volume(tmp_path / "there", "c", 0, np.roll(IDS, 1))
    dataset = find_dataset(tmp_path / "here")
    found, other = survey(dataset), survey(find_dataset(tmp_path / "there"))
    facts = found.facts["a"]
    assert (found.class_ids, found.class_names) == ((1, 4), {1: "left", 4: "right"})
    assert facts.class_voxels == {0: 1716, 1: 108, 4: 96} and not found.errors + found.warnings
    assert (facts.minimum[0], facts.maximum[0]) == (values.min(), values.max())
    assert facts.sample.shape == (1, 1000)
    assert facts.sample.mean() == pytest.approx(values.mean(), rel=0.2)
    np.testing.assert_array_equal(np.sort(facts.foreground_sample[0]), np.sort(values[IDS > 0]))
    assert facts.digest == other.facts["b"].digest != other.facts["c"].digest

    ignoring = survey(replace(dataset, ignore_label=4))
    assert ignoring.class_ids == (1,) and ignoring.facts["a"].foreground_sample.max() < 102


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
    found = survey(replace(find_dataset(tmp_path), class_names={1: "left", 2: "spleen"}))
    cut, moved = found.errors
    assert "cut.nii" in cut and "moved.nii.gz and" in moved and "5 mm" in moved
    endings = ("lone.nii.", ": empty.", ": flat.", ": nan.", "spleen (2).", "declared: 4.")
    assert all(text.endswith(end) for text, end in zip(found.warnings, endings, strict=True))
    facts = found.facts["nan"]
    assert np.isfinite([*facts.sample[0], *facts.foreground_sample[0], *facts.maximum]).all()


def test_segments_numbered_differently_stop_training(tmp_path):
    add_volume(tmp_path, "a", 0, names={1: "left", 4: "right"})
    add_volume(tmp_path, "b", 1, names={1: "right", 4: "left"})
    assert "'right' as id 1" in survey(find_dataset(tmp_path)).errors[0]


def test_volumes_and_pictures_do_not_mix(tmp_path):
    add_volume(tmp_path, "a", 0)
    add_photo(tmp_path, "b.png", 1, 1)
    assert (
        "mix volumes of 1 channel(s) (a) and pictures (b)"
        in survey(find_dataset(tmp_path)).errors[0]
    )


@pytest.mark.parametrize(("declared", "class_id"), [({}, 255), ({1: "lesion"}, 1)])
def test_the_coding_is_decided_over_the_data_set(tmp_path, declared, class_id):
    for seed, foreground in enumerate([255, 255, 1]):
        add_photo(tmp_path, f"{seed}.png", seed, foreground)
    dataset = replace(find_dataset(tmp_path), class_names=declared)
    found = survey(dataset)
    assert found.class_ids == (class_id,) and not found.warnings
    assert {load_case(each, found.coding)[1].array.max() for each in dataset.cases} == {class_id}


def test_copies_are_found_after_reencoding_and_reorienting(tmp_path):
    for name, seed in {"a.png": 0, "b.jpg": 0, "c.png": 1}.items():
        add_photo(tmp_path / "photos", name, seed)
    assert survey(find_dataset(tmp_path / "photos")).duplicates == (("a", "b"),)
    for name, seed in {"a": 0, "b": 0, "c": 1}.items():
        add_volume(tmp_path / "scans", name, seed)
    path = tmp_path / "scans/images/b.nii"
    nib.save(nib.load(path, mmap=False).as_reoriented([[2, -1], [0, 1], [1, -1]]), path)
    assert survey(find_dataset(tmp_path / "scans")).duplicates == (("a", "b"),)


@given(st.permutations([case(f"s{n:02}", patient=f"p{n // 3}") for n in range(30)]))
def test_folds_cover_all_and_separate_no_patient_or_copy(cases):
    copies = (("s00", "s29"),)
    held = [split_of(cases, copies, fold=fold)[1] for fold in range(5)]
    assert sorted(name for fold in held for name in fold) == sorted(each.name for each in cases)
    assert held[0] == split_of(sorted(cases, key=lambda each: each.name), copies)[1]
    for fold in held:
        assert 3 <= len(fold) <= 9 and ("s00" in fold) == ("s29" in fold)
        assert len({int(name[1:]) // 3 for name in fold}) * 3 == len(fold)


def test_given_splits_are_honoured_and_copies_dropped():
    cases = [
        *(case(n, "train") for n in "abc"),
        case("v", "val"),
        case("w", "val"),
        case("t", "test"),
    ]
    copies = (("a", "t", "w"), ("b", "v"))
    train, val, test, notes = split_of(cases, copies)
    assert (train, val, test) == (["c"], ["v"], ["t"])
    assert "a (= t), w (= t)" in notes[0] and "b (= v)" in notes[1]
    assert split_of(cases, copies, validate=False)[:3] == (["b", "c", "v"], [], ["t"])
    assert sorted(split_of(cases, copies, fold=1, folds=2)[:2]) == [["b", "v"], ["c"]]


def test_given_folds_and_tiny_sets():
    cases = [case(name) for name in "abc"]
    assert split_of(cases, given=(("a",), ("b", "c")), fold=1)[:2] == (["a"], ["b", "c"])
    assert split_of(cases[:1])[:2] == (["a"], [])
    assert sorted(split_of(cases[:2])[:2]) == [["a"], ["b"]]
    for fold in (3, 5, -1):
        with pytest.raises(LapformerError, match=f"[Ff]old {fold}"):
            split_of(cases, fold=fold)
    leaky = [case("a", "train", "p"), case("b", "test", "p")]
    assert "share a patient" in split_of(leaky, validate=False)[3][0]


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


def test_the_known_duplicates_of_isic_2017(shared):
    dataset = find_dataset(shared / "data/isic2017")
    known = {
        *(("test0504", "train0126"), ("test0465", "train0087"), ("train0360", "val0073")),
        *(("test0487", "val0084"), ("test0035", "test0486"), ("test0462", "test0579")),
    }
    found = survey(dataset)
    assert len(found.facts) == 2750 and found.class_ids == (255,) and not found.errors
    assert known <= set(found.duplicates) and sum(map(len, found.duplicates)) <= 24


def test_hippocampus(shared):
    dataset = find_dataset(shared / "data/hippocampus")
    found = survey(dataset)
    assert (found.class_names, dataset.modalities) == ({1: "Anterior", 2: "Posterior"}, ("MR",))
    assert len(found.facts) == 80 and not found.errors + found.warnings + found.duplicates
