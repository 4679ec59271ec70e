import json
import shutil
import tomllib
from functools import partial

import h5py
import nibabel
import numpy as np
import pytest
from helpers import BRIEF, TINY, contents, flags, planned, write_photos
from PIL import Image as Picture

import lapformer
from lapformer import LapformerError
from lapformer.cli import main
from lapformer.hardware import choose_device
from lapformer.training.budget import Budget
from lapformer.training.settings import Settings
from lapformer.training.stepper import Stepper


def test_a_run_leaves_its_model_settings_curves_and_page(run):
    names = {path.name for path in run.folder.iterdir()}
    assert {"model", "settings.toml", "curves.csv", "curves.png", "report.html"} <= names
    assert not run.own_cache.exists()
    assert run.result["validation"]["mean"]["dice"] > 0.6
    assert tomllib.loads((run.folder / "settings.toml").read_text())["steps"] == 400
    assert run.plan.spec.preprocessing.modalities == ("CT",)


def test_curves_go_to_tensorboard(run):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    losses = events.EventAccumulator(str(run.folder / "tensorboard")).Reload().Scalars("loss")
    assert losses[-1].step == 400 and losses[-1].value < losses[0].value / 2


def test_a_finished_run_is_left_alone_and_changes_are_named(run, phantoms, tmp_path, capsys):
    before, settings = contents(run.folder), run.folder / "settings.toml"
    assert main(["train", str(phantoms), "--out", str(run.folder), "--config", str(settings)]) == 0
    assert "finished already" in capsys.readouterr().err
    with pytest.raises(LapformerError, match=r"seed \(0 → 1\)"):
        lapformer.train(phantoms, run, settings, seed=1)
    changed = shutil.copytree(phantoms, tmp_path / "data")
    mask = nibabel.load(changed / "masks" / "synthetic_02.nii.gz")
    nibabel.save(nibabel.Nifti1Image(mask.dataobj[::-1], mask.affine), mask.get_filename())
    with pytest.raises(LapformerError, match="changed: synthetic_02"):
        lapformer.train(changed, run, settings)
    assert contents(run.folder) == before


@pytest.mark.parametrize("preparing", [0, 20, 200])
def test_minutes_end_on_time_with_the_schedule_completed(
    phantoms, tmp_path, monkeypatch, preparing
):
    steps, take = [], Stepper.__call__
    monkeypatch.setattr(Stepper, "__call__", lambda *a: steps.append(1) or take(*a))

    def clock():
        return 1 + preparing + 2 * len(steps)

    monkeypatch.setattr("lapformer.api.train.Budget", partial(Budget, clock=clock))
    run = lapformer.train(phantoms, tmp_path / "run", minutes=2, started=1, **TINY)
    # What is left is for validation. Training gets half of the minutes, whatever came before.
    earliest, latest = (100, 115) if preparing < 60 else (preparing + 56, preparing + 66)
    assert earliest <= run.result["seconds"] <= latest
    rates = np.loadtxt(run.curves, delimiter=",", skiprows=1)[:, 3]
    assert rates[-1] < 0.1 * rates.max()


def test_photos_keep_their_ids_and_sides(tmp_path):
    data = write_photos(tmp_path / "data", 8, [(0.5, 0.2), (0.5, 0.8)], (200, 600))
    run = lapformer.train(data, tmp_path / "run", **TINY | {"steps": 120, "learning_rate": 0.02})
    assert run.plan.symmetry == "none"
    photo = Picture.open(data / "images" / "photo0.png").resize((517, 333))
    mask = lapformer.load(run).predict(np.asarray(photo)).array
    assert (mask.shape, mask[166, 103], mask[166, 414]) == ((333, 517), 200, 600)
    assert lapformer.load(run).predict(np.asarray(photo.convert("L"))).array.shape == (333, 517)


def test_several_channels_and_an_ignore_label_in_nnunets_layout(phantoms, tmp_path):
    data = tmp_path / "data"
    shutil.copytree(phantoms / "masks", data / "labelsTr")
    (data / "imagesTr").mkdir()
    for path in (phantoms / "images").iterdir():
        for channel in (0, 1):
            shutil.copy(path, data / "imagesTr" / path.name.replace(".nii", f"_000{channel}.nii"))
    labels = {"background": 0, "smooth": 1, "striped": 2, "ignore": 3}
    description = {"channel_names": {"0": "CT", "1": "T2"}, "labels": labels}
    (data / "dataset.json").write_text(json.dumps(description | {"file_ending": ".nii.gz"}))
    run = lapformer.train(data, tmp_path / "run", **BRIEF)
    spec = run.plan.spec
    assert spec.classes == {1: "smooth", 2: "striped"}
    assert spec.preprocessing.windows[0] and spec.preprocessing.windows[1] is None
    assert len(lapformer.predict(data / "imagesTr", run, tmp_path / "out").masks) == 8


def test_the_papers_recipe_on_transunets_files(tmp_path):
    rng = np.random.default_rng(0)
    for part in ("train_npz", "test_vol_h5"):
        (tmp_path / "data" / part).mkdir(parents=True)
    label = np.kron(np.arange(9).reshape(3, 3), np.ones((12, 12))).astype(np.float32)
    for number in range(4):
        image = rng.random(label.shape, np.float32)
        np.savez(tmp_path / f"data/train_npz/case0005_slice00{number}", image=image, label=label)
    test = tmp_path / "data/test_vol_h5/case0001.npy.h5"
    with h5py.File(test, "w") as file:
        file["image"], file["label"] = rng.random((3, 36, 36), np.float32), np.stack([label] * 3)
    given = BRIEF | {"preset": "synapse", "recipe": "paper", "working_size": 32}
    plan, cache = planned(tmp_path / "data", tmp_path / "cache", **given)
    assert plan.spec.classes[1] == "aorta" and plan.spec.architecture.in_channels == 3
    assert cache.read(np.zeros((1, 4), int), (32, 32))[0].mean() == pytest.approx(0.5, abs=0.05)
    run = lapformer.train(tmp_path / "data", tmp_path / "run", **given)
    only = run.folder / "test_images.txt"
    outcome = lapformer.predict(tmp_path / "data", run, tmp_path / "out", only=only)
    assert list(outcome.masks) == ["case0001"]
    assert len(lapformer.evaluate(tmp_path / "out", test.parent, "synapse").classes) == 8


def test_the_isic_preset_cuts_as_the_paper_does(tmp_path):
    from lapformer.data.dataset import Case, Dataset
    from lapformer.data.presets import isic

    cases = [Case(f"ISIC_{number:07}", (), None) for number in range(2594)]
    splits = [[c.split for c in isic(Dataset(tmp_path, "", x)).cases] for x in (cases, cases[::-1])]
    assert splits[0] == splits[1]
    assert [splits[0].count(name) for name in ("train", "val", "test")] == [1815, 259, 520]


def test_the_cache_is_reused_until_files_or_settings_change(phantoms, tmp_path):
    data, folder = shutil.copytree(phantoms, tmp_path / "data"), tmp_path / "cache"

    def written(**given):
        before = {path: path.stat().st_mtime_ns for path in folder.glob("*.bin")}
        planned(data, folder, no_validation=True, window=(0, 200), spacing_mm=4, **given)
        return sum(before.get(path) != path.stat().st_mtime_ns for path in folder.glob("*.bin"))

    assert (written(), written()) == (8, 0)
    mask = nibabel.load(data / "masks" / "synthetic_02.nii.gz")
    nibabel.save(nibabel.Nifti1Image(mask.dataobj[::-1], mask.affine), mask.get_filename())
    assert (written(), written(classes=["smooth"])) == (1, 8)


@pytest.mark.parametrize("recipe", [{}, {"recipe": "paper", "detail_width": 0, "working_size": 64}])
def test_bf16_takes_nearly_the_same_steps(phantoms, tmp_path, recipe):
    losses = []
    for precision in ("float32", "bf16"):
        plan, cache = planned(phantoms, tmp_path, precision=precision, **recipe)
        stepper = Stepper(cache, plan, Settings.resolve(BRIEF | recipe), choose_device("cpu"))
        stepper.optimisers.schedule(30, 0.1)
        losses.append([float(stepper(0)) for _ in range(3)])
    assert losses[1] == pytest.approx(losses[0], rel=0.03) and losses[1][2] < losses[1][0]


@pytest.mark.soak
def test_the_demo_learns_its_phantoms(tmp_path, monkeypatch):
    def by_steps(data, out, minutes, **given):
        return lapformer.train(data, out, **TINY | given | {"steps": 200, "learning_rate": 0.015})

    monkeypatch.setattr("lapformer.api.demo.train", by_steps)
    evaluation = lapformer.demo(tmp_path / "demo")
    assert len(evaluation.cases) == 4 and evaluation.mean["dice"] > 0.5
    assert (tmp_path / "demo/scores/report.html").exists()


def test_cross_validation_scores_every_case_once(phantoms, tmp_path):
    evaluation = lapformer.cross_validate(phantoms, tmp_path, folds=2, **BRIEF)
    assert [case.name for case in evaluation.cases] == [f"synthetic_0{n}" for n in range(8)]
    folds = [json.loads(path.read_text()) for path in tmp_path.glob("fold*/validation/scores.json")]
    assert evaluation.mean["dice"] == pytest.approx(np.mean([f["mean"]["dice"] for f in folds]))


def truncate(data):
    (data / "images" / "photo1.png").write_bytes(b"\x89PNG")


def resize(data):
    Picture.new("L", (10, 10)).save(data / "masks" / "photo1.png")


@pytest.mark.parametrize(
    ("spoil", "cause"), [(shutil.rmtree, "data"), (truncate, "photo1.png"), (resize, "photo1.png")]
)
def test_bad_data_gives_a_short_message_and_no_run(tmp_path, capsys, spoil, cause):
    spoil(write_photos(tmp_path / "data"))
    assert (
        main(["train", str(tmp_path / "data"), "--out", str(tmp_path / "run"), *flags(BRIEF)]) == 2
    )
    message = capsys.readouterr().err
    assert cause in message and len(message.splitlines()) <= 2
    assert not (tmp_path / "run").exists()


def test_a_folder_that_is_no_run_is_refused(phantoms):
    with pytest.raises(LapformerError, match="is not a run"):
        lapformer.train(phantoms, phantoms, **BRIEF)


def test_a_nan_loss_stops_the_run_and_saves_no_model(phantoms, tmp_path):
    with pytest.raises(LapformerError, match="NaN"):
        lapformer.train(phantoms, tmp_path, **TINY | {"steps": 30, "learning_rate": 1e30})
    assert not (tmp_path / "model").exists()
