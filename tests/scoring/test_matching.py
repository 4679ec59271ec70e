from collections import Counter

import pytest

from lapformer.data.presets import SYNAPSE_CLASSES, TRANSUNET_CLASSES
from lapformer.errors import LapformerError
from lapformer.labels import Labels, parse_classes
from lapformer.scoring.matching import ids_in_model, match_classes

TO_ORIGINAL = dict(enumerate((8, 4, 3, 2, 6, 11, 1, 7), start=1))
TO_TRANSUNET = {original: i for i, original in TO_ORIGINAL.items()}
EIGHT = {i: SYNAPSE_CLASSES[i] for i in sorted(TO_TRANSUNET)}
REGIONS = Labels.of_regions({"whole": [1, 2, 4], "core": [1, 4], "enhancing": [4]})


def match(lies_on, truth_ids=(), said=None, meant=None, wanted=None, **options):
    """Each predicted id covers nine tenths of the true id that it lies on. Names are a model's."""
    true_ids = {*truth_ids, *lies_on.values(), *(meant or ())} - {0}
    overlap = Counter(dict.fromkeys(lies_on.items(), 90)) + Counter({(0, i): 10 for i in true_ids})
    sides = Labels.of_ids({*lies_on, *(said or ())}, said), Labels.of_ids(true_ids, meant)
    options = {"knows_model": bool(said), "wanted": parse_classes(wanted)} | options
    return match_classes(*sides, lambda: overlap, **options)


def predicted_ids(matching):
    return {number: each.predicted for number, each in matching.matches.items()}


def same(ids):
    return {i: i for i in ids}


def test_classes_that_the_model_lacks_are_named_and_not_scored():
    matching = match(same(EIGHT), [*EIGHT, 5, 9], EIGHT)
    assert matching.classes == EIGHT and matching.unpredictable == ("class 5", "class 9")


def test_a_class_that_segments_never_name_is_a_miss(caplog):
    matching = match({1: 1}, (), {1: "liver"}, {1: "liver", 2: "tumour"}, knows_model=False)
    assert predicted_ids(matching) == {1: (1,), 2: ()} and not matching.unpredictable
    assert "Never predicted, so scored as missed: tumour" in caplog.text


def test_without_names_every_id_is_a_class():
    assert match({1: 1, 5: 0}, [2]).classes == {1: "class 1", 2: "class 2", 5: "class 5"}


def test_names_on_both_sides_match_whatever_the_ids_and_spelling():
    said = {1: "Left kidney", 2: "gall bladder", 4: "bone"}
    matching = match({}, (), said, {4: "gallbladder", 9: "kidney_left"})
    assert predicted_ids(matching) == {4: (2,), 9: (1,)} and matching.unlabelled == ("bone",)


def test_names_that_only_repeat_ids_give_way_to_real_ones():
    matching = match(same([1, 2]), (), {1: "class 1", 2: "class 2"}, {1: "head", 2: "tail"})
    assert matching.classes == {1: "head", 2: "tail"}


def test_names_with_nothing_in_common_are_refused_with_two_ways_out():
    found = same([1, 2]), (), {1: "Leber", 2: "Milz"}, {1: "liver", 2: "spleen"}
    with pytest.raises(LapformerError, match="name no class alike"):
        match(*found)
    for way in ({"trust_ids": True}, {"wanted": "liver=Leber,2=Milz"}):
        assert predicted_ids(match(*found, **way)) == {1: (1,), 2: (2,)}


def test_binary_masks_are_one_class_at_any_bit_depth():
    assert predicted_ids(match({1: 255})) == {255: (1,)}
    assert predicted_ids(match({255: 1})) == {1: (255,)}


def test_another_numbering_is_refused_with_the_way_out():
    with pytest.raises(LapformerError, match=r"predicted 1 lies on true 8(.|\n)*--truth-ids"):
        match(TO_ORIGINAL, SYNAPSE_CLASSES, TRANSUNET_CLASSES)


@pytest.mark.parametrize("lies_on", [same(EIGHT) | {2: 3, 3: 2}, dict.fromkeys(EIGHT, 0), {1: 6}])
def test_a_bad_model_is_scored(lies_on):
    assert match(lies_on, SYNAPSE_CLASSES, EIGHT).classes == EIGHT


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
    matching = match(lies_on, truth_ids, names if named else {}, protocol="synapse")
    assert sorted(matching.classes.values()) == sorted(EIGHT.values())
    for true, (name, (predicted,), _) in matching.matches.items():
        assert truth_ids[true] == names[predicted] == name


def test_classes_are_picked_by_name_or_id_and_can_be_named_and_merged():
    found = same(EIGHT), SYNAPSE_CLASSES, EIGHT
    picked = match(*found, wanted="Liver,1,11=Pankreas,2+3=kidney,5")
    assert picked.classes == {1: "spleen", 2: "kidney", 5: "class 5", 6: "liver", 11: "Pankreas"}
    assert picked.matches[2] == ("kidney", (2, 3), (2, 3)) and picked.matches[5].predicted == ()
    with pytest.raises(LapformerError, match=r"no class 'lung'.*1=spleen"):
        match(*found, wanted="lung")


def test_naming_a_true_id_matches_it_to_the_predicted_class_of_that_name():
    matching = match(TO_ORIGINAL, SYNAPSE_CLASSES, TRANSUNET_CLASSES, wanted="6=liver,1=spleen")
    assert predicted_ids(matching) == {1: (7,), 6: (5,)}


@pytest.mark.parametrize("flipped", [False, True])
def test_one_sides_structures_apply_to_the_bare_ids_of_the_other(flipped):
    sides = [REGIONS, Labels.of_ids([1, 2, 4])][:: -1 if flipped else 1]
    matching = match_classes(*sides, Counter, knows_model=not flipped)
    assert list(matching.matches.values()) == [(n, ids, ids) for n, ids in REGIONS.regions.items()]


def test_segments_go_back_to_the_ids_of_the_model_that_drew_them():
    drawn = Labels.of_regions({"core": [2, 3], "whole": [1, 3]})
    assert ids_in_model(drawn, REGIONS) == {1: 2, 2: 0, 3: 1}
    assert ids_in_model(Labels({1: "bone"}), REGIONS) is None


def test_structures_match_by_name_whatever_ids_their_combinations_have():
    said = Labels.of_regions({"core": [7], "whole": [3, 7]})
    matching = match_classes(said, REGIONS, Counter, knows_model=True, wanted=parse_classes("core"))
    assert list(matching.matches.values()) == [("core", (7,), (1, 4))]
