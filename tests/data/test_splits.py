"""Patients, and the splits that keep them whole."""

import json
from pathlib import Path

import numpy as np
import pytest
from dicom_series import PATIENT_ID, write_ct_series
from hypothesis import given
from hypothesis import strategies as st
from small_datasets import add_volume, checked, table, touch

from lapformer.data.dataset import Case, Dataset, Fold
from lapformer.data.labelled import open_labelled
from lapformer.data.options import DataOptions
from lapformer.data.presets import isic
from lapformer.data.splits import split_cases
from lapformer.errors import LapformerError
from lapformer.io import Source, read_image, write_mask
from lapformer.io.image import Mask


def split_of(cases, duplicates=(), given=(), **options):
    dataset = Dataset(Path("data"), "", tuple(cases), folds=given)
    split = split_cases(dataset, DataOptions(**options), duplicates)
    names = ([case.name for case in part] for part in (split.train, split.val, split.test))
    return (*names, split.notes + split.doubts)


def named(name, split=None, patient=None):
    return Case(name, (), (), split, patient or name)


@pytest.mark.parametrize(
    ("template", "count", "are_patients"),
    [
        ("BraTS-GLI-0000{p}-00{n}", 7, True),
        ("BraTS-GLI-0000{p}-00{n}", 2, True),
        ("case0{p}_t{n}", 3, True),
        ("TCGA_CS_49{p}1_1996090{p}_{n}", 3, True),
        ("patient00{p}_frame0{n}", 2, True),
        ("sub-A0{p}_ses-{n}", 2, True),
        ("video{p}_frame{p}{n}", 3, True),
        ("Image_0{p}{side}", 4, True),
        ("P{p}/IMG_{p}{n}", 3, True),
        ("{word}/{n}", 3, True),
        ("site1/P{p}/{n}", 3, True),
        ("visit{n}/patient{p}", 3, True),
        ("LUNG-00{p}/200{n}/scan", 4, True),
        ("BraTS19_TCIA0{odd}_10{p}_{n}", 7, True),
        ("{person}_{n}", 7, True),
        ("{visit}_P0{p}", 7, True),
        ("slice0{n}_case{p}", 7, True),
        ("site{n}_00{p}", 7, False),
        ("201{n}_00{p}", 7, False),
        ("site{n}/c{n}{p}", 7, False),
        ("{kind}/{kind} ({p})", 7, False),
        ("BraTS20_Training_0{p}{n}", 7, False),
        ("cju{p}qkwl35piu{n}", 7, False),
    ],
)
def test_patients_are_taken_from_folders_and_names(tmp_path, template, count, are_patients):
    for p in range(count):
        for n in (1, 2):
            word, kind = ["ann", "bo", "cy"][p % 3] + "x", ["benign", "malignant"][n - 1]
            more = {"person": "abcdefg"[p] * 3, "visit": ["baseline", "followup"][n - 1]}
            name = template.format(
                p=p, n=n, side="LR"[n - 1], word=word, kind=kind, odd=p % 2, **more
            )
            touch(tmp_path, f"images/{name}.png", f"masks/{name}.png")
    dataset = table(tmp_path)
    assert len(dataset.cases) == 2 * count
    assert dataset.patients.startswith(f"{count if are_patients else 2 * count} patients, taken")


def test_the_awkward_patients(case):
    trees = case("patient_trees")
    for path in ("trees", "bids", "cases.csv"):
        dataset = table(trees / path)
        assert len(dataset.cases) == 10 and dataset.patients.startswith("5 patients")
    assert dataset.channel_names == ("t1", "t1gd")
    split = split_cases(table(case("numbered_slices") / "data"), DataOptions())
    train, val = ({each.name[:12] for each in part} for part in (split.train, split.val))
    assert len(train | val) == 6 and val and not train & val


def test_dicoms_patient_id_joins_cases_and_is_never_stored(tmp_path):
    hounsfield = np.random.default_rng(0).integers(-99, 99, (8, 8, 3))
    for number in range(4):
        folder = tmp_path / f"data/images/s{number}"
        write_ct_series(
            folder, hounsfield + number, np.eye(4), PatientID=f"{PATIENT_ID}{number % 2}"
        )
        mask = Mask(np.uint8(hounsfield > 50), read_image(folder).geometry)
        write_mask(mask, tmp_path / f"data/masks/s{number}.nii.gz")
    checkup = checked(tmp_path / "data", tmp_path / "out")
    assert [each.patient for each in checkup.cases] == ["s0", "s1", "s0", "s1"]
    everything = checkup.text() + json.dumps(checkup.to_json()) + checkup.table.read_text()
    assert "2 patients, taken from DICOM's PatientID" in everything and PATIENT_ID not in everything


@given(
    st.sampled_from(["c{}", "case_{:03}", "{}0", "ISIC_00{}_x"]),
    st.integers(0, 1),
    st.integers(6, 90),
)
def test_more_cases_never_move_an_old_one(template, first, count):
    cases = [named(template.format(number)) for number in range(first, first + count + 25)]
    train, val, *_ = split_of(cases[:count])
    later_train, later_val, *_ = split_of(cases[::-1])
    assert set(train) <= set(later_train) and set(val) <= set(later_val)
    assert abs(len(val) - count / 5) <= 1


@given(
    st.lists(st.text("abc019", min_size=1, max_size=6), min_size=7, max_size=40, unique=True),
    st.data(),
)
def test_under_any_names_no_case_crosses_a_split(names, data):
    train, val, _, notes = split_of(map(named, names[: data.draw(st.integers(6, len(names)))]))
    later_train, later_val, *_ = split_of(map(named, names))
    assert len(val) <= len(train) and (val or "--fold 0" in notes[0])
    if val and later_val:
        assert set(train) <= set(later_train) and set(val) <= set(later_val)


def test_names_that_hold_back_nobody_stay_in_training_as_more_come():
    names = [f"c{number}" for number in (1, 2, 3, 5, 6, 7, 8)]
    train, val, _, notes = split_of(map(named, names))
    assert (train, val) == (names, []) and "would hold back 0 of 7" in notes[0]
    assert split_of(map(named, [*names, "c9"]))[:2] == (names, ["c9"])


def test_an_earlier_series_does_not_move_a_dicom_patient():
    def held_back(series):
        first = {patient: min(n for n, p in series if p == patient) for _, patient in series}
        cases = [
            Case(name, (Source(name, (), "dicom", patient_id=f"P{p}"),), patient=first[p])
            for name, p in series
        ]
        return split_of(cases)[1]

    series = [(f"s{patient}3", patient) for patient in range(8)]
    assert held_back(series) == ["s43"]
    assert held_back([*series, ("s04", 1), ("s00", 4)]) == ["s00", "s43"]


def test_a_patients_second_scan_does_not_move_the_first(tmp_path):
    def held_back(*names):
        touch(tmp_path, *(f"{kind}/{name}.nii" for name in names for kind in ("images", "masks")))
        return [case.name for case in split_cases(table(tmp_path), DataOptions()).val]

    assert held_back(*(f"B-0{p}-001" for p in range(8))) == ["B-04-001"]
    assert held_back("B-03-000", "B-04-002") == ["B-04-001", "B-04-002"]


@pytest.mark.parametrize(("count", "patients", "held"), [(5, 5, 0), (10, 2, 0), (10, 5, 2)])
def test_a_handful_is_all_trained_on(count, patients, held):
    cases = [named(f"c{n}", patient=f"p{n % patients}") for n in range(count)]
    train, val, _, notes = split_of(cases)
    assert (len(train), len(val)) == (count - held, held)
    assert held or "no validation" in notes[0]
    assert len(split_of(cases, fold=0)[1]) == count // patients


def test_a_later_copy_follows_its_original_to_either_side():
    cases = [named(f"c{n}") for n in range(14)]
    assert split_of(cases)[1] == ["c13", "c4", "c9"]
    assert split_of(cases, [("c10", "c4"), ("c13", "c2")])[1] == ["c10", "c4", "c9"]


@given(st.permutations([named(f"s{n:02}", patient=f"p{n // 3}") for n in range(30)]))
def test_folds_cover_all_and_separate_no_patient_or_copy(cases):
    copies = (("s00", "s29"),)
    held = [split_of(cases, copies, fold=fold)[1] for fold in range(5)]
    assert sorted(name for fold in held for name in fold) == sorted(each.name for each in cases)
    assert held[0] == split_of(sorted(cases, key=lambda each: each.name), copies, fold=0)[1]
    for fold in held:
        assert 3 <= len(fold) <= 9 and ("s00" in fold) == ("s29" in fold)
        assert len({int(name[1:]) // 3 for name in fold}) * 3 == len(fold)


def test_given_splits_are_honoured_and_copies_dropped():
    cases = [
        *(named(n, "train") for n in "abc"),
        *(named(n, "val") for n in "vw"),
        named("t", "test"),
    ]
    copies = (("a", "t", "w"), ("b", "v"))
    train, val, test, notes = split_of(cases, copies)
    assert (train, val, test) == (["c"], ["v"], ["t"])
    assert "a (= t), w (= t)" in notes[0] and "b (= v)" in notes[1]
    assert split_of(cases, copies, no_validation=True)[:3] == (["b", "c", "v"], [], ["t"])
    assert sorted(split_of(cases, copies, fold=1, folds=2)[:2]) == [["b", "v"], ["c"]]


def test_given_folds_and_impossible_ones():
    cases = [named(name) for name in "abc"]
    assert split_of(cases, given=(Fold(("a",)), Fold(("b", "c"))), fold=1)[:2] == (
        ["a"],
        ["b", "c"],
    )
    assert split_of(cases, given=(Fold(val=("a",), train=("b",)),))[:2] == (["b"], ["a"])
    for fold in (3, 5):
        with pytest.raises(LapformerError, match=f"[Ff]old {fold}"):
            split_of(cases, fold=fold)
    leaky = [named("a", "train", "p"), named("b", "test", "p")]
    assert "share a patient" in split_of(leaky, no_validation=True)[3][0]


def test_a_run_that_has_begun_keeps_its_split_and_its_names(tmp_path):
    for seed in range(3):
        add_volume(tmp_path, f"a{seed}", seed)
    digests = open_labelled(tmp_path, DataOptions()).digests()
    begun = {"a0": digests["a0"], "a1": digests["a1"].replace("train", "val"), "old": digests["a2"]}
    data = open_labelled(tmp_path, DataOptions(), splits=begun)
    assert data.digests() == begun and data.load(data.split.train[1])[1].array.any()
    add_volume(tmp_path, "a3", 3)
    assert "a3" in open_labelled(tmp_path, DataOptions(), splits=begun).digests()


def test_the_isic_preset_cuts_as_the_paper_does(tmp_path):
    cases = [named(f"ISIC_{number:07}") for number in range(2594)]
    splits = [[c.split for c in isic(Dataset(tmp_path, "", x)).cases] for x in (cases, cases[::-1])]
    assert splits[0] == splits[1]
    assert [splits[0].count(name) for name in ("train", "val", "test")] == [1815, 259, 520]
