import json

import numpy as np
import pytest
from cases import ball
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from lapformer.io.image import Geometry
from lapformer.model.parts import Runs
from lapformer.model.postprocess import (
    Cleaning,
    candidate_rules,
    clean,
    describe_cleaning,
    keep_largest,
    measure_parts,
)

STRICT = {1: Cleaning(sure=0.99, fill_holes=True), 2: Cleaning(sure=0.99)}
SEEDS = st.integers(0, 10_000)


def random_labels(seed, depth):
    """Blobs, lines and specks of three classes, with holes."""
    rng = np.random.default_rng(seed)
    shape = (depth, *rng.integers(1, 40, 2))
    field = ndimage.gaussian_filter(rng.normal(size=shape), rng.uniform(0, 3))
    return np.digitize(field, np.quantile(field, np.sort(rng.uniform(0.3, 1, 3)))).astype("u1")


def rules_from(labels, cases=5):
    geometry = Geometry(labels.shape, np.eye(4)) if len(labels) > 1 else Geometry(labels.shape[1:])
    ids = range(1, labels.max() + 1)
    return candidate_rules([measure_parts(labels, geometry)] * cases, ids, geometry.is_volume)


def scene():
    """An organ of which the network is sure."""
    labels = np.zeros((20, 40, 40), np.uint8)
    labels[5:15, 4:14, 4:14] = 1
    return labels, np.full_like(labels, 8)


@given(SEEDS, st.sampled_from([1, 2, 7]))
def test_parts_are_scipys(seed, depth):
    labels = random_labels(seed, depth)
    values = np.random.default_rng(seed).integers(0, 256, labels.shape, np.uint8)
    runs = Runs.of(labels)
    mean, least = runs.mean_and_least(values)
    expected = []
    for number in (1, 2, 3):
        parts, count = ndimage.label(labels == number, np.ones((3, 3, 3)))
        for inside in (values[parts == part] for part in range(1, count + 1)):
            expected.append((number, inside.size, inside.mean(), inside.min()))
    assert sorted(zip(runs.numbers, runs.sizes, mean, least, strict=True)) == sorted(expected)


@given(SEEDS, st.sampled_from([1, 6]))
def test_cleaning_leaves_its_own_training_labels_unchanged(seed, depth):
    labels = random_labels(seed, depth)
    cleaned = labels.copy()
    assert not clean(cleaned, np.zeros_like(labels), rules_from(labels) | STRICT)
    assert np.array_equal(cleaned, labels)


@given(SEEDS, st.sampled_from([1, 6]))
def test_no_sure_voxel_changes_and_the_edits_tell_every_change(seed, depth):
    labels = random_labels(seed, depth)
    doubt = np.random.default_rng(seed).choice(np.uint8([0, 120]), labels.shape, p=[0.6, 0.4])
    cleaned = labels.copy()
    edits = clean(cleaned, doubt, STRICT)
    assert np.array_equal(cleaned[doubt == 0], labels[doubt == 0])
    assert set(np.unique(labels)) - {0} <= set(np.unique(cleaned))
    for edit in reversed(edits):
        cleaned.flat[edit.voxels] = edit.before
    assert np.array_equal(cleaned, labels)


def test_a_doubtful_stray_goes_and_a_sure_lesion_of_one_voxel_stays():
    labels, doubt = scene()
    labels[2, 30, 30], doubt[2, 30, 30] = 1, 20
    expected = labels.copy()
    labels[14:19, 20:29, 20:29], doubt[14:19, 20:29, 20:29] = 1, 90
    (edit,) = clean(labels, doubt, STRICT)
    assert np.array_equal(labels, expected) and (edit.parts, len(edit.voxels)) == (1, 5 * 9 * 9)


def test_a_network_that_is_unsure_of_everything_loses_nothing():
    labels, doubt = scene()
    labels[2:5, 30:33, 30:33], labels[18, 30, 30], doubt[:] = 1, 2, 100
    assert not clean(labels, doubt, STRICT)


def test_a_stray_inside_another_organ_joins_it():
    labels, doubt = scene()
    labels[2:8, 24:34, 2:12] = 2
    expected = labels.copy()
    labels[4, 28, 6], doubt[4, 28, 6] = 1, 100
    clean(labels, doubt, STRICT)
    assert np.array_equal(labels, expected)


@pytest.mark.parametrize(("unsure", "is_filled"), [(100, True), (10, False)])
def test_only_a_doubtful_hole_is_filled(unsure, is_filled):
    disc, hole = ball((30, 30), (15, 15), 12), ball((30, 30), (15, 15), 4)
    labels = (disc & ~hole).astype(np.uint8)[None]
    clean(labels, (hole * np.uint8(unsure))[None], STRICT)
    assert np.array_equal(labels[0], disc if is_filled else disc & ~hole)


def test_the_largest_part_is_that_of_a_whole_structure():
    labels, _ = scene()
    labels[5:15, 8:10, 4:14] = 2  # a core that divides its rim
    expected = labels.copy()
    labels[0, 30, 30] = 2
    keep_largest(labels, [1, 2])
    assert np.array_equal(labels, expected)


def test_the_labels_decide_the_candidates():
    shape = (540, 800)
    disc = ball(shape, (270, 270), 152)
    ring = disc & ~ball(shape, (270, 270), 150)
    assert rules_from(disc[None].astype("u1")) == {1: Cleaning(fill_holes=True)}
    assert rules_from(ring[None].astype("u1")) == {}
    assert rules_from(np.indices((9, 9, 9)).prod(axis=0).astype("u1") % 2) == {}  # many cells
    assert rules_from(disc[None].astype("u1"), cases=4) == {}

    labels, _ = scene()
    assert rules_from(labels)[1].sure == 0.9
    labels[1, 1, 1], labels[18, 30, 30] = 2, 3
    line = describe_cleaning(rules_from(labels), {1: "a", 2: "b", 3: "c"})
    assert line == "remove stray parts that are nowhere 99% sure (all classes)"


def test_a_rule_of_format_1_no_longer_goes_by_size():
    rule = Cleaning.model_validate_json(json.dumps({"smallest_part": 79.7, "fill_holes": False}))
    labels, doubt = scene()
    labels[2, 30, 30] = 1
    assert rule.sure == 0.9 and not clean(labels, doubt, {1: rule})
