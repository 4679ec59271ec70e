"""What we write, as the programs that users' viewers run read it back."""

import json
import os
import shutil
import subprocess
import sysconfig

import nibabel as nib
import numpy as np
import PIL.Image
import pydicom
import pytest
import SimpleITK
from dicom_series import write_ct_series
from stored_masks import stored, structures_of

from lapformer import io
from lapformer.errors import LapformerError
from lapformer.io.colours import colours_of
from lapformer.io.image import Geometry, Mask
from lapformer.io.structures import Piece, combine

SHAPE = (24, 20, 8)
AFFINE = np.array([[-0.8, 0, 0, 30], [0, -1.1, 0, -20], [0, 0, 2.5, 7], [0, 0, 0, 1]])
X, Y, Z = np.indices(SHAPE)
RADIUS = np.hypot(X - 9, Y - 9)
PARTS = {
    "liver": (RADIUS < 8) & (RADIUS > 2) & (Z != 3) & (Z < 7),
    "liver tumour": (np.hypot(X - 15, Y - 9) < 3) & (Z > 1),
    "left kidney": (X > 20) & (Y > 3) & (Z < 2),
}
COLOURS = colours_of(PARTS)


def run(program, *arguments):
    places = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    if not (found := shutil.which(program, path=places)):
        pytest.skip(f"needs {program}")
    done = subprocess.run([found, *map(str, arguments)], capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def mask_on(geometry):
    names = dict(enumerate(PARTS, start=1))
    return combine(geometry, names, map(Piece, names, PARTS.values(), strict=True))


def write_for_series(folder, format, **attributes):
    """Returns the result's path, and the series as ITK reads it."""
    paths = write_ct_series(folder / "ct", np.zeros(SHAPE), AFFINE, **attributes)
    grid = io.read_image(folder / "ct").geometry
    io.check_writable(grid, folder / "result.dcm", format)
    io.write_mask(mask_on(grid), folder / "result.dcm", format)
    io.write_mask(Mask(np.zeros(SHAPE, np.uint8), grid), folder / "grid.nii")
    assert len(paths) == SHAPE[2]
    return folder / "result.dcm", SimpleITK.ReadImage(folder / "grid.nii")


def on_grid(path, grid):
    image = SimpleITK.ReadImage(path)
    np.testing.assert_allclose(image.GetSpacing(), grid.GetSpacing(), rtol=1e-4)
    placed = SimpleITK.Resample(image, grid, interpolator=SimpleITK.sitkNearestNeighbor)
    return SimpleITK.GetArrayFromImage(placed).T > 0


AWKWARD_SERIES = {
    "plain": {},
    "negative step": {"SpacingBetweenSlices": -2.5},
    "stale step": {"SpacingBetweenSlices": 5},
    "rounded positions": {"ImagePositionPatient": lambda k: [0, 0, round(0.625 * k, 1)]},
    "anonymised": {
        "ImageOrientationPatient": lambda k: [1, k % 2 * 1e-6, 0, 0, 1, 0],
        "PatientSex": "U",
        "PatientBirthDate": "00000000",
        "StudyDate": "ANON",
        "FrameOfReferenceUID": "",
        "SliceThickness": None,
    },
}


@pytest.mark.filterwarnings("ignore:Invalid value for VR")
@pytest.mark.parametrize("series", AWKWARD_SERIES)
def test_dcmqi_reads_a_seg(tmp_path, series):
    path, grid = write_for_series(tmp_path, "dicom-seg", **AWKWARD_SERIES[series])
    status, text = run("segimage2itkimage", "--inputDICOM", path, "--outputDirectory", tmp_path)
    assert status == 0, text
    meta = json.loads((tmp_path / "meta.json").read_text())
    segments = [segment for file in meta["segmentAttributes"] for segment in file]
    for segment, (name, part) in zip(segments, PARTS.items(), strict=True):
        np.testing.assert_array_equal(on_grid(tmp_path / f"{segment['labelID']}.nrrd", grid), part)
        assert segment["SegmentLabel"] == name
        np.testing.assert_allclose(segment["recommendedDisplayRGBValue"], COLOURS[name], atol=2)
    kinds = [segment["SegmentedPropertyTypeCodeSequence"]["CodeValue"] for segment in segments]
    assert kinds == ["10200004", "108369006", "64033007"]
    assert segments[2]["SegmentedPropertyTypeModifierCodeSequence"]["CodeMeaning"] == "Left"


def test_plastimatch_reads_a_structure_set(tmp_path):
    path, grid = write_for_series(tmp_path, "rtstruct")
    options = ("--fixed", tmp_path / "grid.nii", "--output-prefix", tmp_path / "parts")
    status, text = run("plastimatch", "convert", "--input", path, *options)
    assert status == 0, text
    for name, part in PARTS.items():
        np.testing.assert_array_equal(on_grid(tmp_path / "parts" / f"{name}.mha", grid), part)
    drawings = pydicom.dcmread(path).ROIContourSequence
    assert [tuple(each.ROIDisplayColor) for each in drawings] == list(COLOURS.values())


@pytest.mark.filterwarnings("ignore:Invalid value for VR")
@pytest.mark.parametrize("series", ["plain", "anonymised"])
@pytest.mark.parametrize("format", ["dicom-seg", "rtstruct"])
def test_dciodvfy_finds_no_error(tmp_path, format, series):
    path, _ = write_for_series(tmp_path, format, **AWKWARD_SERIES[series])
    text = run("dciodvfy", path)[1]
    assert ("RTStructureSet" if format == "rtstruct" else "Segmentation") in text.splitlines()
    assert [line for line in text.splitlines() if line.startswith("Error")] == []


@pytest.mark.parametrize("keyword", ["SeriesInstanceUID", "StudyInstanceUID"])
@pytest.mark.parametrize("format", ["dicom-seg", "rtstruct"])
def test_a_series_that_cannot_be_referred_to_is_refused_beforehand(tmp_path, format, keyword):
    write_ct_series(tmp_path, np.zeros(SHAPE), AFFINE, **{keyword: ""})
    with pytest.raises(LapformerError, match=f"has no {keyword}.*--format"):
        io.check_writable(io.read_image(tmp_path).geometry, tmp_path / "result.dcm", format)


@pytest.mark.parametrize("overlaps", [True, False])
def test_slicerio_reads_a_segmentation(tmp_path, overlaps):
    slicerio = pytest.importorskip("slicerio")
    mask = mask_on(Geometry(SHAPE, AFFINE))
    if not overlaps:
        ids = np.select(list(PARTS.values()), [200, 4, 600]).astype(np.uint16)
        mask = Mask(ids, mask.geometry, dict(zip([200, 4, 600], PARTS, strict=True)))
    io.write_mask(mask, tmp_path / "a.seg.nrrd")
    theirs = slicerio.read_segmentation(str(tmp_path / "a.seg.nrrd"))
    layers, parts = theirs["voxels"].reshape(-1, *SHAPE), structures_of(mask)
    assert len(layers) == (2 if overlaps else 1)
    np.testing.assert_allclose(theirs["ijkToLPS"], np.diag([-1, -1, 1, 1]) @ AFFINE)
    segments = {segment["name"]: segment for segment in theirs["segments"]}
    for name, part in parts.items():
        segment = segments[name]
        np.testing.assert_array_equal(layers[segment["layer"]] == segment["labelValue"], part)
        np.testing.assert_allclose(np.multiply(segment["color"], 255), COLOURS[name], atol=0.01)
        assert segment["extent"] == [end(axis) for axis in np.nonzero(part) for end in (min, max)]
    assert segments["left kidney"]["terminology"]["type"] == ["SCT", "64033007", "Kidney"]
    again = stored(tmp_path / "a.seg.nrrd")
    np.testing.assert_equal(structures_of(again), parts)
    assert overlaps or again.names == mask.names


def test_a_file_for_each_class(tmp_path):
    mask = mask_on(Geometry(SHAPE, AFFINE))
    (tmp_path / "case").mkdir()
    (tmp_path / "case" / "notes.txt").touch()
    files = io.write_mask(mask, tmp_path / "case", "per-class")
    assert {*files, tmp_path / "case" / "notes.txt"} == set(tmp_path.glob("*/*"))
    for name, part in PARTS.items():
        theirs = nib.load(tmp_path / "case" / f"{name}.nii.gz")
        np.testing.assert_array_equal(theirs.dataobj, part)
        np.testing.assert_allclose(theirs.affine, AFFINE, atol=1e-6)


def test_class_names_cannot_leave_their_folder_or_share_a_file(tmp_path):
    names = {1: "../a", 2: "A/b", 3: "a:b", 4: "nul"}
    ids = np.arange(6, dtype=np.uint8).reshape(2, 3) % 5
    files = io.write_mask(Mask(ids, Geometry((2, 3)), names), tmp_path / "case", "per-class")
    assert [file.name for file in files] == ["_a.png", "A_b.png", "a_b_.png", "nul_.png"]
    for (class_id, name), file in zip(names.items(), files, strict=True):
        np.testing.assert_array_equal(PIL.Image.open(file), (ids == class_id) * 255)
        assert stored(file).names == {255: name}


@pytest.mark.parametrize(
    ("name", "format", "cause"),
    [
        ("a.dcm", "rtstruct", "needs a DICOM input"),
        ("a.nii.gz", "seg.nrrd", r"End its name in \.seg\.nrrd"),
        ("a.nii.gz", "per-class", "needs a folder"),
        ("a.nii.gz", "stl", "Unknown format"),
    ],
)
def test_an_output_that_cannot_be_is_refused_beforehand(tmp_path, name, format, cause):
    with pytest.raises(LapformerError, match=cause):
        io.check_writable(Geometry(SHAPE, AFFINE), tmp_path / name, format)
