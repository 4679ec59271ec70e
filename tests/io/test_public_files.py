"""Files written by scanners and by other programs."""

import nibabel as nib
import numpy as np
import pydicom
import pytest

from lapformer.errors import LapformerError
from lapformer.io import ReadOptions, align, find_sources, read_image, read_mask, write_mask
from lapformer.io.alignment import onto_grid
from lapformer.io.image import Mask

CT2 = "pydicom/dicomdirtests/77654033/CT2"
REFUSED = {
    "BallBinary30x30x30_bz2": "bzip2",
    "CT2": "202.5 mm",
    "GE": "uneven steps",
    "JPGExtended": "12-bit lossy JPEG",
    "test_simple4d_raw": "number of domain axes",
}


@pytest.fixture
def formats(shared):
    return shared / "formats"


def test_every_file_is_read_or_refused_with_its_cause(formats):
    found = find_sources([formats], segmentations=True)
    assert not found.errors and set(REFUSED) < {source.name for source in found.sources}
    for source in found.sources:
        if source.needs_grid:
            continue
        read = read_mask if "seg" in source.name.lower() else read_image
        if source.name in REFUSED:
            with pytest.raises(LapformerError, match=REFUSED[source.name]):
                read(source)
        else:
            result = read(source)
            assert result.array.shape[-len(result.geometry.shape) :] == result.geometry.shape
            assert result.array.dtype != np.float64
    for passed_over in ("test-SR", "DICOMDIR", "CT2N", "MR2", "MR700"):
        assert any(passed_over in message for message in found.skipped)


@pytest.mark.parametrize(
    "series",
    [
        "generic/anatomical/002_non_isotropic",
        "generic/compressed_jpeg/001",
        "hyperfine/anatomical/001",
    ],
)
def test_series_equal_their_references(formats, series):
    image = read_image(formats / "dicom2nifti" / series)
    reference = read_image(formats / "dicom2nifti" / f"{series}_ground_truth.nii.gz")
    values = onto_grid(reference.array, reference.geometry, image.geometry, "ab", ReadOptions())
    np.testing.assert_allclose(image.array, values, rtol=1e-5)


@pytest.mark.parametrize("pattern", ["pydicom/MR_small*", "pynrrd/Ball*[!2].n*"])
def test_encodings_agree(formats, pattern):
    first, *others = (read_image(path).array for path in formats.glob(pattern))
    assert first.max() > 255 and len(others) >= 3
    assert all(np.array_equal(first, other) for other in others)


def test_colour_is_rgb(formats):
    rgb = read_image(formats / "pydicom/SC_rgb_rle.dcm").array.astype(int)
    assert rgb[:, 0, 0].tolist() == [255, 0, 0]
    for name in ("SC_rgb_jpeg_dcmtk.dcm", "SC_ybr_full_422_uncompressed.dcm"):
        assert np.abs(read_image(formats / "pydicom" / name).array - rgb).mean() < 3


def test_monochrome1_is_inverted(formats):
    path = formats / "pydicom-data/RG3_J2KI.dcm"
    np.testing.assert_array_equal(
        read_image(path).array[0], 1023 - pydicom.dcmread(path).pixel_array
    )


def test_enhanced_ct_takes_its_rescale_and_positions_from_functional_groups(formats):
    image = read_image(formats / "pydicom-data/eCT_Supplemental.dcm")
    assert image.array.min() == -1024 and image.geometry.spacing_mm[2] == pytest.approx(10)


def test_a_real_gantry_tilt_stays_a_shear(formats):
    affine = read_image(formats / "dcm_qa_ct/GE", ReadOptions(allow_gaps=True)).geometry.affine
    rows, slices = (affine[:3, 1:3] / np.linalg.norm(affine[:3, 1:3], axis=0)).T
    assert abs(np.degrees(np.arcsin(rows @ slices))) == pytest.approx(18.5, abs=0.1)


def test_a_seg_lands_on_its_series(formats):
    path = formats / "highdicom/seg_image_ct_binary.dcm"
    mask = align(read_mask(path), read_image(formats / CT2, ReadOptions(allow_gaps=True)).geometry)
    assert mask.names == {1: "first segment"} and not mask.array[..., 0].any()
    np.testing.assert_array_equal(mask.array[..., 1:].T, pydicom.dcmread(path).pixel_array)


@pytest.mark.parametrize(
    "name",
    [
        "pydicom/CT_small.dcm",
        "pydicom/dicomdirtests/77654033/CR1",
        "pydicom-data/eCT_Supplemental.dcm",
        "dicom2nifti/hyperfine/anatomical/001",
        "dicom2nifti/generic/compressed_jpeg/001",
        "dcm_qa_ct/GE",
    ],
)
def test_real_inputs_take_a_seg(formats, tmp_path, name):
    image = read_image(formats / name, ReadOptions(allow_gaps=True))
    ids = (image.array[0] > image.array.mean()).astype(np.uint8)
    write_mask(Mask(ids, image.geometry), tmp_path / "seg.dcm")
    np.testing.assert_array_equal(align(read_mask(tmp_path / "seg.dcm"), image.geometry).array, ids)


def test_slicer_segments_keep_their_names(formats):
    image = read_image(formats / "slicerio/CTChest4.nrrd")
    mask = align(read_mask(formats / "slicerio/Segmentation.seg.nrrd"), image.geometry)
    assert mask.names[5] == "right lung"
    assert np.median(image.array[0][mask.array == 5]) < -600
    right, left = (
        image.geometry.affine[0, :3] @ np.argwhere(mask.array == i).mean(0) for i in (5, 6)
    )
    assert right > left


def test_nifti_files_read_as_nibabel_reads_them(formats):
    for path in (formats / "nibabel").iterdir():
        image, theirs = read_image(path), nib.load(path)
        np.testing.assert_array_equal(image.geometry.affine, theirs.affine)
        values = np.moveaxis(image.array, 0, -1).reshape(theirs.shape)
        np.testing.assert_allclose(values, theirs.get_fdata(), rtol=1e-6)


def test_one_photo_under_three_orientations(formats):
    first, *others = (read_image(path).array for path in (formats / "exif-orientation").iterdir())
    assert [np.abs(first.astype(np.int16) - other).mean() < 5 for other in others] == [True, True]
