import csv
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lapformer.data.presets import TRANSUNET_CLASSES
from lapformer.errors import LapformerError
from lapformer.io.image import Geometry, Mask
from lapformer.report.evaluation import Evaluation
from lapformer.scoring.scorer import score_case

CLASSES = {1: "found", 2: "missed", 3: "invented", 4: "absent"}


def volume(array, spacing=(1, 2, 3)):
    return Mask(array, Geometry(array.shape, np.diag([*spacing, 1.0])))


def picture(*rows):
    array = np.array(rows, np.uint8)
    return Mask(array, Geometry(array.shape))


@pytest.fixture
def four_outcomes():
    """A box of 12 × 12 × 6 mm, whose diagonal is 18 mm."""
    predicted, truth = np.zeros((2, 12, 6, 2), np.uint8)
    truth[0:4, 0, 0] = predicted[2:6, 0, 0] = 1
    truth[8, 3, 1], predicted[10, 5, 1] = 2, 3
    return volume(predicted), volume(truth)


def dice_and_hd95(case):
    return [(scores["dice"], scores["hd95"]) for scores in case.classes.values()]


def test_the_standard_rules(four_outcomes):
    case = score_case("a", *four_outcomes, CLASSES)
    assert dice_and_hd95(case) == [(0.5, pytest.approx(1.85)), (0, 18), (0, 18), (None, None)]
    assert case.classes["found"]["truth_ml"] == pytest.approx(4 * 6 / 1000)
    assert [case.outcome(name) for name in CLASSES.values()] == list(CLASSES.values())
    assert case.dice == pytest.approx(0.5 / 3)
    table = Evaluation([case], CLASSES).table()
    assert "HD95 (mm)" in table and "left out: absent in 1" in table


def test_the_synapse_rules_reward_failures_and_say_so(four_outcomes):
    case = score_case("a", *four_outcomes, CLASSES, "synapse")
    assert dice_and_hd95(case) == [(0.5, 2), (0, 0), (1, 0), (0, 0)]
    evaluation = Evaluation([case], CLASSES, "synapse")
    assert evaluation.distance_unit == "voxels"
    assert "reward some failures" in evaluation.table()


def test_the_synapse_table_is_in_the_papers_order():
    classes = dict(enumerate(sorted(TRANSUNET_CLASSES.values()), start=1))
    mask = picture(range(9))
    evaluation = Evaluation([score_case("a", mask, mask, classes, "synapse")], classes, "synapse")
    order = "aorta gallbladder left kidney right kidney liver pancreas spleen stomach"
    assert evaluation.table().splitlines()[0].split() == ["DSC", "HD95", *order.split()]


def test_the_isic_rules_give_both_pooled_and_per_image_scores():
    classes = {1: "lesion"}
    pairs = [([1, 1, 1, 0, 0], [1, 1, 1, 1, 0]), ([1, 1, 0, 0, 0], [1, 0, 0, 0, 0])]
    cases = [score_case("a", picture(p), picture(t), classes, "isic") for p, t in pairs]
    evaluation = Evaluation(cases, classes, "isic")
    expected = {
        "jaccard": (3 / 4 + 1 / 2) / 2,
        "thresholded_jaccard": 3 / 4 / 2,
        "pooled_dice": 8 / 10,
        "pooled_sensitivity": 4 / 5,
        "pooled_specificity": 4 / 5,
        "pooled_accuracy": 8 / 10,
    }
    assert {score: evaluation.mean[score] for score in expected} == pytest.approx(expected)
    assert evaluation.distance_unit == "pixels"
    assert evaluation.table().split()[:4] == ["DSC", "Sensitivity", "Specificity", "Accuracy"]


def test_ignored_voxels_count_for_nothing():
    masks = picture([1, 1, 1, 1, 0]), picture([1, 9, 9, 0, 0])
    assert score_case("a", *masks, {1: "x"}, ignore_label=9).counts["x"] == (1, 1, 0, 1)


def test_one_slice_scores_as_the_picture_it_is():
    predicted, truth = np.zeros((2, 20, 20), np.uint8)
    predicted[2:18, 2:18] = truth[5:15, 5:15] = 1
    flat = score_case("a", picture(*predicted), picture(*truth), {1: "x"})
    thin = score_case("a", *(volume(a[..., None], (1, 1, 5)) for a in (predicted, truth)), {1: "x"})
    assert thin.mean == flat.mean


@given(st.integers(0, 1000), st.permutations(range(3)))
def test_axis_order_and_memory_layout_change_nothing(seed, axes):
    arrays, spacing = np.random.default_rng(seed).integers(3, size=(2, 5, 6, 7)), np.r_[1, 2, 3]
    plain = score_case("a", *(volume(a, spacing) for a in arrays), CLASSES)
    turned = [np.flip(a.transpose(axes), 0) for a in arrays]
    masks = volume(turned[0].copy(), spacing[axes]), volume(turned[1], spacing[axes])
    assert score_case("a", *masks, CLASSES).mean == pytest.approx(plain.mean)


@given(st.integers(0, 1000), st.lists(st.sets(st.integers(1, 4)), min_size=2, max_size=8))
def test_a_structure_scores_as_its_own_binary_mask_whatever_ids_each_side_gives_it(seed, unions):
    arrays = np.random.default_rng(seed).integers(5, size=(2, 5, 6, 4), dtype=np.uint8)
    classes = {number: f"structure {number}" for number in range(1, len(unions) // 2 + 1)}
    sides = [dict(zip(classes.values(), map(tuple, unions[s::2]), strict=False)) for s in (0, 1)]
    masks = [replace(volume(a), structures=side) for a, side in zip(arrays, sides, strict=True)]
    together = score_case("a", *masks, classes)
    for name in classes.values():
        alone = [volume(np.isin(m.array, m.structures[name]).view(np.uint8)) for m in masks]
        expected = score_case("a", *alone, {1: name}).classes[name]
        assert together.classes[name] == pytest.approx(expected)


def test_two_empty_masks_give_strict_json_and_a_table():
    case = score_case("a", picture([0, 0]), picture([0, 0]), {1: "x"})
    evaluation = Evaluation([case, case], {1: "x"})
    assert case.dice is None
    assert json.loads(json.dumps(evaluation.to_json(), allow_nan=False))["mean"]["dice"] is None
    assert "x in 2" in evaluation.table()


def test_two_classes_of_one_name_stay_apart():
    case = score_case("a", picture([1, 0]), picture([1, 2]), {1: "rib", 2: "rib"})
    assert {name: s["dice"] for name, s in case.classes.items()} == {"rib (1)": 1, "rib (2)": 0}


def test_millimetres_and_pixels_are_not_averaged(four_outcomes):
    flat = score_case("photo", picture([1]), picture([1]), CLASSES)
    with pytest.raises(LapformerError, match="scan in mm and photo in pixels"):
        Evaluation([score_case("scan", *four_outcomes, CLASSES), flat], CLASSES)


def test_saved_files_hold_the_scores_and_names_stay_text(four_outcomes, tmp_path):
    classes = {1: "=a|b_50%"}
    evaluation = Evaluation([score_case("=1+1", *four_outcomes, classes)], classes)
    evaluation.save(tmp_path)
    assert json.loads((tmp_path / "scores.json").read_text()) == evaluation.to_json()
    (row,) = csv.DictReader((tmp_path / "scores.csv").read_text().splitlines())
    assert (row["case"], row["class"], row["dice"]) == ("'=1+1", "'=a|b_50%", "0.5")
    assert r"| =a\|b\_50% | 0.5000 |" in (tmp_path / "scores.md").read_text()
    assert r"b\_\hspace{0pt}50\% & 0.500 &" in (tmp_path / "scores.tex").read_text()


def test_results_come_back_whole_from_their_json(four_outcomes):
    case = replace(score_case("a", *four_outcomes, CLASSES), failure="cut", warnings=("odd",))
    evaluation = Evaluation([case], CLASSES, "standard", ("b",), ("c",), ("tumour",))
    assert Evaluation.from_json(json.loads(json.dumps(evaluation.to_json()))) == evaluation


def test_scoring_loads_no_heavy_library():
    code = "import sys, lapformer.scoring.scorer; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"torch", "matplotlib", "jinja2"} & set(loaded.stdout.split())
