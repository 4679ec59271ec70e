"""Models and runs saved by earlier releases. Never regenerate these fixtures: migrate instead."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import weight_gap

import lapformer

RELEASES = sorted((Path(__file__).parent / "fixtures").glob("format*"))
each_release = pytest.mark.parametrize("saved", RELEASES, ids=lambda folder: folder.name)


@each_release
@pytest.mark.parametrize("with_graph", [True, False])
def test_a_saved_model_predicts_as_it_did(saved, tmp_path, with_graph):
    model = shutil.copytree(saved / "model", tmp_path / "model")
    if not with_graph:
        (model / "graph.onnx").unlink()
    segmenter = lapformer.load(model, "cpu", "float32")
    result = segmenter.predict(saved / "data/images/synthetic_00.nii.gz", probabilities=True)
    assert result.names == {1: "smooth", 2: "striped", 3: "speckled"}
    expected = np.load(saved / "probabilities.npy")
    np.testing.assert_allclose(result.probabilities[:, ::2, ::2, ::2], expected, atol=2e-3)


def test_a_file_exported_in_format_1_predicts_as_its_model_does():
    saved = RELEASES[0]
    scan = saved / "data/images/synthetic_00.nii.gz"
    result = lapformer.load(saved / "exported.onnx").predict(scan, probabilities=True)
    expected = np.load(saved / "probabilities.npy")
    np.testing.assert_allclose(result.probabilities[:, ::2, ::2, ::2], expected, atol=2e-3)


@each_release
def test_a_stopped_run_resumes(saved, tmp_path, caplog):
    folder = shutil.copytree(saved / "run", tmp_path / "run")
    with caplog.at_level("INFO", "lapformer"):
        run = lapformer.train(saved / "data", folder, folder / "settings.toml")
    assert "Resuming from step 38." in caplog.text and run.result["steps"] == 40
    assert weight_gap(run, saved / "model") < 1e-2  # the same run, never stopped, on another CPU
