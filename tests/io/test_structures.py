"""Overlapping structures, and the colours and codes of classes."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom.sr.codedict import codes
from stored_masks import stored, structures_of

from lapformer.io import write_mask
from lapformer.io.anatomy import CONCEPTS, identify
from lapformer.io.colours import MIN_DISTANCE, class_colours, colours_of, hex_colour, to_lab
from lapformer.io.formats.dicom_outputs import codes_of
from lapformer.io.image import Geometry, Mask
from lapformer.io.structures import Piece, combine, segments_of

GRID = Geometry((9, 8, 7), np.diag([1, 2, 3, 1.0]))
ABDOMEN = [
    *("spleen", "right kidney", "left kidney", "gallbladder", "esophagus", "liver", "stomach"),
    *("aorta", "inferior vena cava", "portal and splenic vein", "pancreas"),
    *("right adrenal gland", "left adrenal gland"),
]


def overlapping(seed, count, geometry=GRID):
    parts = np.random.default_rng(seed).random((count, *geometry.shape)) < 0.45
    names = {3 * index + 2: f"part {index}" for index in range(count)}
    mask = combine(geometry, names, map(Piece, names, parts, strict=True))
    return mask, dict(zip(names.values(), parts, strict=True))


@given(seed=st.integers(0, 99), count=st.integers(1, 11), placed=st.booleans())
def test_every_structure_comes_back_from_its_ids(seed, count, placed):
    mask, parts = overlapping(seed, count, GRID if placed else Geometry((30, 20)))
    np.testing.assert_equal(structures_of(mask), parts)
    combined = {i for i, name in mask.names.items() if " + " in name}
    assert combined <= set(np.unique(mask.array).tolist()) <= {0, *mask.names}
    assert len(set(mask.names.values())) == len(mask.names)


def test_structures_that_do_not_overlap_are_plain_classes():
    left = np.arange(6).reshape(2, 3) < 2
    pieces = [Piece(4, left), Piece(9, ~left[1], (1,)), Piece(5, left)]
    mask = combine(Geometry((2, 3)), {4: "a", 5: "a", 9: "b"}, pieces)
    assert mask.array.tolist() == [[4, 4, 0], [9, 9, 9]] and not mask.structures


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.mha", "a.png", "a.tif", "a.npz", "a.h5"])
def test_files_carry_structures_and_the_background(tmp_path, name):
    is_volume = name in ("a.nii.gz", "a.nrrd", "a.mha")
    mask, parts = overlapping(0, 3, GRID if is_volume else Geometry((9, 8)))
    on_white = Mask(
        mask.array, mask.geometry, mask.names, structures=mask.structures, background=255
    )
    write_mask(on_white, tmp_path / name)
    again = stored(tmp_path / name)
    np.testing.assert_equal(structures_of(again), parts)
    assert again.background == 255
    np.testing.assert_array_equal(again.array.squeeze() == 255, mask.array == 0)


@pytest.mark.parametrize(
    "names", [ABDOMEN, ["lv", "rv", "myocardium"], list("abcdefghijklmnopqrst")]
)
def test_no_two_classes_have_like_colours(names):
    lab = to_lab(list(colours_of(names).values()))
    assert min(np.linalg.norm(a - b) for a, b in combinations(lab, 2)) >= 0.95 * MIN_DISTANCE


def test_known_organs_keep_their_usual_colours_where_they_can():
    colours = class_colours(dict(enumerate(ABDOMEN, start=1)))
    assert [hex_colour(colours[i]) for i in (6, 1, 9)] == ["#dd8265", "#9d6ca2", "#0097ce"]
    assert colours_of(["Stomach"])["Stomach"] == (216, 132, 105) != colours[7]
    assert len(set(colours_of(f"class {i}" for i in range(255)).values())) == 255


@pytest.mark.parametrize(
    ("name", "meaning", "side"),
    [
        ("kidney_left", "Kidney", "left"),
        ("Parotid_R", "Parotid gland", "right"),
        ("gall bladder", "Gallbladder", None),
        ("BrainStem", "Brain Stem", None),
        ("lungs", "Lung", None),
        ("left ventricle", "Left ventricle", None),
        ("liver tumour", "Neoplasm", None),
        ("liver vessels", None, None),
        ("non tumour", None, None),
        ("left", None, None),
    ],
)
def test_a_name_gets_its_own_code_or_none(name, meaning, side):
    concept, found_side = identify(name)
    assert (concept and concept.meaning, found_side) == (meaning, side)


def test_codes_are_those_of_the_standard():
    def listed(collection):
        return {(code.value, code.meaning) for code in collection.concepts.values()}

    names = [*(concept.meaning for concept in CONCEPTS), "left lung", "right lung", "other"]
    mask = Mask(np.zeros((2, 2), np.uint8), Geometry((2, 2)), dict(enumerate(names, start=1)))
    categories, kinds, sides = zip(*map(codes_of, segments_of(mask)), strict=True)
    assert len({kind.value for kind in kinds}) == len(CONCEPTS) + 1
    for used, group in ((categories, codes.CID7150), (kinds, codes.CID7151), (sides, codes.CID244)):
        assert {(code.value, code.meaning) for code in used if code} <= listed(group)
