import csv
import os
import shutil
import tempfile

import nibabel
import numpy as np
import pytest
from dicom_series import PATIENT_ID, write_ct_series
from helpers import TINY, contents, start

import lapformer
from lapformer import LapformerError
from lapformer.cli import main
from lapformer.model.segmenter import Segmenter
from lapformer.model.store import Model, open_model


def rows_of(folder):
    return list(csv.DictReader((folder / "volumes.csv").read_text().splitlines()))


def test_a_folder_with_one_truncated_file(run, phantoms, tmp_path, capsys):
    inputs, out = shutil.copytree(phantoms / "images", tmp_path / "in"), tmp_path / "out"
    (inputs / "synthetic_03.nii.gz").write_bytes(
        (inputs / "synthetic_03.nii.gz").read_bytes()[:999]
    )
    (inputs / "synthetic_00.nii.gz").rename(inputs / "=1+1.nii.gz")
    options = ["--model", str(run.folder), "--out", str(out), "--report", "--uncertainty"]
    assert main(["predict", str(inputs), *options]) == 2
    assert "synthetic_03" in capsys.readouterr().err.splitlines()[-1]
    assert len(list(out.glob("*.nii.gz"))) == len(list(out.glob("uncertainty/*"))) == 7
    assert "synthetic_03" in (out / "report.html").read_text()

    first = rows_of(out)[0]
    mask, image = (nibabel.load(folder / "=1+1.nii.gz") for folder in (out, inputs))
    smooth = mask.get_fdata() == 1
    assert (first["case"], first["class"]) == ("'=1+1", "smooth")
    voxel_ml = np.prod(mask.header.get_zooms()) / 1000
    assert float(first["volume_ml"]) == pytest.approx(smooth.sum() * voxel_ml, abs=1e-3)
    assert float(first["mean_intensity"]) == pytest.approx(image.get_fdata()[smooth].mean(), 1e-4)


def test_one_files_volumes_are_printed_and_a_cut_organ_is_flagged(run, scan, tmp_path, capsys):
    nibabel.save(nibabel.load(scan).slicer[:, :, :6], tmp_path / "half.nii")
    out = tmp_path / "out"
    main(["predict", str(tmp_path / "half.nii"), "--model", str(run.folder), "--out", str(out)])
    row, printed = rows_of(out)[0], capsys.readouterr().out
    assert row["cut_by_edge"] == "True" and f"at least {float(row['volume_ml']):.1f}" in printed
    assert "Cut by the image's edge: smooth, striped, speckled" in printed


def test_probabilities_are_compact_and_need_no_temporary_folder(run, scan, tmp_path, monkeypatch):
    exact = lapformer.predict(scan, run, probabilities=True).probabilities
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    lapformer.predict(scan, run, tmp_path, probabilities=True)
    path = tmp_path / "probabilities" / scan.name
    stored = np.moveaxis(nibabel.load(path).get_fdata(), 3, 0)
    np.testing.assert_allclose(stored, exact, atol=0.01)
    assert path.stat().st_size < exact.nbytes / 8


@pytest.mark.parametrize("format", ["seg.nrrd", "per-class"])
def test_other_formats_hold_the_same_mask_and_go_on_too(run, scan, tmp_path, format):
    expected = lapformer.predict(scan, run).array
    (path,) = lapformer.predict(scan, run, tmp_path, format=format).masks.values()
    mask = lapformer.read_mask(path / "striped.nii.gz" if path.is_dir() else path)
    (striped,) = (class_id for class_id, name in mask.names.items() if name == "striped")
    assert np.array_equal(mask.array == striped, expected == 2)
    assert lapformer.predict(scan, run, tmp_path, format=format).skipped


def test_structures_and_the_background_reach_the_outputs(run, scan, tmp_path):
    model = open_model(run)
    spec = model.spec.but(structures={"whole": (1, 2), "core": (2,), "other": (3,)}, background=255)
    outcome = lapformer.predict(
        scan, Segmenter([Model(spec, model.weights, model.graph)]), tmp_path
    )
    stored = nibabel.load(tmp_path / scan.name).get_fdata()
    assert set(np.unique(stored)) == {1, 2, 3, 255}
    whole = outcome.volumes()[0]
    assert (whole["class"], whole["id"], whole["voxels"]) == ("whole", "1+2", (stored <= 2).sum())


def test_a_split_and_what_the_model_was_trained_on(run, phantoms, tmp_path):
    held_back = lapformer.predict(phantoms, run, tmp_path, split="val").cases
    assert set(held_back) == {
        name for name, side in run.plan.cases.items() if side.startswith("val")
    }
    every = lapformer.predict(phantoms, run, tmp_path)
    assert len(every.masks) == 8 and set(every.skipped) == set(held_back)
    assert {name for name, case in every.cases.items() if not case.trained_on} == set(held_back)


def test_a_split_follows_the_options_that_train_was_given(case):
    folder = case("odd_test_folders")
    options = {"split": "test", "other_split": "test"}
    assert (
        len(lapformer.predict(folder / "data", "skin-lesion", folder / "a", **options).masks) == 6
    )


def test_a_cine_is_segmented_frame_by_frame(run, case, tmp_path):
    patient = case("cine_4d") / "data/training/patient001"
    outcome = lapformer.predict(patient, run, tmp_path / "out", uncertainty=True)
    masks = {name.removeprefix("patient001_"): nibabel.load(p) for name, p in outcome.masks.items()}
    assert set(masks) == {"4d", "frame01", "frame04"} and masks["4d"].shape == (48, 48, 16, 4)
    assert np.array_equal(masks["4d"].dataobj[..., 3], masks["frame04"].dataobj)
    assert {row["frame"] for row in outcome.volumes()} == {None, 1, 2, 3, 4}


def test_channels_are_found_by_the_models_names(case, monkeypatch):
    monkeypatch.chdir(case("brats_predict"))
    run = lapformer.train("cases.csv", "run", **TINY, steps=2)
    listed = lapformer.predict("cases.csv", run, "a")
    alone = lapformer.predict("data/BraTS20_Training_001", run, "b")
    assert len(listed.masks) == 6 and not listed.errors + alone.errors
    (case_,) = alone.cases.values()
    assert case_.input_hash in {each.input_hash for each in listed.cases.values()}


def test_a_sheared_affine_and_its_codes_survive(run, scan, tmp_path):
    source = nibabel.load(scan)
    sheared = source.affine + np.diag([1e-3, 0, 0], 1)
    stored = nibabel.Nifti1Image(source.get_fdata()[..., None], None)
    stored.set_qform(source.affine, 1)
    stored.set_sform(sheared, 4)
    nibabel.save(stored, tmp_path / "scan.nii")
    lapformer.predict(tmp_path / "scan.nii", run, tmp_path / "mask.nii.gz", probabilities=True)
    mask, before = (nibabel.load(tmp_path / name).header for name in ("mask.nii.gz", "scan.nii"))
    assert np.array_equal(mask.get_sform(), before.get_sform())
    assert np.array_equal(mask.get_qform(), before.get_qform())
    assert (mask["qform_code"], mask["sform_code"]) == (1, 4)
    assert nibabel.load(tmp_path / "mask_probabilities.nii").shape == (64, 64, 12, 4)


def test_nothing_is_overwritten_by_accident(run, scan, tmp_path):
    copy = shutil.copy(scan, tmp_path)
    lapformer.predict(copy, run, tmp_path / "mask.nii.gz")
    before = contents(tmp_path)
    for out in (copy, tmp_path):
        with pytest.raises(LapformerError, match="is an input"):
            lapformer.predict(copy, run, out, overwrite=True)
    with pytest.raises(LapformerError, match="--overwrite"):
        lapformer.predict(copy, run, tmp_path / "mask.nii.gz")
    with pytest.raises(LapformerError, match="must be a folder"):
        lapformer.predict(scan.parent, run, tmp_path / "many.nii.gz")
    assert contents(tmp_path) == before


def test_a_folder_can_be_filled_one_scan_at_a_time(run, phantoms, tmp_path):
    for scan in sorted((phantoms / "images").iterdir())[:2]:
        lapformer.predict(scan, run, tmp_path)
    table = (tmp_path / "volumes.csv").read_text()
    lapformer.predict(scan, run, tmp_path, overwrite=True)
    assert len(table.splitlines()) == 7 and (tmp_path / "volumes.csv").read_text() == table


def test_inputs_of_one_name_get_a_mask_each(run, scan, tmp_path):
    for patient in "ab":
        (tmp_path / "in" / patient).mkdir(parents=True)
        shutil.copy(scan, tmp_path / "in" / patient / "ct.nii.gz")
    assert len(set(lapformer.predict(tmp_path / "in", run, tmp_path / "out").masks.values())) == 2


def test_dicom_to_seg_and_its_score(run, scan, tmp_path):
    image = lapformer.read_image(scan)
    write_ct_series(tmp_path / "ct", image.array[0].round().astype("int16"), image.geometry.affine)
    seg = lapformer.predict(tmp_path / "ct", run, tmp_path / "seg", format="dicom-seg", report=True)
    lapformer.predict(scan, run, tmp_path / "mask.nii.gz")
    assert lapformer.evaluate(seg.masks["ct"], tmp_path / "mask.nii.gz").mean["dice"] > 0.98
    leaks = [
        path for path, data in contents(tmp_path / "seg").items() if PATIENT_ID.encode() in data
    ]
    assert leaks == [seg.masks["ct"]]


def test_ranks_share_the_inputs_and_the_table(run, phantoms, tmp_path):
    ranks = [
        start(
            *("predict", phantoms / "images", "--model", run.folder, "--out", tmp_path),
            env=os.environ | {"RANK": str(rank), "WORLD_SIZE": "2"},
        )
        for rank in range(2)
    ]
    assert all("Masks: 4" in rank.communicate()[0] for rank in ranks)
    assert len(list(tmp_path.glob("*.nii.gz"))) == 8
    assert len((tmp_path / "volumes.csv").read_text().splitlines()) == 1 + 8 * 3


def test_explain(run, scan, phantoms, tmp_path):
    truth = phantoms / "masks" / scan.name
    numbers = lapformer.explain(scan, [run, run.model], tmp_path, "striped", truth=truth)
    heat, mask = nibabel.load(tmp_path / "gradcam.nii.gz"), lapformer.load(run).predict(scan).array
    assert np.array_equal(heat.affine, nibabel.load(scan).affine)
    peaks = heat.get_fdata().reshape(mask.shape).max(axis=(0, 1))
    assert peaks.max() == 1 and not peaks[~(mask == 2).any(axis=(0, 1))].any()
    assert numbers["slice"] == (mask == 2).sum(axis=(0, 1)).argmax()
    assert len(numbers["models"]) == 2
    assert {path.stem for path in tmp_path.glob("*.png")} == {"gradcam", "spectra", "bands"}
    with pytest.raises(LapformerError, match="no class 'liver'"):
        lapformer.explain(scan, run, tmp_path, "liver")
    with pytest.raises(LapformerError, match="Slice 99 does not show"):
        lapformer.explain(scan, run, tmp_path, slice=99)


def test_the_high_frequency_share_tells_a_chequerboard_from_a_wave():
    from lapformer.nn.probes import BlockResponse

    rows, columns = np.mgrid[:16, :16]
    for pattern, share in (((-1.0) ** (rows + columns), 1), (np.sin(np.pi * rows / 8), 0)):
        power = np.fft.fftshift(np.abs(np.fft.fft2(pattern)) ** 2)
        assert BlockResponse("", power, None, []).high_frequency_share == pytest.approx(share)
