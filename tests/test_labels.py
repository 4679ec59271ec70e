"""Choosing, renaming and merging classes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lapformer.errors import LapformerError
from lapformer.labels import IGNORED, Labels, name_key, parse_classes, renumber

ORGANS = Labels({1: "spleen", 2: "kidney_right", 3: "kidney_left", 6: "class 6"})


@pytest.mark.parametrize(
    ("classes", "names", "merges"),
    [
        ("Left Kidney, 1", {1: "spleen", 3: "kidney_left"}, {}),
        ({6: "liver"}, {6: "liver"}, {}),
        (["all", "6=liver"], ORGANS.names | {6: "liver"}, {}),
        ("2+kidney_left=kidney", {2: "kidney"}, {3: 2}),
        ("2=kidney,3=kidney", {2: "kidney"}, {3: 2}),
        ("2-9=rest,spleen", {1: "spleen", 2: "rest"}, {3: 2, 6: 2}),
        ("all=organ", {1: "organ"}, {2: 1, 3: 1, 6: 1}),
    ],
)
def test_classes_are_kept_renamed_and_merged(classes, names, merges):
    assert ORGANS.select(parse_classes(classes)) == (Labels(names), merges)


def test_choices_that_overlap_are_structures_and_can_be_chosen_again():
    nested, merges = Labels.of_ids([1, 2, 4]).select(parse_classes("1+2+4=whole,1+4=core,4=active"))
    assert nested.regions == {"whole": (1, 2, 4), "core": (1, 4), "active": (4,)} and not merges
    assert nested.select(parse_classes("core")) == (Labels({1: "core"}), {4: 1})
    assert list(nested.select(parse_classes("all,whole=tumour"))[0].regions) == [
        "tumour",
        "core",
        "active",
    ]


def test_a_class_that_is_not_there_is_refused_with_those_that_are():
    with pytest.raises(LapformerError, match=r"no class 'liver'\. There are 1=spleen"):
        ORGANS.select(parse_classes("liver"))


def test_one_and_255_are_the_same_class_only_where_there_is_one():
    assert Labels({255: "foreground"}).select(parse_classes("1=polyp"))[0].names == {255: "polyp"}
    assert Labels.of_ids([1, 255]).select(parse_classes("1"))[0].names == {1: "class 1"}


def test_names_match_however_they_are_spelled():
    assert len({name_key(name) for name in ("Left kidney", "kidney_left", "Kidney_L")}) == 1
    assert name_key("Oesophagus") == name_key("esophagus") and name_key("HER2+") != name_key("HER2")


@given(st.sets(st.integers(1, 700), min_size=2, max_size=9), st.sampled_from("CF"))
def test_ids_survive_encoding(ids, order):
    ignore, *classes = sorted(ids)
    labels = Labels(Labels.of_ids(classes).names, ignore=ignore)
    mask = np.asarray(np.random.default_rng(0).choice([0, *ids], (3, 4, 5)), np.uint16, order=order)
    numbers = labels.encode(mask)
    np.testing.assert_array_equal(numbers == IGNORED, mask == ignore)
    decoded = labels.decode(np.where(numbers == IGNORED, 0, numbers))
    np.testing.assert_array_equal(decoded, renumber(mask, {ignore: 0}))
