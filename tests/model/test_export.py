import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import lapformer
from lapformer import LapformerError
from lapformer.model import onnx_graph


@pytest.fixture(scope="module")
def exported(run, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "model.onnx"
    assert lapformer.export(run, path) < 1e-3
    return path


def test_the_graph_normalises_by_itself_at_any_size(run, exported):
    from lapformer.model.runtimes.onnx import onnxruntime

    session, segmenter = onnxruntime.InferenceSession(exported), lapformer.load(run)
    info = json.loads(session.get_modelmeta().custom_metadata_map["lapformer"])
    assert info["classes"]["2"] == "striped"
    ((low, high),) = info["preprocessing"]["windows"]
    shape = (3, segmenter.spec.architecture.in_channels, 50, 37)
    hu = np.random.default_rng(0).uniform(-1000, 1000, shape).astype(np.float32)
    with torch.no_grad():
        expected = segmenter.network(
            torch.from_numpy((hu.clip(low, high) - low) / (high - low) * 2 - 1)
        )
    np.testing.assert_allclose(session.run(None, {"image": hu})[0], expected, atol=1e-3)


@pytest.mark.parametrize("kind", ["onnx", "folder"])
def test_prediction_needs_no_torch_and_leaves_no_usage_data(run, exported, scan, tmp_path, kind):
    script = (
        "import os, sys; from lapformer.cli import main; assert main(sys.argv[1:]) == 0;"
        "assert 'torch' not in sys.modules; assert os.environ['ORT_DISABLE_TELEMETRY'] == '1'"
    )
    model, home = exported if kind == "onnx" else run.folder, tmp_path / "home"
    home.mkdir()
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("CI", "ORT", "XDG"))}
    words = ["predict", scan, "--model", model, "--out", tmp_path / "mask.nii"]
    subprocess.run(
        [sys.executable, "-c", script, *words], check=True, env=environment | {"HOME": home}
    )
    mask = lapformer.read_mask(tmp_path / "mask.nii").array
    assert np.array_equal(mask, lapformer.load(run).predict(scan).array)
    assert not any(home.iterdir())


def test_a_design_of_ones_own_is_exported_from_its_saved_graph(scan, tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_graph, "KEPT_IN", [])
    monkeypatch.delattr(torch.onnx, "export")
    model = shutil.copytree(Path(__file__).parents[1] / "fixtures/format1/model", tmp_path / "old")
    lapformer.export(model, tmp_path / "old.onnx")
    masks = [lapformer.load(each).predict(scan).array for each in (model, tmp_path / "old.onnx")]
    assert np.array_equal(*masks)
    (model / "graph.onnx").write_bytes(b"cut short")
    with pytest.raises(LapformerError, match="does not load"):
        lapformer.export(model, tmp_path / "damaged.onnx")


def test_clear_errors(run, exported, tmp_path):
    (tmp_path / "other.onnx").write_text("not a model")
    with pytest.raises(LapformerError, match="not a file written by"):
        lapformer.load(tmp_path / "other.onnx")
    with pytest.raises(LapformerError, match="exists"):
        lapformer.export(run, exported)
    with pytest.raises(LapformerError, match="can only predict"):
        _ = lapformer.load(exported).network
    (tmp_path / "model.json").write_text('{"format_version": 99}')
    with pytest.raises(LapformerError, match="upgrade"):
        lapformer.load(tmp_path)
