"""DICOM as scanners, archives and other programs really leave it."""

import highdicom
import numpy as np
import pydicom
import pytest
from dicom_series import write_ct_series
from pydicom.sr.coding import Code
from stored_masks import stored, structures_of

from lapformer import io
from lapformer.errors import LapformerError
from lapformer.io.formats.dicom_outputs import item
from lapformer.io.image import Mask

HU = np.random.default_rng(0).integers(-900, 900, (12, 10, 8)).astype(np.int16)
AFFINE = np.diag([-0.8, -1.1, 2.5, 1])
IDS = np.select([HU > 500, HU < -500], [1, 2]).astype(np.uint8)


def volumes_in(folder):
    found = io.find_sources([folder])
    assert not found.errors
    return [io.read_image(source).array[0] for source in found.sources]


def foreign_seg(paths, pixels, kind):
    images = [pydicom.dcmread(path) for path in paths]
    for image in images:
        for keyword in ("PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID"):
            image.setdefault(keyword, None)
        image.StudyDate = image.StudyTime = None
    tissue = Code("85756007", "SCT", "Tissue")
    segments = [
        highdicom.seg.SegmentDescription(n, f"s{n}", tissue, tissue, "MANUAL") for n in (1, 2)
    ]
    uids = highdicom.UID(), 9, highdicom.UID(), 1
    return highdicom.seg.Segmentation(images, pixels.T, kind, segments, *uids, "a", "b", "c", "d")


@pytest.mark.parametrize("implicit", [True, False])
def test_files_without_a_meta_header_or_suffix(tmp_path, implicit):
    for path in write_ct_series(tmp_path, HU, AFFINE):
        bare = pydicom.Dataset(pydicom.dcmread(path))
        pydicom.dcmwrite(path, bare, implicit_vr=implicit, little_endian=True)
        assert b"DICM" not in path.read_bytes()
    np.testing.assert_array_equal(volumes_in(tmp_path), [HU])


@pytest.mark.parametrize("stated", [-2000, 2**16 - 2000])
def test_padding_takes_the_darkest_real_value(tmp_path, stated):
    for path in write_ct_series(tmp_path, HU, AFFINE):
        image = pydicom.dcmread(path)
        pixels = image.pixel_array.astype(np.int16)
        pixels[0] = -2000
        image.set_pixel_data(pixels, "MONOCHROME2", 16)
        image.add_new("PixelPaddingValue", "SS" if stated < 0 else "US", stated)
        image.save_as(path)
    (volume,) = volumes_in(tmp_path)
    np.testing.assert_array_equal(volume[:, 1:], HU[:, 1:])
    assert (volume[:, 0] == HU[:, 1:].min()).all()


def test_a_padding_value_among_the_real_ones_marks_nothing(tmp_path):
    for path in write_ct_series(tmp_path, HU, AFFINE):
        image = pydicom.dcmread(path)
        image.add_new("PixelPaddingValue", "US", int(HU[0, 0, 0]) + 1024)
        image.save_as(path)
    np.testing.assert_array_equal(volumes_in(tmp_path), [HU])


@pytest.mark.parametrize("keyword", ["EchoTime", "TriggerTime"])
def test_volumes_told_apart_by_a_time_alone(tmp_path, keyword):
    for phase in range(3):
        drift = 0.5 if keyword == "TriggerTime" else 0  # each slice has its own heartbeat
        times = {keyword: lambda k: 8 * phase + drift * k}  # noqa: B023
        write_ct_series(tmp_path, HU + phase, AFFINE, 3 - phase, SeriesInstanceUID="1.2", **times)
    np.testing.assert_array_equal(volumes_in(tmp_path), [HU, HU + 1, HU + 2])


def test_echoes_and_phases_within_one_enhanced_file(tmp_path):
    paths = write_ct_series(tmp_path / "classic", HU, AFFINE)
    enhanced = pydicom.dcmread(paths[0])
    order = [(k, echo, phase) for k in range(8) for phase in (1, 0) for echo in (0, 1)]
    frames = np.stack([HU[..., k].T + 1024 + 10 * echo + phase for k, echo, phase in order])
    enhanced.set_pixel_data(frames.astype(np.uint16, order="C"), "MONOCHROME2", 16)
    enhanced.PerFrameFunctionalGroupsSequence = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=[0, 0, 2.5 * k])],
            MREchoSequence=[item(EffectiveEchoTime=2.0 + 9 * echo)],
            FrameContentSequence=[item(TemporalPositionIndex=phase + 1)],
        )
        for k, echo, phase in order
    ]
    enhanced.SOPClassUID = pydicom.uid.EnhancedMRImageStorage
    enhanced.SharedFunctionalGroupsSequence = [
        item(
            PlaneOrientationSequence=[item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
            PixelMeasuresSequence=[item(PixelSpacing=[1.1, 0.8], SliceThickness=2.5)],
        )
    ]
    enhanced.save_as(tmp_path / "enhanced.dcm")
    expected = [HU, HU + 1, HU + 10, HU + 11]
    np.testing.assert_array_equal(volumes_in(tmp_path / "enhanced.dcm"), expected)

    grid = io.read_image(io.find_sources([tmp_path / "enhanced.dcm"]).sources[2]).geometry
    io.check_writable(grid, tmp_path / "seg.dcm")
    io.write_mask(Mask(IDS, grid), tmp_path / "seg.dcm")
    np.testing.assert_array_equal(stored(tmp_path / "seg.dcm").array, IDS)
    for frame in pydicom.dcmread(tmp_path / "seg.dcm").PerFrameFunctionalGroupsSequence:
        number = frame.DerivationImageSequence[0].SourceImageSequence[0].ReferencedFrameNumber
        depth = frame.PlanePositionSequence[0].ImagePositionPatient[2]
        assert order[number - 1] == (depth / 2.5, 1, 0)


def test_steps_rounded_to_a_tenth_are_even_and_a_fine_gap_is_not(tmp_path):
    long = np.zeros((4, 4, 41))
    rounded = {"ImagePositionPatient": lambda k: [0, 0, round(0.04 + 0.625 * k, 1)]}
    write_ct_series(tmp_path / "ct", long, AFFINE, **rounded)
    assert io.read_image(tmp_path / "ct").geometry.spacing_mm[2] == pytest.approx(0.625, abs=0.003)
    write_ct_series(tmp_path / "micro", HU, np.diag([0.02, 0.02, 0.02, 1]))[3].unlink()
    with pytest.raises(LapformerError, match="missing slices"):
        io.read_image(tmp_path / "micro")


def test_a_seam_is_said_and_makes_one_volume(tmp_path):
    for number, first, last in ((1, 0, 5), (2, 4, 8)):
        affine = AFFINE.copy()
        affine[2, 3] = 2.5 * first
        details = {"AcquisitionNumber": number, "SeriesInstanceUID": "1.2"}
        write_ct_series(tmp_path, HU[..., first:last], affine, number, **details)
    np.testing.assert_array_equal(volumes_in(tmp_path), [HU])
    (message,) = io.find_sources([tmp_path]).skipped
    assert "where two acquisitions meet" in message


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_each_kind_of_seg(tmp_path, kind):
    paths = write_ct_series(tmp_path / "ct", HU, AFFINE)
    foreign_seg(paths, IDS, kind).save_as(tmp_path / "seg.dcm")
    mask = stored(tmp_path / "seg.dcm")
    assert mask.names == {1: "s1", 2: "s2"} and np.array_equal(mask.array, IDS)


def test_seg_frames_that_start_within_a_byte(tmp_path):
    paths = write_ct_series(tmp_path / "ct", HU[:11, :9], AFFINE)
    foreign_seg(paths, IDS[:11, :9], "BINARY").save_as(tmp_path / "seg.dcm")
    np.testing.assert_array_equal(stored(tmp_path / "seg.dcm").array, IDS[:11, :9])


def test_a_label_map_whose_background_is_not_zero(tmp_path):
    seg = foreign_seg(write_ct_series(tmp_path / "ct", HU, AFFINE), IDS, "LABELMAP")
    seg.PixelPaddingValue = 2
    seg.SegmentSequence[0].SegmentLabel = "s0"
    seg.save_as(tmp_path / "seg.dcm")
    mask = stored(tmp_path / "seg.dcm")
    np.testing.assert_equal(structures_of(mask), {"s0": IDS == 0, "s1": IDS == 1})
    np.testing.assert_array_equal(mask.array == 0, IDS == 2)


def test_a_fractional_seg_of_probabilities_is_refused(tmp_path):
    paths = write_ct_series(tmp_path / "ct", HU, AFFINE)
    foreign_seg(paths, np.float32([IDS / 3, IDS / 4]), "FRACTIONAL").save_as(tmp_path / "seg.dcm")
    with pytest.raises(LapformerError, match="holds probabilities"):
        stored(tmp_path / "seg.dcm")


def test_a_seg_belongs_to_the_series_that_it_refers_to(tmp_path):
    for name in ("a", "b"):
        write_ct_series(tmp_path / name, HU, AFFINE, PatientID="Anonymous")
    grid = io.read_image(tmp_path / "a").geometry
    for name in ("b/first.dcm", "second.dcm"):
        io.write_mask(Mask(IDS, grid), tmp_path / name)
    a, b, *segs = io.find_sources([tmp_path], segmentations=True).sources
    assert [io.drawn_on(seg, [a, b]) for seg in segs] == [[a], [a]]
    assert io.drawn_on(segs[0], [b]) == [] and a.patient_id == ""
