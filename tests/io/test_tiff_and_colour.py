"""Scientific TIFF, deep colour, and masks that are drawn in colours."""

import json

import cv2
import numpy as np
import PIL.Image
import pytest
import tifffile
from PIL import ImageOps
from stored_masks import stored

from lapformer import io
from lapformer.errors import LapformerError
from lapformer.io.image import Geometry, Mask

STACK = np.random.default_rng(0).integers(0, 120, (6, 2, 20, 30)).astype(np.uint16)  # ZCYX
CHANNELS = STACK.swapaxes(0, 1)
IDS = (np.indices((20, 30)).sum(axis=0) // 17).astype(np.uint8)
IMAGEJ = {"imagej": True, "resolution": (2, 4)}
MICRONS = {"axes": "ZCYX", "spacing": 2, "unit": "micron"}
OME = {"axes": "CZYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 250, "PhysicalSizeYUnit": "nm"}


@pytest.mark.parametrize(
    ("array", "options"),
    [
        (STACK, IMAGEJ | {"metadata": MICRONS}),
        (STACK, IMAGEJ | {"metadata": MICRONS, "truncate": True}),
        (CHANNELS, {"ome": True, "metadata": OME | {"PhysicalSizeZ": 2}}),
    ],
    ids=["imagej", "one IFD", "ome"],
)
def test_channels_and_spacing_of_a_stack(tmp_path, array, options):
    tifffile.imwrite(tmp_path / "a.tif", array, **options)
    image = io.read_image(tmp_path / "a.tif")
    np.testing.assert_array_equal(image.array, CHANNELS)
    assert image.geometry.spacing_mm == pytest.approx((2e-3, 0.25e-3, 0.5e-3))
    io.write_mask(Mask(image.array[0], image.geometry, {1: "a = b"}), tmp_path / "mask.tif")
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "mask.tif"), CHANNELS[0])
    again = stored(tmp_path / "mask.tif")
    assert again.geometry.spacing_mm == pytest.approx(image.geometry.spacing_mm)
    assert again.names == {1: "a = b"}


def test_the_scientific_case(case):
    folder = case("scientific_tiff")
    assert stored(folder / "boolean/masks/0.tif").array.mean() == pytest.approx(0.024, abs=1e-3)
    image = io.read_image(folder / "hyperstack/images/0.tif")
    assert image.array.shape == (2, 6, 64, 64)
    assert image.geometry.spacing_mm == pytest.approx((2e-3, 0.5e-3, 0.5e-3))


def test_only_a_stated_spacing_counts(tmp_path):
    tifffile.imwrite(tmp_path / "case_0000.tif", STACK[:, 0], resolution=(72, 72))
    assert io.read_image(tmp_path / "case_0000.tif").geometry.spacing_mm is None
    (tmp_path / "case.json").write_text(json.dumps({"spacing": [7, 2, 3]}))
    assert io.read_image(tmp_path / "case_0000.tif").geometry.spacing_mm == (7, 2, 3)


@pytest.mark.parametrize("dtype", ["i1", "i8", "f8", ">u2"])
@pytest.mark.parametrize("compression", ["zlib", "lzw"])
def test_any_type_keeps_its_values(tmp_path, dtype, compression):
    values = (STACK[:, 0].astype(int) - (0 if "u" in dtype else 60)).astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", values, compression=compression, byteorder=">")
    np.testing.assert_array_equal(io.read_image(tmp_path / "a.tif").array[0], values)


def test_pages_saved_one_by_one_after_a_thumbnail(tmp_path):
    for page in (STACK[0, 0, ::4, ::4], *STACK[:, 0]):
        tifffile.imwrite(tmp_path / "a.tif", page, append=True)
    np.testing.assert_array_equal(io.read_image(tmp_path / "a.tif").array[0], STACK[:, 0])


@pytest.mark.parametrize("count", [2, 3, 4])
def test_the_channels_of_a_picture_are_all_kept(tmp_path, count):
    pixels = np.moveaxis(STACK[:count, 0], 0, -1)
    tifffile.imwrite(tmp_path / "a.tif", pixels)
    np.savez(tmp_path / "b.npz", image=pixels)
    for source in io.find_sources([tmp_path]).sources:
        np.testing.assert_array_equal(io.read_image(source).array, STACK[:count, 0])


@pytest.mark.parametrize(
    "options",
    [{"compression": "zlib"}, {"ome": True}, {"imagej": True}, {"imagej": True, "truncate": True}],
)
def test_a_stack_that_is_cut_short_is_not_read_as_a_thinner_one(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", STACK[:, 0], **options)
    content = (tmp_path / "a.tif").read_bytes()
    for share in (0.3, 0.5, 0.7):
        (tmp_path / "a.tif").write_bytes(content[: int(share * len(content))])
        with pytest.raises(LapformerError, match=r"Cannot read .*a\.tif"):
            io.read_image(tmp_path / "a.tif")


def test_a_plane_that_keeps_the_description_of_its_stack(tmp_path):
    description = "ImageJ=1.54f\nimages=6\nslices=6\n"
    PIL.Image.fromarray(STACK[0, 0]).save(tmp_path / "a.tif", description=description)
    np.testing.assert_array_equal(io.read_image(tmp_path / "a.tif").array[0], STACK[0, 0])


def test_axes_without_names_are_not_guessed(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", STACK)
    with pytest.raises(LapformerError, match=r"a\.tif holds 6×2×20×30.*axes named"):
        io.read_image(tmp_path / "a.tif")


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_sixteen_bit_colour_keeps_every_level(tmp_path, name):
    deep = np.moveaxis(STACK[:3, 0] * 501, 0, -1)
    cv2.imwrite(tmp_path / name, deep[..., ::-1])
    np.testing.assert_array_equal(io.read_image(tmp_path / name).array, STACK[:3, 0] * 501)
    cv2.imwrite(tmp_path / name, np.dstack([IDS.astype(np.uint16)] * 3))
    np.testing.assert_array_equal(io.read_mask(tmp_path / name).array, IDS)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_every_orientation_is_turned_as_pillow_turns_it(tmp_path, name, orientation):
    picture = PIL.Image.fromarray(STACK[0, 0].astype(np.uint8))
    picture.getexif()[274] = orientation
    picture.save(tmp_path / name, exif=picture.getexif())
    expected = ImageOps.exif_transpose(picture)
    np.testing.assert_array_equal(io.read_image(tmp_path / name).array[0], expected)


@pytest.mark.parametrize("name", ["a.png", "a.bmp", "a.gif", "a.tif", "a.webp"])
@pytest.mark.parametrize(
    "colours",
    [
        [(0, 0, 0), (250, 50, 83), (51, 221, 255)],
        [(255, 255, 255), (128, 0, 0), (0, 128, 0)],
        [(0, 0, 0), (128, 0, 0), (255, 0, 0)],
        [(0, 0, 0), (250, 50, 83), (250, 60, 83)],
    ],
)
def test_a_mask_tells_the_colour_of_each_value(tmp_path, name, colours):
    pixels = np.uint8(colours)[IDS]
    PIL.Image.fromarray(pixels).save(tmp_path / name, lossless=True)
    mask = stored(tmp_path / name)
    assert sorted(mask.colours.values()) == sorted(colours) and not mask.lossy
    for value, colour in mask.colours.items():
        np.testing.assert_array_equal(mask.array == value, (pixels == colour).all(axis=-1))
    assert mask.by_colour == (name != "a.gif")


def test_a_photo_or_a_jpeg_in_several_colours_is_no_mask(tmp_path):
    PIL.Image.fromarray(np.uint8(np.moveaxis(STACK[:3, 0], 0, -1))).save(tmp_path / "a.png")
    PIL.Image.fromarray(np.uint8(255 * np.eye(3))[IDS]).save(tmp_path / "b.jpg")
    for name, cause in (("a.png", "has 600 colours"), ("b.jpg", "JPEG in several colours")):
        with pytest.raises(LapformerError, match=f"{name} .*{cause}"):
            stored(tmp_path / name)


def test_a_segmentation_of_a_picture_lies_where_slicer_puts_the_picture(tmp_path):
    io.write_mask(Mask(IDS, Geometry(IDS.shape), {1: "a", 2: "b"}), tmp_path / "a.seg.nrrd")
    mask = stored(tmp_path / "a.seg.nrrd")
    np.testing.assert_array_equal(mask.array[..., 0], IDS.T)
    np.testing.assert_array_equal(mask.geometry.affine, np.diag([-1, -1, 1, 1]))
