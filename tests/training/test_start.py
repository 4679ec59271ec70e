"""Starting from other weights: ImageNet's, a parent model's, and learning from a teacher."""

import hashlib
import shutil

import huggingface_hub
import nibabel
import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import BRIEF, TINY, write_photos

import lapformer
from lapformer import LapformerError
from lapformer.model.store import VOLUME_START, open_model
from lapformer.nn import convnext
from lapformer.nn.network import seeded
from lapformer.training import imagenet, start
from lapformer.training.planner import open_training_data
from lapformer.training.settings import Settings

UNCHANGED = {"steps": 1, "learning_rate": 1e-9, "device": "cpu", "batch_size": 2}


@pytest.fixture(scope="module")
def encoder_file(tmp_path_factory):
    """Random weights, named as in the ImageNet file."""
    with seeded(1):
        state = convnext.ConvNext(3).state_dict()
    path = tmp_path_factory.mktemp("imagenet") / "model.safetensors"
    safetensors.torch.save_file({convnext.timm_name(k): v for k, v in state.items()}, path)
    return path


@pytest.fixture
def hub(encoder_file, monkeypatch):
    """A hub that serves that file. Returns the keywords of each download."""
    downloads = []
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda *_, **__: None)
    monkeypatch.setattr(
        huggingface_hub, "hf_hub_download", lambda *_, **k: downloads.append(k) or encoder_file
    )
    return downloads


def test_the_download_is_announced_checked_and_anonymous(hub, encoder_file, monkeypatch, caplog):
    with caplog.at_level("INFO", "lapformer"):
        assert imagenet.download() is None and "another SHA-256" in caplog.text
        monkeypatch.setattr(
            imagenet, "SHA256", hashlib.sha256(encoder_file.read_bytes()).hexdigest()
        )
        assert imagenet.download() == encoder_file
    assert "Downloading" in caplog.text and [call["token"] for call in hub] == [False, False]
    assert huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY


def test_with_no_connection_training_starts_from_scratch_and_says_so(tmp_path, caplog):
    run = lapformer.train(write_photos(tmp_path / "data"), tmp_path / "run", **UNCHANGED)
    assert "starts from scratch" in caplog.text and imagenet.ADDRESS in caplog.text
    assert run.plan.spec.architecture.backbone is None


@pytest.mark.parametrize("given", [{"pretrained": "none"}, {"recipe": "paper"}, TINY])
def test_some_runs_ask_for_no_download(tmp_path, hub, given):
    settings = Settings.resolve(given)
    data = open_training_data(write_photos(tmp_path / "data"), settings)
    assert start.choose_start(data, settings) is None and not hub


def test_a_model_started_from_a_file_holds_its_weights_and_needs_it_no_more(encoder_file, tmp_path):
    data, copy = write_photos(tmp_path / "data"), shutil.copy(encoder_file, tmp_path)
    run = lapformer.train(data, tmp_path / "run", pretrained=copy, **UNCHANGED)
    expected = safetensors.torch.load_file(copy)["stages.2.blocks.1.mlp.fc1.weight"]
    (tmp_path / "model.safetensors").unlink()
    model = open_model(run)
    np.testing.assert_allclose(
        model.weights["backbone.2.blocks.1.widen.weight"], expected, atol=1e-6
    )
    assert str(tmp_path) not in model.spec.model_dump_json()
    photo = data / "images/photo0.png"
    by_graph = lapformer.load(run, "cpu", "float32").predict(photo, probabilities=True)
    (run.model / "graph.onnx").unlink()
    by_torch = lapformer.load(run, "cpu", "float32").predict(photo, probabilities=True)
    np.testing.assert_allclose(by_graph.probabilities, by_torch.probabilities, atol=2e-3)


def test_the_first_kernel_takes_our_range_and_our_channels(encoder_file):
    tensors, encoder = safetensors.torch.load_file(encoder_file), convnext.ConvNext(1)
    encoder.load_imagenet(tensors, torch.ones(3, 1))
    grey = torch.rand(1, 1, 8, 8, generator=torch.Generator().manual_seed(0))
    mean, spread = torch.tensor([convnext.IMAGENET_MEAN, convnext.IMAGENET_SPREAD])[..., None, None]
    expected = torch.conv2d(
        (grey - mean) / spread, tensors["stem.0.weight"], tensors["stem.0.bias"], 4
    )
    torch.testing.assert_close(encoder[0].patches.conv(2 * grey - 1), expected)


@pytest.mark.parametrize("content", [b"<html>", safetensors.torch.save({"x": torch.ones(1)})])
def test_another_file_is_refused(tmp_path, content):
    (tmp_path / "weights").write_bytes(content)
    with pytest.raises(LapformerError, match="copy of https"):
        lapformer.train(
            write_photos(tmp_path / "data"), tmp_path / "run", pretrained=tmp_path / "weights"
        )


def test_volumes_start_from_our_own_weights_with_no_download(phantoms, tmp_path, hub):
    model = open_model(lapformer.train(phantoms, tmp_path / "run", **UNCHANGED))
    ours, name = open_model(VOLUME_START), "decoder.0.merge.weight"
    np.testing.assert_allclose(model.weights[name], ours.weights[name], atol=1e-6)
    parent = model.spec.provenance["parent"]
    assert "Vanderbilt" in parent["credit"] and "ImageNet" in parent["terms"] and not hub


def test_our_start_is_not_used_on_the_scans_that_it_has_seen(shared, hub):
    data = open_training_data(shared / "data/hippocampus", Settings.resolve({}))
    assert start.choose_start(data, Settings.resolve({})) is None and len(hub) == 1


def relabelled(phantoms, folder, new_ids):
    """The phantoms with other ids, and without their class names."""
    shutil.copytree(phantoms, folder)
    for path in (folder / "masks").iterdir():
        mask = nibabel.load(path)
        ids = np.array([0, *new_ids], np.uint8)[np.asarray(mask.dataobj)]
        nibabel.save(nibabel.Nifti1Image(ids, mask.affine), path)
    return folder


def class_rows(run):
    model = open_model(run)
    weights = model.weights["head.classifier.weight"]
    rows = weights.reshape(4, model.spec.architecture.classes, -1).swapaxes(0, 1)
    return dict(zip(["background", *model.spec.classes.values()], rows, strict=True))


def test_fine_tuning_keeps_the_rows_of_classes_of_the_same_name(run, phantoms, tmp_path):
    data, classes = (
        relabelled(phantoms, tmp_path / "data", (9, 8, 7)),
        ["7=speckled", "8=new", "9=smooth"],
    )
    tuned = lapformer.train(data, tmp_path / "run", from_model=run, classes=classes, **UNCHANGED)
    before, after = class_rows(run), class_rows(tuned)
    for name in ("background", "speckled", "smooth"):
        np.testing.assert_allclose(after[name], before[name], atol=1e-6)
    assert all(np.abs(after["new"] - row).max() > 0.01 for row in before.values())


def test_fine_tuning_keeps_the_parents_names_and_records_it(run, phantoms, tmp_path):
    data = relabelled(phantoms, tmp_path / "data", (1, 2, 3))
    spec = open_model(lapformer.train(data, tmp_path / "run", from_model=run, **UNCHANGED)).spec
    assert spec.classes == open_model(run).spec.classes
    assert spec.provenance["parent"]["name"].startswith("an earlier model")
    assert str(run.folder) not in spec.model_dump_json()


def test_fine_tuning_adapts_the_first_layer_to_other_channels(run, tmp_path):
    tuned = lapformer.train(
        write_photos(tmp_path / "data"), tmp_path / "run", from_model=run, **UNCHANGED
    )
    before, after = open_model(run).weights, open_model(tuned).weights
    # A grey photo must look to it as five equal slices did to its parent.
    old, new = before["stem.0.conv.weight"], after["stem.0.conv.weight"]
    assert (old.shape[1], new.shape[1]) == (5, 3)
    np.testing.assert_allclose(new.sum(axis=1), old.sum(axis=1), atol=1e-5)
    name = "encoder.2.embedding.conv.weight"
    np.testing.assert_allclose(after[name], before[name], atol=1e-6)


def test_another_size_than_the_parents_is_refused(run, phantoms, tmp_path):
    with pytest.raises(LapformerError, match="Leave out --size"):
        lapformer.train(phantoms, tmp_path / "run", from_model=run, size="base")


def test_a_student_is_drawn_towards_its_teacher(run, phantoms, scan, tmp_path):
    """The labels call the organs background, so only a teacher keeps the model from forgetting."""
    data = shutil.copytree(phantoms, tmp_path / "data")
    for path in (data / "masks").iterdir():
        mask = nibabel.load(path)
        ids = np.zeros(mask.shape, np.uint8)
        ids[32, 30:33, 0] = 1, 2, 3
        nibabel.save(nibabel.Nifti1Image(ids, mask.affine), path)
    organs = lapformer.load(run).predict(scan).array > 0
    given = BRIEF | {"steps": 40, "learning_rate": 0.02, "from_model": run, "foreground_share": 0}
    remembered = {}
    for name, teacher in ("alone", None), ("taught", run):
        student = lapformer.train(
            data, tmp_path / name, teacher=teacher, unlabelled_slices="background", **given
        )
        background = lapformer.load(student).predict(scan, probabilities=True).probabilities[0]
        remembered[name] = 1 - background[organs].mean()
    assert remembered["taught"] > 0.3 > 2 * remembered["alone"]
