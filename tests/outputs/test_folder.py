"""No work is lost, and no mask is passed off as another model's or input's."""

import csv
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import nibabel
import numpy as np
import pytest
from helpers import contents, write_photos

import lapformer
from lapformer import LapformerError
from lapformer.outputs.record import RECORD, read_record


@pytest.fixture(scope="module")
def model(run):
    return lapformer.load(run)


@pytest.fixture
def scans(phantoms, tmp_path):
    (tmp_path / "in").mkdir()
    for name, path in zip("abc", sorted((phantoms / "images").iterdir()), strict=False):
        shutil.copy(path, tmp_path / "in" / f"{name}.nii.gz")
    return tmp_path / "in"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def cases_in_table(folder):
    rows = csv.DictReader((folder / "volumes.csv").read_text().splitlines())
    return "".join(dict.fromkeys(row["case"] for row in rows))


def interrupt_after(count):
    def progress(done, total):
        if done == count:
            raise KeyboardInterrupt

    return progress


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_stopped_call_has_its_table_and_goes_on(model, scans, out, overwrite):
    options = {"report": True, "overwrite": overwrite}
    with pytest.raises(KeyboardInterrupt):
        lapformer.predict(scans, model, out, progress=interrupt_after(2), **options)
    assert cases_in_table(out) == "ab"
    made = (out / "a.nii.gz").stat().st_mtime_ns

    outcome = lapformer.predict(scans, model, out, **options)
    assert outcome.skipped == ["a", "b"] and list(outcome.masks) == ["a", "b", "c"]
    assert cases_in_table(out) == "abc" and (out / "a.nii.gz").stat().st_mtime_ns == made
    assert outcome.report.read_text().count('"key":') == len(list(out.glob("report_files/*"))) == 3


def test_a_call_killed_between_a_mask_and_its_record_goes_on(model, scans, out):
    lapformer.predict(scans, model, out)
    (out / RECORD).write_bytes((out / RECORD).read_bytes()[:-50])
    (out / "volumes.csv").unlink()
    assert lapformer.predict(scans, model, out).skipped == ["a", "b"]
    assert cases_in_table(out) == "abc" and len(read_record(out)) == 3


def test_only_this_models_mask_of_this_input_is_skipped(run, model, scans, out):
    lapformer.predict(scans, model, out)
    before = contents(out)
    with pytest.raises(LapformerError, match="another model"):
        lapformer.predict(scans, [run, run], out)
    with pytest.raises(LapformerError, match="other options"):
        lapformer.predict(scans, model, out, clean=False)
    shutil.copy(scans / "a.nii.gz", scans / "c.nii.gz")
    with pytest.raises(LapformerError, match=r"c.nii.gz exists, and was made from another input"):
        lapformer.predict(scans, model, out)
    assert contents(out) == before
    assert lapformer.predict(scans, model, out, overwrite=True).skipped == ["a", "b"]
    assert not lapformer.predict(scans, model, out, overwrite=True).skipped


def test_a_mask_that_was_corrected_in_place_is_not_replaced(model, scans, out):
    lapformer.predict(scans, model, out)
    mask = nibabel.load(out / "b.nii.gz")
    nibabel.save(mask.slicer[::-1], out / "b.nii.gz")
    with pytest.raises(LapformerError, match="changed after it was predicted"):
        lapformer.predict(scans, model, out, uncertainty=True)


def test_asking_for_more_adds_it(model, scans, out):
    lapformer.predict(scans / "a.nii.gz", model, out)
    for options in ({"uncertainty": True}, {"format": "seg.nrrd"}, {}):
        assert not lapformer.predict(scans / "a.nii.gz", model, out, **options).skipped
    assert set(read_record(out)["a"].files) == {"a.nii.gz", "a.seg.nrrd", "uncertainty/a.nii.gz"}


@pytest.mark.parametrize("fault", ["truncated", "a link to itself"])
def test_under_overwrite_an_input_that_now_fails_loses_its_mask(model, scans, out, fault):
    lapformer.predict(scans, model, out, uncertainty=True)
    broken = scans / "b.nii.gz"
    if fault == "truncated":
        broken.write_bytes(broken.read_bytes()[:999])
    else:
        broken.unlink()
        broken.symlink_to(broken.name)
    (error,) = lapformer.predict(scans, model, out, overwrite=True).errors
    assert not list(out.rglob("b.*")) and cases_in_table(out) == "ac"
    assert read_record(out)["b"].error == error


def test_so_does_a_single_file(model, scans, tmp_path):
    lapformer.predict(scans / "a.nii.gz", model, tmp_path / "mask.nii.gz")
    (scans / "a.nii.gz").write_bytes(b"")
    assert lapformer.predict(
        scans / "a.nii.gz", model, tmp_path / "mask.nii.gz", overwrite=True
    ).errors
    assert not (tmp_path / "mask.nii.gz").exists()


def test_a_format_that_cannot_be_written_loses_no_mask(model, tmp_path, out):
    picture = np.zeros((40, 40))
    (mask,) = lapformer.predict(picture, model, out).masks.values()
    assert lapformer.predict(picture, model, out, format="rtstruct", overwrite=True).errors
    assert mask.exists() and not read_record(out)["image"].error


def test_the_inputs_may_come_from_a_glob_and_out_is_no_other_file(model, scans, out):
    assert sorted(lapformer.predict(scans.glob("[ab]*"), model, out).masks) == ["a", "b"]
    with pytest.raises(LapformerError, match="is a file"):
        lapformer.predict(scans, model, out / "volumes.csv")


def test_calls_at_once_lose_no_row_and_no_page_entry(model, scans, out):
    together = threading.Barrier(3)

    def call(scan):
        together.wait()
        return lapformer.predict(scan, model, out, report=True).errors

    with ThreadPoolExecutor(3) as pool:
        assert not any(pool.map(call, sorted(scans.iterdir())))
    assert cases_in_table(out) == "abc" and (out / "report.html").read_text().count('"key":') == 3


def test_earlier_masks_inside_the_input_folder_are_no_inputs(model, scans, tmp_path):
    for name in ("first", "first", "second"):
        outcome = lapformer.predict(scans, model, scans / name, uncertainty=True)
        assert list(outcome.masks) == ["a", "b", "c"]

    photos = write_photos(tmp_path / "photos", 2) / "images"
    for path in photos.iterdir():
        path.rename(path.with_suffix(".jpg"))
    for _ in range(2):
        assert list(lapformer.predict(photos, "skin-lesion", photos).masks) == ["photo0", "photo1"]


def test_a_table_of_the_first_release_keeps_its_rows_and_a_users_own_is_left(model, scans, out):
    out.mkdir()
    header = "case,class,id,voxels,volume_ml,mean_intensity,confidence\n"
    (out / "volumes.csv").write_text(header + "z,fat,1,9,0.1,-90.5,0.9\n")
    lapformer.predict(scans / "a.nii.gz", model, out)
    assert "\nz,fat,1,9,0.1,-90.5,0.9,," in (out / "volumes.csv").read_text()
    (out / "volumes.csv").write_text("patient,weight\n")
    with pytest.raises(LapformerError, match="not as predict wrote it"):
        lapformer.predict(scans, model, out, overwrite=True)


def test_a_record_cannot_have_files_outside_its_folder_removed(model, scans, out):
    lapformer.predict(scans / "a.nii.gz", model, out)
    record = (out / RECORD).read_text().replace('"files":{"a.nii.gz"', '"files":{"../in/c.nii.gz"')
    (out / RECORD).write_text(record)
    (scans / "a.nii.gz").write_bytes(b"")
    lapformer.predict(scans / "a.nii.gz", model, out, overwrite=True)
    assert (scans / "c.nii.gz").exists() and not (out / "a.nii.gz").exists()
