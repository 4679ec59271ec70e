"""Volumes keep their place in the world through reading, aligning and writing."""

import gzip
import subprocess
import sys
import tracemalloc

import nibabel as nib
import numpy as np
import pytest
import SimpleITK
from hypothesis import given
from hypothesis import strategies as st

from lapformer.errors import LapformerError
from lapformer.io import (
    ReadOptions,
    align,
    align_masks,
    find_sources,
    map_suffix,
    read_channels,
    read_image,
    read_mask,
    write_map,
    write_mask,
)
from lapformer.io.image import Geometry, Mask

IDS = np.random.default_rng(0).integers(0, 4, (7, 9, 5)).astype(np.uint8)
AFFINE = np.array([[-0.7890625, 0, 0, 30], [0, 0.7890625, 0, -20], [0, 0, 2.5, 7], [0, 0, 0, 1]])
NAMES = {1: "Niere rechts ü", 2: 'a "quoted" = name', 3: "<script>"}


def save(path, array=IDS, affine=AFFINE):
    nib.save(nib.Nifti1Image(array, affine), path)
    return path


def shifted(millimetres):
    return nib.affines.from_matvec(np.eye(3), millimetres) @ AFFINE


@given(
    axes=st.permutations(range(3)),
    flips=st.tuples(*[st.sampled_from([1, -1])] * 3),
    spacing=st.tuples(*[st.floats(0.2, 6)] * 3),
    angle=st.floats(-0.7, 0.7),
    suffix=st.sampled_from([".nii.gz", ".nii", ".nrrd", ".nhdr", ".mha", ".mhd"]),
)
def test_any_storage_order_gives_the_same_mask_in_the_world(
    tmp_path_factory, axes, flips, spacing, angle, suffix
):
    affine = nib.affines.from_matvec(nib.eulerangles.euler2mat(angle, 0.1) * spacing, [9, -80, 4])
    stored = nib.Nifti1Image(IDS, affine).as_reoriented(np.column_stack([axes, flips]))
    path = tmp_path_factory.mktemp("order") / f"mask{suffix}"
    write_mask(Mask(np.asarray(stored.dataobj), Geometry(stored.shape, stored.affine), NAMES), path)
    mask = read_mask(path)
    assert mask.geometry.shape == stored.shape and mask.names == NAMES
    np.testing.assert_allclose(mask.geometry.affine, stored.affine, atol=1e-4)
    np.testing.assert_array_equal(align(mask, Geometry(IDS.shape, affine)).array, IDS)


@pytest.mark.parametrize("kind", [nib.Nifti1Image, nib.Nifti2Image])
def test_a_mask_carries_matrices_and_codes_but_no_free_text(tmp_path, kind):
    scan = kind(IDS.astype(np.int16), None)
    sheared = AFFINE.copy()
    sheared[0, 2] = 1e-3
    scan.set_sform(sheared, 2)
    scan.set_qform(shifted([4, 0, 0]), 1)
    scan.header["descrip"] = "Jane Doe"
    scan.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"Jane Doe"))
    nib.save(scan, tmp_path / "scan.nii")
    image = read_image(tmp_path / "scan.nii")
    assert "qform and sform" in image.notes[0]

    write_mask(Mask(IDS, image.geometry, NAMES), tmp_path / "mask.nii")
    before, after = nib.load(tmp_path / "scan.nii"), nib.load(tmp_path / "mask.nii")
    for form in ("get_qform", "get_sform"):
        np.testing.assert_equal(getattr(after, form)(coded=True), getattr(before, form)(coded=True))
    np.testing.assert_array_equal(after.dataobj, IDS)
    assert b"Jane" not in (tmp_path / "mask.nii").read_bytes()


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_itk_places_our_masks_where_we_do(tmp_path, suffix):
    write_mask(Mask(IDS, Geometry(IDS.shape, AFFINE), NAMES), tmp_path / f"mask{suffix}")
    image = SimpleITK.ReadImage(tmp_path / f"mask{suffix}")
    np.testing.assert_array_equal(SimpleITK.GetArrayFromImage(image).T, IDS)
    lps = (AFFINE @ [1, 2, 3, 1])[:3] * [-1, -1, 1]
    np.testing.assert_allclose(image.TransformIndexToPhysicalPoint((1, 2, 3)), lps, atol=1e-5)


def test_origins_a_hair_apart_are_accepted(tmp_path):
    mask = read_mask(save(tmp_path / "mask.nii", affine=shifted([3e-4, 0, 3e-4])))
    np.testing.assert_array_equal(align(mask, Geometry(IDS.shape, AFFINE)).array, IDS)


@pytest.mark.parametrize("affine", [shifted([0, 0, 5]), shifted([5, 0, 0]), np.eye(4)])
def test_a_mask_elsewhere_is_refused_unless_the_grid_is_trusted(affine):
    mask, grid = Mask(IDS, Geometry(IDS.shape, affine)), Geometry(IDS.shape, AFFINE)
    with pytest.raises(LapformerError, match=r"label1 and scan1 .* mm apart.*--trust-grid"):
        align(mask, grid, ("label1", "scan1"))
    trusted = align(mask, grid, options=ReadOptions(trust_grid=True))
    assert trusted.geometry is grid and np.array_equal(trusted.array, IDS)


def test_another_size_is_refused_even_when_trusted():
    mask = Mask(IDS[1:], Geometry(IDS[1:].shape, AFFINE))
    with pytest.raises(LapformerError, match=r"6×9×5.*7×9×5"):
        align(mask, Geometry(IDS.shape, AFFINE), options=ReadOptions(trust_grid=True))


def test_a_cropped_slicer_segmentation_lands_in_its_image(tmp_path):
    full = Mask(IDS, Geometry(IDS.shape, AFFINE))
    part = SimpleITK.ReadImage(save(tmp_path / "full.nii"))[2:5, 1:8, 3:]
    for index in range(3):
        part.SetMetaData(f"Segment{index}_Name", "abc"[index])
        part.SetMetaData(f"Segment{index}_LabelValue", str(index + 1))
    SimpleITK.WriteImage(part, tmp_path / "part.seg.nrrd")
    cropped = read_mask(tmp_path / "part.seg.nrrd")
    expected = np.zeros_like(IDS)
    expected[2:5, 1:8, 3:] = IDS[2:5, 1:8, 3:]
    assert cropped.names == {1: "a", 2: "b", 3: "c"}
    np.testing.assert_array_equal(align(cropped, full.geometry).array, expected)
    whole, widened = align_masks(full, cropped, ("prediction", "truth"))
    np.testing.assert_array_equal([whole.array, widened.array], [IDS, expected])
    with pytest.raises(LapformerError, match="does not lie on the grid"):
        align(cropped, Geometry((3, 9, 5), AFFINE))


@pytest.mark.parametrize(
    ("stored", "read"),
    [((7, 9, 1), (1, 7, 9, 1)), ((7, 9), (1, 7, 9, 1)), ((7, 9, 5, 1), (1, 7, 9, 5))],
)
def test_unusual_shapes(tmp_path, stored, read):
    image = read_image(save(tmp_path / "scan.nii.gz", np.resize(IDS, stored)))
    assert image.array.shape == read
    write_mask(Mask(image.array[0], image.geometry), tmp_path / "mask.nii.gz")
    mask = align(read_mask(tmp_path / "mask.nii.gz"), image.geometry)
    np.testing.assert_array_equal(mask.array.ravel(), np.resize(IDS, stored).ravel())


@pytest.mark.parametrize(
    ("stored", "slope", "intercept", "read"),
    [
        ("u2", 1, -1024, "i2"),
        (">i2", 1, 0, "i2"),
        ("u1", 2, -5, "i2"),
        ("u2", 20000, 0, "f4"),
        ("u1", 0.5, 3, "f4"),
        ("f8", 1, 0, "f4"),
    ],
)
def test_values_are_real_and_small(tmp_path, stored, slope, intercept, read):
    scan = nib.Nifti1Image(IDS.astype(stored), AFFINE)
    scan.header.set_slope_inter(slope, intercept)
    nib.save(scan, tmp_path / "scan.nii")
    array = read_image(tmp_path / "scan.nii").array[0]
    assert array.dtype == read
    np.testing.assert_array_equal(array, IDS.astype(float) * slope + intercept)


def test_metres_become_millimetres(tmp_path):
    scan = nib.Nifti1Image(IDS, np.diag([0.001, 0.001, 0.003, 1]))
    scan.header.set_xyzt_units("meter")
    nib.save(scan, tmp_path / "scan.nii")
    assert read_image(tmp_path / "scan.nii").geometry.spacing_mm == pytest.approx((1, 1, 3))


def test_channels_are_aligned_with_the_first(tmp_path):
    save(tmp_path / "a_0000.nii")
    turn = np.array([[0, -1], [1, 1], [2, 1]])
    flipped = nib.Nifti1Image(IDS * np.float32(2), AFFINE).as_reoriented(turn)
    nib.save(flipped, tmp_path / "a_0001.nii")
    np.testing.assert_array_equal(
        read_channels(find_sources([tmp_path]).sources).array, [IDS, 2 * IDS]
    )


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_maps_keep_channels_and_grid(tmp_path, suffix):
    values, grid = np.float32([IDS / 3, 1 - IDS / 3]), Geometry(IDS.shape, AFFINE)
    write_map(values, grid, tmp_path / f"map{suffix}")
    (source,) = find_sources([tmp_path]).sources
    assert map_suffix(source) == suffix
    np.testing.assert_array_equal(read_image(source).array, values)
    np.testing.assert_allclose(read_image(source).geometry.affine, AFFINE)


def test_a_format_that_would_lose_the_grid_is_refused(tmp_path):
    with pytest.raises(LapformerError, match=r"ends in \.nii\.gz"):
        write_mask(Mask(IDS, Geometry(IDS.shape, AFFINE)), tmp_path / "mask.png")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", [".nii.gz", ".nii", ".nrrd", ".mha", ".h5", ".npz"])
def test_a_truncated_file_is_named(tmp_path, suffix):
    ids = np.random.default_rng(0).integers(0, 9, (30, 30, 30), np.uint8)
    path = tmp_path / f"cut{suffix}"
    write_mask(Mask(ids, Geometry(ids.shape, None if suffix in (".h5", ".npz") else AFFINE)), path)
    path.write_bytes(path.read_bytes()[:-3000])
    with pytest.raises(LapformerError, match=r"^Cannot read .*cut[^\n]*$"):
        read_mask(path)


def test_a_huge_header_is_refused_with_the_limit(tmp_path):
    header = nib.Nifti1Header()
    header.set_data_shape((30000, 30000, 30000))
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(400)))
    (tmp_path / "b.nrrd").write_text(
        "NRRD0004\ntype: short\ndimension: 3\nsizes: 30000 30000 30000\n"
        "endian: little\nencoding: raw\n\n00"
    )
    for path in tmp_path.iterdir():
        with pytest.raises(LapformerError, match="30000×30000×30000, over the limit of 2,147,"):
            read_image(path)


def test_a_scan_is_held_once_and_its_mask_not_again(tmp_path):
    size = 2 * 512 * 512 * 100
    write_mask(
        Mask(np.full((512, 512, 100), 999), Geometry((512, 512, 100), AFFINE)),
        tmp_path / "a.nii.gz",
    )
    tracemalloc.start()
    image = read_image(tmp_path / "a.nii.gz")
    write_mask(Mask(image.array[0, ::-1], image.geometry), tmp_path / "b.nii.gz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert size < peak < 1.25 * size


@pytest.mark.parametrize(
    ("name", "unwanted"),
    [("a.png", "nibabel scipy pydicom SimpleITK h5py"), ("a.nii", "scipy.ndimage SimpleITK h5py")],
)
def test_only_the_format_in_use_is_imported(tmp_path, name, unwanted):
    is_volume = name == "a.nii"
    ids = IDS if is_volume else IDS[0]
    write_mask(Mask(ids, Geometry(ids.shape, AFFINE if is_volume else None)), tmp_path / name)
    code = "import sys, lapformer.io as io; io.read_mask(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, tmp_path / name], text=True)
    assert not {"torch", *unwanted.split()} & set(loaded.split())
