"""RT structure sets, in and out."""

import shutil

import numpy as np
import pydicom
import pytest
from dicom_series import write_ct_series
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path as Outline
from stored_masks import stored, structures_of

from lapformer import io
from lapformer.errors import LapformerError
from lapformer.io.formats.contours import fill, trace
from lapformer.io.formats.dicom_outputs import item
from lapformer.io.image import Geometry, Mask

SHAPE = (20, 16, 5)
LPS = np.diag([-1, -1, 2, 1.0])  # so that a voxel's index is its position in x and y


def filled(polygons, shape):
    whole = np.zeros(shape, bool)
    if polygons:
        inside, window = fill(polygons, shape)
        whole[window] = inside
    return whole


def square(low, high, z, kind="CLOSED_PLANAR"):
    corners = [low, low, z, high, low, z, high, high, z, low, high, z]
    return item(ContourGeometricType=kind, ContourData=corners)


def write_structures(path, structures, series="9.1", frame="9.2", patient="MRN-4711"):
    study = item(RTReferencedSeriesSequence=[item(SeriesInstanceUID=series)])
    numbered = list(enumerate(structures.items()))
    dataset = item(
        SOPClassUID=pydicom.uid.RTStructureSetStorage,
        Modality="RTSTRUCT",
        PatientID=patient,
        ReferencedFrameOfReferenceSequence=[
            item(FrameOfReferenceUID=frame, RTReferencedStudySequence=[study])
        ],
        StructureSetROISequence=[item(ROINumber=n, ROIName=name) for n, (name, _) in numbered],
        ROIContourSequence=[
            item(ReferencedROINumber=n, ContourSequence=contours) for n, (_, contours) in numbered
        ][::-1],
    )
    dataset.save_as(path, implicit_vr=True)
    return path


@given(seed=st.integers(0, 999))
def test_filling_agrees_with_matplotlib(seed):
    polygons = list(np.random.default_rng(seed).uniform(-5, 25, (2, 7, 2)))
    centres = np.indices(SHAPE[:2]).reshape(2, -1).T
    first, second = (Outline(polygon).contains_points(centres) for polygon in polygons)
    np.testing.assert_array_equal(filled(polygons, SHAPE[:2]).ravel(), first ^ second)


@given(seed=st.integers(0, 999), share=st.floats(0, 1))
def test_outlines_give_their_pixels_back_by_either_rule_for_holes(seed, share):
    inside = np.random.default_rng(seed).random(SHAPE[:2]) < share
    polygons = trace(inside)
    np.testing.assert_array_equal(filled(polygons, inside.shape), inside)
    united = sum((filled([polygon], inside.shape) for polygon in polygons), np.zeros(inside.shape))
    np.testing.assert_array_equal(united, inside)


def test_the_case_has_300_voxels_and_finds_its_series(case):
    sources = io.find_sources([case("rtstruct")], segmentations=True).sources
    sets = [source for source in sources if source.is_segmentation]
    assert len(sets) == 2
    for structures in sets:
        (series,) = io.drawn_on(structures, sources)
        assert series.location == structures.location.parent
        assert series.patient_id == structures.patient_id == series.location.name
        mask = stored(structures, io.read_image(series).geometry)
        assert mask.names == {1: "GTV"} and mask.array[11:21, 17:27, 7:10].all()
        assert np.count_nonzero(mask.array) == 300


def test_holes_overlaps_points_and_contours_beyond_the_scan(tmp_path):
    path = write_structures(
        tmp_path / "rs.dcm",
        {
            "wall": [square(1.5, 12.5, 2), square(4.5, 9.5, 2), square(4.5, 9.5, 2)],
            "body": [square(-9, 99, 2.1), square(-9, 99, 40)],
            "isocentre": [square(3, 3, 2, "POINT")],
            "undrawn": [],
        },
    )
    expected = {name: np.zeros(SHAPE, bool) for name in ("wall", "body", "undrawn")}
    expected["wall"][2:13, 2:13, 1] = expected["body"][..., 1] = True
    expected["wall"][5:10, 5:10] = False
    np.testing.assert_equal(structures_of(stored(path, Geometry(SHAPE, LPS))), expected)

    slices_first = Geometry((5, 20, 16), LPS[:, [2, 0, 1, 3]])
    wall = structures_of(stored(path, slices_first))["wall"]
    np.testing.assert_array_equal(wall, expected["wall"].transpose(2, 0, 1))


@pytest.mark.parametrize(
    ("z", "grid", "cause"),
    [
        (3, Geometry(SHAPE, LPS), "between or across the slices"),
        (90, Geometry(SHAPE, LPS), "all lie outside"),
        (2, None, "only on the scan"),
    ],
)
def test_contours_of_another_scan_are_refused(tmp_path, z, grid, cause):
    with pytest.raises(LapformerError, match=f"rs.dcm.*{cause}"):
        stored(write_structures(tmp_path / "rs.dcm", {"a": [square(1, 5, z)]}), grid)


def test_a_file_that_is_cut_short_is_not_read_as_fewer_contours(tmp_path):
    path = write_structures(tmp_path / "rs.dcm", {"a": [square(1, 5, z) for z in (0, 2, 4)]})
    content = path.read_bytes()
    for length in range(len(content) // 3, len(content), 6):
        path.write_bytes(content[:length])
        with pytest.raises(LapformerError, match=r"Cannot read .*rs\.dcm"):
            stored(path, Geometry(SHAPE, LPS))


def test_stale_references_are_matched_by_position(tmp_path):
    elsewhere = LPS.copy()
    elsewhere[2, 3] = 1
    for name, affine, patient in (("ct", LPS, "A"), ("mr", elsewhere, "A"), ("other", LPS, "B")):
        write_ct_series(tmp_path / name, np.zeros(SHAPE), affine, PatientID=patient)
    write_structures(tmp_path / "rs.dcm", {"a": [square(1, 5, 4)]}, patient="A")
    write_structures(tmp_path / "stranger.dcm", {"a": [square(1, 5, 4)]}, patient="C")
    found = {s.name: s for s in io.find_sources([tmp_path], segmentations=True).sources}
    assert io.drawn_on(found["rs"], found.values()) == [found["ct"]]
    assert io.drawn_on(found["stranger"], found.values()) == []


def test_copies_of_a_study_keep_to_their_own_folders(case):
    folder = case("rtstruct")
    shutil.copytree(folder / "data/p0", folder / "data/copy")
    sources = io.find_sources([folder], segmentations=True).sources
    for structures in (source for source in sources if source.needs_grid):
        assert [s.location for s in io.drawn_on(structures, sources)] == [
            structures.location.parent
        ]


@pytest.mark.parametrize("depths", [[0, 2, 4, 6, 8], [0, 2, 3.1, 9, 11]])
def test_a_tilted_or_uneven_series_gets_its_mask_back(tmp_path, depths):
    def position(index):
        return [0, round(0.3 * depths[index], 4), depths[index]]

    write_ct_series(tmp_path / "ct", np.zeros(SHAPE), LPS, ImagePositionPatient=position)
    grid = io.read_image(tmp_path / "ct", io.ReadOptions(allow_gaps=True)).geometry
    ids = np.random.default_rng(0).choice(np.uint8([0, 4, 200]), SHAPE)
    names = {4: "Milz ü", 9: "absent", 200: "liver"}
    io.write_mask(Mask(ids, grid, names), tmp_path / "rs.dcm", "rtstruct")
    again = stored(tmp_path / "rs.dcm", grid)
    assert again.names == names and np.array_equal(again.array, ids)
