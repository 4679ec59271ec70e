"""Photos, and the many ways in which their masks are saved."""

import struct
import zlib

import cv2
import h5py
import nibabel as nib
import numpy as np
import PIL.Image
import pytest
from scipy import ndimage

from lapformer.errors import LapformerError
from lapformer.io import find_sources, mask_suffix, read_image, read_mask, write_mask
from lapformer.io.image import Geometry, Mask

ROWS, COLUMNS = np.indices((66, 103))
DISC = np.hypot(ROWS - 30, COLUMNS - 35) < 20
SQUARE = (abs(ROWS - 30) < 14) & (abs(COLUMNS - 82) < 14)
WHITE = DISC * np.uint8(255)


def save(path, array, mode=None, **options):
    picture = PIL.Image.fromarray(array)
    (picture.convert(mode) if mode else picture).save(path, **options)
    return path


def save_volume(path, array):
    nib.save(nib.Nifti1Image(array.astype(np.float32), np.eye(4)), path)
    return path


def test_every_version_of_a_binary_mask_gives_the_same_labels(tmp_path):
    for mode in ("1", "L", "LA", "RGB", "RGBA"):
        save(tmp_path / f"{mode}.png", WHITE, mode)
    save(tmp_path / "ones.png", DISC.astype(np.uint8))
    save(tmp_path / "grey.bmp", WHITE)
    save(tmp_path / "grey.tif", WHITE)
    save(tmp_path / "red.png", np.dstack([WHITE, 0 * WHITE, 0 * WHITE]))
    save(tmp_path / "alpha.png", np.dstack([np.full_like(WHITE, 255)] * 3 + [WHITE]))
    save(tmp_path / "lossy.jpg", WHITE, quality=75)
    save(tmp_path / "lossy colour.jpg", WHITE, "RGB", quality=75)
    save(tmp_path / "once lossy.png", np.array(PIL.Image.open(tmp_path / "lossy.jpg")))
    palette = PIL.Image.fromarray(DISC.astype(np.uint8))
    palette.putpalette([255, 255, 255, 0, 0, 90])
    palette.save(tmp_path / "palette.png")
    sources = find_sources([tmp_path]).sources
    assert len(sources) == 14
    for source in sources:
        np.testing.assert_array_equal(read_mask(source).array > 0, DISC, source.name)
    assert read_mask(tmp_path / "ones.png").array.max() == 1


@pytest.mark.parametrize("scale", [0.5, 1.7, 4])
@pytest.mark.parametrize("method", [cv2.INTER_LINEAR, cv2.INTER_CUBIC])
def test_a_smoothly_resized_mask_is_cut_at_half(tmp_path, scale, method):
    soft = cv2.resize(WHITE, None, fx=scale, fy=scale, interpolation=method)
    np.testing.assert_array_equal(
        read_mask(save(tmp_path / "a.png", soft)).array, (soft > 127) * 255
    )


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_a_blurred_mask_of_several_classes_is_refused(tmp_path, name):
    blurred = cv2.resize(WHITE + SQUARE * np.uint8(128), None, fx=1.7, fy=1.7)
    with pytest.raises(LapformerError, match=rf"{name}.*blurred"):
        read_mask(save(tmp_path / name, blurred))


@pytest.mark.parametrize("ids", [(1, 2, 4), (200, 500, 600), (128, 255, 64), (255, 1, 2)])
def test_ids_survive_even_as_a_thin_rim(tmp_path, ids):
    rim = ndimage.binary_dilation(DISC) & ~DISC
    array = np.select([rim, DISC, SQUARE], ids).astype(np.min_scalar_type(max(ids)))
    mask = read_mask(save(tmp_path / "a.png", array))
    np.testing.assert_array_equal(mask.array, array)
    write_mask(mask, tmp_path / "b.png")
    np.testing.assert_array_equal(read_mask(tmp_path / "b.png").array, array)


def test_many_classes_are_not_taken_for_a_blur(tmp_path):
    ids = np.arange(256).reshape(8, 8, 4).repeat(3, 0).repeat(3, 1).repeat(3, 2)
    np.testing.assert_array_equal(read_mask(save_volume(tmp_path / "a.nii", ids)).array, ids)


def test_floats_are_rounded(tmp_path):
    mask = read_mask(save_volume(tmp_path / "a.nii", np.dstack([DISC * 0.988 + SQUARE * 2.02] * 2)))
    assert mask.array.dtype == np.uint8
    np.testing.assert_array_equal(mask.array[..., 0], DISC + 2 * SQUARE)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (ndimage.gaussian_filter(DISC * 1.0, 9), "probability map"),
        (np.random.default_rng(0).random(DISC.shape), "probability map"),
        (DISC * 0.7, "probability map"),
        (np.where(DISC, np.nan, 0), "nan"),
        (DISC * -1.0, "negative"),
    ],
)
def test_what_is_no_mask_is_refused(tmp_path, values, cause):
    with pytest.raises(LapformerError, match=cause):
        read_mask(save_volume(tmp_path / "a.nii", np.dstack([values] * 3)))


@pytest.mark.parametrize(("class_id", "mode"), [(1, "P"), (7, "P"), (255, "L")])
def test_a_prediction_is_visible_and_names_its_classes(tmp_path, class_id, mode):
    mask = Mask((DISC * np.uint8(class_id))[::-1], Geometry(DISC.shape), {class_id: "lésion"})
    write_mask(mask, tmp_path / "a.png")
    with PIL.Image.open(tmp_path / "a.png") as picture:
        assert picture.mode == mode
        np.testing.assert_array_equal(np.array(picture.convert("L")) > 80, DISC[::-1])
    again = read_mask(tmp_path / "a.png")
    assert again.names == mask.names and np.array_equal(again.array, mask.array)


@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_exif_orientation_is_applied(tmp_path, orientation, turns):
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    path = save(tmp_path / "a.jpg", np.rot90(WHITE, turns), exif=exif)
    np.testing.assert_array_equal(read_image(path).array[0] > 127, DISC)
    np.testing.assert_array_equal(read_mask(path).array, WHITE)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_sixteen_bits_are_kept(tmp_path, name):
    levels = np.arange(2**16, dtype=np.uint16).reshape(256, 256)
    np.testing.assert_array_equal(read_image(save(tmp_path / name, levels)).array[0], levels)


@pytest.mark.parametrize(
    ("mode", "channels"), [("L", 1), ("LA", 1), ("P", 3), ("RGBA", 3), ("CMYK", 3)]
)
def test_pictures_are_grey_or_rgb(tmp_path, mode, channels):
    array = read_image(save(tmp_path / "a.tif", WHITE, mode)).array
    np.testing.assert_array_equal(array, [WHITE] * channels)


def test_a_tiff_stack_is_a_volume(tmp_path):
    ids = np.uint8([DISC, SQUARE * 2, DISC * 0])
    write_mask(Mask(ids, Geometry(ids.shape), {1: "disc", 2: "square"}), tmp_path / "a.tif")
    (source,) = find_sources([tmp_path]).sources
    assert mask_suffix(source) == ".tif" and read_image(source).geometry.shape == ids.shape
    np.testing.assert_array_equal(read_mask(source).array, ids)
    assert read_mask(source).names == {1: "disc", 2: "square"}


@pytest.mark.parametrize("suffix", [".npz", ".npy.h5"])
def test_transunet_files_are_image_and_mask(tmp_path, suffix):
    ids = DISC * 3.0 if suffix == ".npz" else np.array([DISC * 3.0, SQUARE * 8.0])
    path = tmp_path / f"case0001{suffix}"
    if suffix == ".npz":
        np.savez(path, image=ids / 8, label=ids)
    else:
        with h5py.File(path, "w") as file:
            file.update(image=ids / 8, label=ids)
    (source,) = find_sources([tmp_path]).sources
    image = read_image(source)
    assert (source.name, mask_suffix(source), image.geometry.affine) == ("case0001", suffix, None)
    np.testing.assert_array_equal(image.array[0], ids / 8)
    write_mask(Mask(read_mask(source).array, image.geometry, {3: "x"}), tmp_path / f"b{suffix}")
    again = read_mask(tmp_path / f"b{suffix}")
    assert again.names == {3: "x"} and np.array_equal(again.array, ids)


def test_a_huge_or_broken_picture_is_refused(tmp_path):
    content = save(tmp_path / "a.png", WHITE).read_bytes()
    header = b"IHDR" + struct.pack(">II", 90000, 90000) + content[24:29]
    broken = {
        "over the limit of 80,000,000": content[:12]
        + header
        + struct.pack(">I", zlib.crc32(header))
        + content[33:],
        "truncated": content[:100],
        "not a PNG": b"<html>",
    }
    for cause, bad in broken.items():
        (tmp_path / "a.png").write_bytes(bad)
        with pytest.raises(LapformerError, match=rf"a\.png.*{cause}"):
            read_image(tmp_path / "a.png")
