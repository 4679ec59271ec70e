from collections import Counter

import numpy as np
import pytest

from lapformer.data.presets import SYNAPSE_CLASSES, TRANSUNET_CLASSES
from lapformer.errors import LapformerError
from lapformer.io.image import Geometry, Mask
from lapformer.scoring.matching import Survey, adopt_names, match_classes

TO_ORIGINAL = dict(enumerate((8, 4, 3, 2, 6, 11, 1, 7), start=1))
TO_TRANSUNET = {original: i for i, original in TO_ORIGINAL.items()}
EIGHT = {i: SYNAPSE_CLASSES[i] for i in sorted(TO_TRANSUNET)}


def survey(lies_on, truth_ids=(), predicted_names=None, truth_names=None):
    """Each predicted id covers nine tenths of the true id that it lies on."""
    overlap = Counter(dict.fromkeys(lies_on.items(), 90))
    overlap.update({(0, true): 10 for true in {*truth_ids, *lies_on.values()} - {0}})
    return Survey(overlap, predicted_names or {}, truth_names or {})


def same(ids):
    return {i: i for i in ids}


def test_the_predictions_names_choose_the_classes():
    matching = match_classes(survey(same(EIGHT), SYNAPSE_CLASSES, EIGHT), "standard")
    assert (matching.classes, matching.predicted_ids) == (EIGHT, same(EIGHT))


def test_without_names_every_id_is_a_class(caplog):
    matching = match_classes(survey({1: 1, 5: 0}, [2]), "standard")
    assert matching.classes == {1: "class 1", 2: "class 2", 5: "class 5"}
    assert "Never predicted, so scored as missed: class 2" in caplog.text


def test_names_on_both_sides_match_whatever_the_ids_and_spelling():
    said, meant = {1: "Left kidney", 2: "gall bladder"}, {4: "gallbladder", 9: "kidney_left"}
    assert match_classes(survey({}, (), said, meant), "standard").predicted_ids == {4: 2, 9: 1}


def test_names_that_only_repeat_ids_give_way_to_real_ones():
    found = survey(same([1, 2]), (), {1: "class 1", 2: "class 2"}, {1: "head", 2: "tail"})
    assert match_classes(found, "standard").classes == {1: "head", 2: "tail"}


def test_names_with_nothing_in_common_are_refused_unless_ids_are_trusted():
    found = survey(same([1, 2]), (), {1: "Leber", 2: "Milz"}, {1: "liver", 2: "spleen"})
    with pytest.raises(LapformerError, match="name no class alike"):
        match_classes(found, "standard")
    assert match_classes(found, "standard", trust_ids=True).predicted_ids == same([1, 2])


def test_binary_masks_are_one_class_at_any_bit_depth():
    assert match_classes(survey({1: 255}), "isic").predicted_ids == {255: 1}
    assert match_classes(survey({255: 1}), "isic").predicted_ids == {1: 255}


def test_another_numbering_is_refused_with_the_way_out():
    with pytest.raises(LapformerError, match=r"predicted 1 lies on true 8(.|\n)*--truth-ids"):
        match_classes(survey(TO_ORIGINAL, SYNAPSE_CLASSES, TRANSUNET_CLASSES), "standard")


@pytest.mark.parametrize("lies_on", [same(EIGHT) | {2: 3, 3: 2}, dict.fromkeys(EIGHT, 0), {1: 6}])
def test_a_bad_model_is_scored(lies_on):
    assert match_classes(survey(lies_on, SYNAPSE_CLASSES, EIGHT), "standard").classes == EIGHT


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize(
    ("lies_on", "truth_ids", "names"),
    [
        (same(SYNAPSE_CLASSES), SYNAPSE_CLASSES, SYNAPSE_CLASSES),
        (TO_ORIGINAL, SYNAPSE_CLASSES, TRANSUNET_CLASSES),
        (TO_TRANSUNET, TRANSUNET_CLASSES, EIGHT),
        (same(TRANSUNET_CLASSES), TRANSUNET_CLASSES, TRANSUNET_CLASSES),
    ],
)
def test_the_synapse_protocol_finds_its_organs_in_either_numbering(
    lies_on, truth_ids, names, named
):
    matching = match_classes(survey(lies_on, truth_ids, names if named else {}), "synapse")
    assert sorted(matching.classes.values()) == sorted(EIGHT.values())
    for true, name in matching.classes.items():
        assert truth_ids[true] == names[matching.predicted_ids[true]] == name


def test_classes_are_picked_by_name_or_id_and_can_be_named():
    found = survey(same(EIGHT), SYNAPSE_CLASSES, EIGHT)
    picked = match_classes(found, "standard", ["Liver", "1", "11=Pankreas"])
    assert picked.classes == {1: "spleen", 6: "liver", 11: "Pankreas"}
    with pytest.raises(LapformerError, match=r"no class 'lung'.*1=spleen"):
        match_classes(found, "standard", ["lung"])


def test_naming_a_true_id_matches_it_to_the_predicted_class_of_that_name():
    found = survey(TO_ORIGINAL, SYNAPSE_CLASSES, TRANSUNET_CLASSES)
    assert match_classes(found, "standard", ["6=liver", "1=spleen"]).predicted_ids == {1: 7, 6: 5}


def test_files_that_number_their_segments_differently_are_brought_to_one_numbering():
    known, grid = {1: "liver", 2: "spleen"}, Geometry((1, 4))
    mask = Mask(np.array([[0, 1, 2, 3]], np.uint8), grid, {1: "tumour", 2: "Liver", 3: "spleen"})
    renumbered = adopt_names(mask, known).array[0]
    assert [known.get(i) for i in renumbered] == [None, "tumour", "liver", "spleen"]
