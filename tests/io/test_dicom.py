"""DICOM series in, and DICOM SEG out."""

import shutil

import highdicom
import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK
from dicom_series import PATIENT_ID, write_ct_series
from hypothesis import given
from hypothesis import strategies as st

from lapformer.errors import LapformerError
from lapformer.io import (
    ReadOptions,
    align,
    align_masks,
    find_sources,
    mask_suffix,
    read_image,
    read_mask,
    write_mask,
)
from lapformer.io.image import Geometry, Mask

HU = np.random.default_rng(0).integers(-256, 500, (12, 10, 6)).astype(np.int16) * 4
AFFINE = np.array([[-0.8, 0, 0, 30], [0, -1.1, 0, -20], [0, 0, 2.5, 7], [0, 0, 0, 1]])
IDS = np.select([HU > 1200, HU < -500], [200, 4]).astype(np.uint8) * np.uint8([0, 1, 1, 0, 1, 0])
NAMES = {4: "Milz ü", 9: "absent", 200: "liver"}
GAPS = ReadOptions(allow_gaps=True)


@given(
    angles=st.tuples(*[st.floats(-3.1, 3.1)] * 3),
    spacing=st.tuples(*[st.floats(0.3, 5)] * 3),
    backwards=st.booleans(),
    tilt=st.sampled_from([0, 0.33]),
    seed=st.integers(0, 9),
)
def test_any_shuffled_series_lands_in_the_world(
    tmp_path_factory, angles, spacing, backwards, tilt, seed
):
    shear = np.array([[1, 0, 0], [0, 1, tilt], [0, 0, -1 if backwards else 1]])
    affine = nib.affines.from_matvec(
        nib.eulerangles.euler2mat(*angles) @ shear * spacing, [5, 6, 7]
    )
    folder = tmp_path_factory.mktemp("series")
    write_ct_series(folder, HU, affine, seed, SliceThickness=9)
    image = read_image(folder)
    turn = np.array([[0, 1], [1, 1], [2, -1 if backwards else 1]])
    expected = nib.Nifti1Image(HU, affine).as_reoriented(turn)
    assert image.modality == "CT" and image.array.dtype == np.int16
    np.testing.assert_array_equal(image.array[0], expected.dataobj)
    np.testing.assert_allclose(image.geometry.affine, expected.affine, atol=1e-5)
    write_mask(Mask(IDS, image.geometry), folder / "mask.nii.gz")
    np.testing.assert_allclose(nib.load(folder / "mask.nii.gz").affine, expected.affine, atol=1e-4)


def test_each_slice_has_its_own_slope(tmp_path):
    write_ct_series(tmp_path, HU, AFFINE, slopes=[1, 2, 0.5, 4, 1, 0.25])
    np.testing.assert_array_equal(read_image(tmp_path).array[0], HU)


def test_an_export_with_several_series(tmp_path):
    folder = tmp_path / "export" / "study"
    write_ct_series(folder, HU, AFFINE, 1, SeriesNumber=2, SeriesDescription="Arterial")
    write_ct_series(folder, HU[..., :4] + 4, AFFINE, 2, SeriesNumber=3, SeriesDescription="Venous")
    write_ct_series(folder, HU[..., :1], AFFINE, 3, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    for junk in (".DS_Store", "._IM1", "Thumbs.db", "LICENSE.txt"):
        (folder / junk).write_bytes(b"junk" * 99)
    (folder / "broken.dcm").write_bytes(b"junk" * 99)
    found = find_sources([tmp_path])
    assert [source.name for source in found.sources] == ["study_series2", "study_series3"]
    assert len(found.skipped) == 1 and "localizer" in found.skipped[0]
    assert len(found.errors) == 1 and "broken.dcm" in found.errors[0]
    assert PATIENT_ID not in repr(found) and mask_suffix(found.sources[0]) == ".nii.gz"

    (folder / "broken.dcm").unlink()
    with pytest.raises(LapformerError, match="--series"):
        read_image(tmp_path)
    for choice in ("3", "venous"):
        image = read_image(tmp_path, ReadOptions(series=choice))
        np.testing.assert_array_equal(image.array[0], HU[..., :4] + 4)
    with pytest.raises(LapformerError, match="numbers there: 2, 3"):
        read_image(tmp_path, ReadOptions(series="7"))


def test_namesakes_get_names_of_their_own(tmp_path):
    write_ct_series(tmp_path / "p1" / "DICOM", HU, AFFINE)
    shutil.copytree(tmp_path / "p1", tmp_path / "p2")
    for name in ("a.JPG", "a.png"):
        (tmp_path / name).touch()
    sources = find_sources([tmp_path, tmp_path / "a.png"]).sources
    assert [source.name for source in sources] == ["a_jpg", "a_png", "p1_DICOM", "p2_DICOM"]


def test_echoes_are_split_and_other_repeats_refused(tmp_path):
    for folder, tag in (("echoes", "EchoNumbers"), ("unknown", "InstanceNumber")):
        for echo in (1, 2):
            details = {tag: echo, "SeriesInstanceUID": f"1.2.{len(folder)}"}
            write_ct_series(tmp_path / folder, HU + 4 * echo, AFFINE, echo, **details)
    found = find_sources([tmp_path])
    assert [read_image(source).array.max() - HU.max() for source in found.sources] == [4, 8]
    assert "several images at one position" in found.errors[0]


def test_jitter_is_accepted(tmp_path):
    write_ct_series(
        tmp_path, HU, AFFINE, ImagePositionPatient=lambda k: [0, 0, 2.5 * k + 0.01 * (k % 2)]
    )
    assert read_image(tmp_path).geometry.spacing_mm[2] == pytest.approx(2.5, abs=0.01)


def test_a_missing_slice_is_refused_or_left_empty(tmp_path):
    paths = write_ct_series(tmp_path / "ct", HU, AFFINE)
    paths[2].unlink()
    with pytest.raises(LapformerError, match=rf"5 mm between {paths[1].name} and .*--allow-gaps"):
        read_image(tmp_path / "ct")
    image = read_image(tmp_path / "ct", GAPS)
    np.testing.assert_array_equal(image.array[0], np.delete(HU, 2, axis=2))
    ids = (image.array[0] > 0).astype(np.uint8)
    write_mask(Mask(ids, image.geometry), tmp_path / "mask.nii.gz")
    written = nib.load(tmp_path / "mask.nii.gz")
    np.testing.assert_allclose(written.affine, AFFINE, atol=1e-5)
    np.testing.assert_array_equal(written.dataobj, np.insert(ids, 2, 0, axis=2))


@pytest.mark.parametrize("name", ["mask.nii.gz", "mask.dcm", "mask.seg.nrrd"])
def test_uneven_slices_come_back_where_they_were(tmp_path, name):
    depths = [0, 4.22, 5.36, 12.74, 15, 21.1]
    write_ct_series(tmp_path / "ct", HU, AFFINE, ImagePositionPatient=lambda k: [0, 0, depths[k]])
    grid = read_image(tmp_path / "ct", GAPS).geometry
    write_mask(Mask(IDS, grid), tmp_path / name)
    np.testing.assert_array_equal(align(read_mask(tmp_path / name), grid).array, IDS)


def test_a_truncated_slice_is_named(tmp_path):
    path = write_ct_series(tmp_path, HU, AFFINE)[3]
    content = path.read_bytes()
    for length in (len(content) - 50, 400):
        path.write_bytes(content[:length])
        with pytest.raises(LapformerError, match=f"Cannot read .*{path.name}"):
            read_image(tmp_path)


@pytest.mark.parametrize("tilt", [0, 0.9])
def test_a_seg_round_trip(tmp_path, tilt):
    affine = AFFINE.copy()
    affine[1, 2] = tilt
    write_ct_series(tmp_path / "ct", HU, affine)
    full = Mask(IDS, read_image(tmp_path / "ct").geometry, NAMES)
    write_mask(full, tmp_path / "ct" / "seg.dcm", "dicom-seg")
    seg = read_mask(tmp_path / "ct" / "seg.dcm")
    assert seg.names == NAMES
    np.testing.assert_array_equal(align(seg, full.geometry).array, IDS)
    assert "a segmentation" in find_sources([tmp_path]).skipped[0]

    other = IDS[..., ::-1] * np.uint8([0, 0, 0, 1, 1, 1]) + np.uint8([0, 0, 0, 0, 0, 4])
    write_mask(Mask(other, full.geometry), tmp_path / "other.dcm")
    both = align_masks(read_mask(tmp_path / "other.dcm"), seg, "ab")
    np.testing.assert_array_equal([mask.array for mask in both], [other[..., 1:], IDS[..., 1:]])


def test_other_readers_agree_on_a_seg(tmp_path):
    paths = write_ct_series(tmp_path / "ct", HU, AFFINE)
    grid = read_image(tmp_path / "ct").geometry
    write_mask(Mask(IDS, grid, NAMES), tmp_path / "seg.dcm", "dicom-seg")
    seg = highdicom.seg.segread(tmp_path / "seg.dcm")
    assert [segment.SegmentLabel for segment in seg.SegmentSequence] == list(NAMES.values())
    assert seg.PatientID == PATIENT_ID
    uids = [pydicom.dcmread(path).SOPInstanceUID for path in paths]
    numbers = seg.get_pixels_by_source_instance(uids, combine_segments=True)
    np.testing.assert_array_equal(np.array([0, *NAMES])[numbers].T, IDS)

    # GDCM shares no code with the writer. It stacks frames as stored, so give it one full segment.
    write_mask(Mask((HU > 0).astype(np.uint8), grid), tmp_path / "one.dcm")
    image = SimpleITK.ReadImage(tmp_path / "one.dcm")
    lps = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    ras = np.diag([-1, -1, 1, 1]) @ nib.affines.from_matvec(lps, image.GetOrigin())
    theirs = nib.Nifti1Image(SimpleITK.GetArrayFromImage(image).T, ras)
    theirs, ours = map(nib.as_closest_canonical, (theirs, nib.Nifti1Image(HU, AFFINE)))
    np.testing.assert_allclose(theirs.affine, ours.affine, atol=1e-4)
    np.testing.assert_array_equal(theirs.get_fdata() > 0, ours.get_fdata() > 0)


# highdicom leaves its table of frames, an SQLite database in memory, to the garbage collector.
@pytest.mark.filterwarnings("error", "ignore:unclosed database:ResourceWarning")
def test_an_empty_seg_names_the_patient_in_the_file_alone(tmp_path):
    write_ct_series(
        tmp_path / "ct", HU, AFFINE, PatientName="Müller", SpecificCharacterSet="ISO_IR 100"
    )
    grid = read_image(tmp_path / "ct").geometry
    write_mask(Mask(0 * IDS, grid, NAMES), tmp_path / "seg.dcm")
    mask = align(read_mask(tmp_path / "seg.dcm"), grid)
    assert mask.names == NAMES and not mask.array.any()
    assert pydicom.dcmread(tmp_path / "seg.dcm").PatientName == "Müller"


def test_one_slice_takes_a_picture_as_its_mask(tmp_path):
    image = read_image(write_ct_series(tmp_path, HU[..., :1], AFFINE)[0])
    drawn = Mask(IDS[..., 1].T, Geometry((10, 12)))
    np.testing.assert_array_equal(align(drawn, image.geometry).array, IDS[..., 1:2])
    with pytest.raises(LapformerError, match="needs a DICOM input"):
        write_mask(drawn, tmp_path / "seg.dcm", "dicom-seg")
