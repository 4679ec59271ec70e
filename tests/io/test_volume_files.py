"""NIfTI, NRRD and MetaImage as other programs write them; cines, probabilities and objects."""

import tracemalloc

import h5py
import nibabel as nib
import numpy as np
import PIL.Image
import pytest
import SimpleITK
from stored_masks import stored

from lapformer import io
from lapformer.errors import LapformerError
from lapformer.io.formats import itk_writing
from lapformer.io.image import Geometry, Mask
from lapformer.io.orientation import Stacking, acquisition_plane

IDS = np.random.default_rng(0).integers(0, 4, (7, 9, 5)).astype(np.uint8)
AFFINE = np.array([[0, -0.8, 0, 30], [1.5, 0, 0, -20], [0, 0, 2.5, 7], [0, 0, 0, 1]])


def save_with_pixdim(path, sform, pixdim):
    image = nib.Nifti1Image(IDS, None)
    image.header.set_sform(np.diag([*sform, 1]), 2)
    image.header["pixdim"][1:4] = pixdim
    nib.save(image, path)
    return path


def save_nrrd(path, *fields):
    start = ["NRRD0004", "type: uint8", "dimension: 3", "sizes: 7 9 5", "encoding: raw"]
    path.write_bytes("\n".join([*start, *fields, "", ""]).encode() + IDS.T.tobytes())
    return path


@pytest.mark.parametrize(
    ("sform", "pixdim", "spacing", "note"),
    [
        ((-1, -1, 1), (1.5, 1.5, 10), (1.5, 1.5, 10), None),
        ((1.7, 1.7, 1), (1.7, 1.7, 5), (1.7, 1.7, 5), "pixdim is used"),
        ((1.7, 1.7, 5), (1, 1, 1), (1.7, 1.7, 5), "sform is used"),
        ((1.7, 1.7, 5), (1.7, 1.7, 3), (1.7, 1.7, 5), "sform is used"),
    ],
)
def test_pixdim_against_the_sform(tmp_path, sform, pixdim, spacing, note):
    image = io.read_image(save_with_pixdim(tmp_path / "a.nii", sform, pixdim))
    np.testing.assert_allclose(image.geometry.affine.diagonal()[:3], np.sign(sform) * spacing)
    assert [note in each for each in image.notes] == ([True] if note else [])
    io.write_mask(Mask(IDS, image.geometry), tmp_path / "b.nii")
    for field in ("pixdim", "srow_x", "srow_z"):
        before, after = (nib.load(tmp_path / name).header[field] for name in ("a.nii", "b.nii"))
        np.testing.assert_array_equal(after, before)


def test_the_pixdim_case_is_read_as_itk_reads_it(case):
    path = case("pixdim_conflict") / "scan.nii.gz"
    assert io.read_image(path).geometry.spacing_mm == pytest.approx((1.7, 1.7, 5))


def test_a_zero_sform_and_a_false_gz_suffix(tmp_path):
    image = nib.Nifti1Image(IDS, None)
    image.header.set_qform(AFFINE, 1)
    image.header["sform_code"] = 1
    (tmp_path / "a.nii.gz").write_bytes(image.to_bytes())
    read = io.read_image(tmp_path / "a.nii.gz")
    np.testing.assert_allclose(read.geometry.affine, AFFINE, atol=1e-5)
    np.testing.assert_array_equal(read.array[0], IDS)


def test_rgb24_has_three_channels(tmp_path):
    colours = np.rec.fromarrays([IDS, IDS + 1, IDS + 2], names="R,G,B")
    nib.save(nib.Nifti1Image(colours, AFFINE), tmp_path / "a.nii")
    np.testing.assert_array_equal(io.read_image(tmp_path / "a.nii").array, [IDS, IDS + 1, IDS + 2])


@pytest.mark.parametrize(
    ("kind", "name"),
    [(nib.Nifti1Pair, "a.img"), (nib.Nifti2Pair, "a.img.gz"), (nib.AnalyzeImage, "a.img")],
)
def test_a_pair_is_one_image_by_either_name(tmp_path, kind, name):
    kind(IDS, AFFINE).to_filename(tmp_path / name)
    (source,) = io.find_sources([tmp_path]).sources
    assert (source.name, io.mask_suffix(source)) == ("a", ".nii.gz")
    for path in source.paths:
        image = io.read_image(path)
        np.testing.assert_array_equal(image.array[0], IDS)
        np.testing.assert_allclose(image.geometry.affine, nib.load(path).affine)
        assert bool(image.notes) == (kind is nib.AnalyzeImage)
    io.write_mask(Mask(IDS, image.geometry), tmp_path / "mask.nii.gz")
    np.testing.assert_allclose(nib.load(tmp_path / "mask.nii.gz").affine, image.geometry.affine)
    source.paths[1].unlink()
    with pytest.raises(LapformerError, match="half of a pair"):
        io.read_image(source.paths[0])


def test_names_in_totalsegmentators_extension(tmp_path):
    labels = "".join(
        f'<Label Key="{key}" Red="1.0" Alpha="1"><![CDATA[{name}]]></Label>\n'
        for key, name in ((1, "spleen"), (3, "kidney_left"))
    )
    xml = (
        f'<?xml version="1.0"?> <CaretExtension><LabelTable>{labels}</LabelTable></CaretExtension>'
    )
    image = nib.Nifti1Image(IDS, AFFINE)
    image.header.extensions.append(nib.nifti1.Nifti1Extension(0, f"{xml}\n   ".encode()))
    nib.save(image, tmp_path / "a.nii.gz")
    assert stored(tmp_path / "a.nii.gz").names == stored(image).names
    assert stored(image).names == {1: "spleen", 3: "kidney_left"}


def test_microns_are_converted_and_the_mask_keeps_them(case):
    path = case("nrrd_microns") / "truth" / "a.nrrd"
    image = io.read_image(path)
    assert image.array.sum() * image.geometry.voxel_ml == pytest.approx(1.5625e-5)
    mask = path.with_name("mask.nrrd")
    io.write_mask(Mask(image.array[0], image.geometry), mask)
    assert SimpleITK.ReadImage(mask).GetSpacing() == SimpleITK.ReadImage(path).GetSpacing()
    assert io.read_image(mask).geometry.spacing_mm == pytest.approx([0.025] * 3)


def test_plain_spacings_count_with_their_unit(tmp_path):
    path = save_nrrd(tmp_path / "a.nrrd", "spacings: 2 2 4", 'units: "cm" "cm" "cm"')
    assert io.read_image(path).geometry.spacing_mm == pytest.approx((20, 20, 40))


@pytest.mark.parametrize("name", ["a.nrrd", "nan.nrrd", "a.mha"])
def test_no_spacing_is_invented(tmp_path, name):
    path = save_nrrd(tmp_path / name, *(["spacings: nan nan nan"] if name == "nan.nrrd" else []))
    if name == "a.mha":
        text = "NDims = 3\nDimSize = 7 9 5\nElementType = MET_UCHAR\nElementDataFile = LOCAL\n"
        path.write_bytes(text.encode() + IDS.T.tobytes())
    image = io.read_image(path)
    assert image.geometry.voxel_ml is None
    np.testing.assert_array_equal(image.array[0], IDS.T)
    mask = path.with_stem("mask")
    io.write_mask(Mask(image.array[0], image.geometry), mask)
    assert io.read_image(mask).geometry.voxel_ml is None
    np.testing.assert_array_equal(SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(mask)), IDS.T)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_a_cine_gets_a_mask_of_its_own_shape(tmp_path, suffix):
    frames = np.stack([IDS.T, IDS.T[::-1], 3 - IDS.T])
    cine = SimpleITK.GetImageFromArray(frames, isVector=False)
    cine.SetSpacing((1, 2, 3, 40))
    SimpleITK.WriteImage(cine, tmp_path / f"cine{suffix}")
    images = io.time_frames(io.read_image(tmp_path / f"cine{suffix}"))
    assert [image.array.shape for image in images] == [(1, *IDS.shape)] * 3
    masks = [Mask(image.array[0], image.geometry, {1: "a"}) for image in images]
    io.write_cine(masks, tmp_path / f"mask{suffix}")
    written = SimpleITK.ReadImage(tmp_path / f"mask{suffix}")
    np.testing.assert_array_equal(SimpleITK.GetArrayFromImage(written), frames)
    assert written.GetSpacing() == (1, 2, 3, 40)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd", ".npz", ".h5"])
def test_other_readers_get_probabilities(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(itk_writing, "_SLAB_BYTES", 500)  # several slabs
    truth = np.moveaxis(np.random.default_rng(0).dirichlet([0.3] * 4, IDS.shape), -1, 0)
    truth[:, 0, 0, 0] = [0, 1, 0, 0]
    packed = io.PackedProbabilities(4, 9, lambda stack: stack[::-1].swapaxes(0, 1))
    for index in range(9):
        packed.put(index, truth[:, :, 8 - index])
    path = tmp_path / f"a{suffix}"
    io.write_fractions(
        packed, Geometry(IDS.shape, None if suffix in (".npz", ".h5") else AFFINE), path
    )
    if suffix == ".nii.gz":
        read = np.moveaxis(nib.load(path).get_fdata(), -1, 0)
    elif suffix in (".npz", ".h5"):
        with np.load(path) if suffix == ".npz" else h5py.File(path) as file:
            read = file["map"][()]
    else:
        read = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path)).T
    assert read.min() == 0 and 0.99999 < read.max() <= 1
    np.testing.assert_allclose(read, truth, atol=1 / 255)
    np.testing.assert_allclose(read.sum(axis=0), 1, atol=1e-6)
    np.testing.assert_allclose(packed.unpack(), read, atol=1e-6)


def test_probabilities_are_never_held_whole(tmp_path):
    plane = np.zeros((14, 256, 256), np.float32)
    plane[0] = 1
    tracemalloc.start()
    packed = io.PackedProbabilities(14, 40, np.transpose)
    for index in range(40):
        packed.put(index, plane)
    io.write_fractions(packed, Geometry((256, 256, 40), AFFINE), tmp_path / "a.nii.gz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * plane.nbytes / 15


def test_objects_read_as_their_files_do(tmp_path):
    save_with_pixdim(tmp_path / "a.nii", (1, 1, 1), (2, 2, 8))
    nib.save(nib.Nifti1Image(IDS, AFFINE), tmp_path / "b.nii")
    picture = PIL.Image.fromarray(IDS[..., 0])
    picture.putpalette(range(12))
    picture.save(tmp_path / "c.png")
    objects = [
        ("a.nii", nib.load(tmp_path / "a.nii")),
        ("b.nii", nib.Nifti1Image(IDS, AFFINE)),
        ("b.nii", nib.MGHImage(IDS, AFFINE)),
        ("b.nii", SimpleITK.ReadImage(tmp_path / "b.nii")),
        ("c.png", picture),
    ]
    for name, given in objects:
        assert io.is_image_object(given)
        for read in (io.read_image, io.read_mask):
            ours, from_file = read(given), read(tmp_path / name)
            np.testing.assert_array_equal(ours.array, from_file.array)
            if name != "c.png":
                np.testing.assert_allclose(
                    ours.geometry.affine, from_file.geometry.affine, atol=1e-5
                )
    with pytest.raises(LapformerError, match="Cannot read a dict"):
        io.read_image({})


def test_a_link_to_itself_is_one_named_error(tmp_path):
    nib.save(nib.Nifti1Image(IDS, AFFINE), tmp_path / "a.nii")
    (tmp_path / "loop.nii").symlink_to("loop.nii")
    (tmp_path / "notes.txt").touch()
    found = io.find_sources([tmp_path])
    assert [source.name for source in found.sources] == ["a"]
    assert found.errors == io.find_sources([tmp_path / "loop.nii"]).errors
    assert len(found.errors) == 1 and "loop.nii is a link" in found.errors[0]
    assert found.other_files == (tmp_path / "notes.txt",)


def test_a_single_sagittal_slice_is_one_slice(tmp_path):
    values = np.arange(96 * 80, dtype=np.int16).reshape(1, 96, 80)
    nib.save(nib.Nifti1Image(values, np.eye(4)), tmp_path / "slice.nii")
    image = io.read_image(tmp_path / "slice.nii")
    stacking = Stacking.of(image.geometry, acquisition_plane(image.geometry))
    assert stacking.to_stack(image.array).shape == (1, 1, 80, 96)
