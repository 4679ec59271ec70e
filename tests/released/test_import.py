"""Checkpoints in the authors' format, against what their network computes from them."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

import lapformer
from lapformer import LapformerError
from lapformer.cli import main
from lapformer.nn.released import from_released

HERE = Path(__file__).parent
SYNTHETIC = runpy.run_path(str(HERE / "synthetic_checkpoint.py"))


@pytest.fixture(scope="module")
def state():
    return SYNTHETIC["state_dict"]()


def assert_golden(network, levels):
    with torch.no_grad():
        logits = network(SYNTHETIC["image"]())[0, :, ::5, ::5]
    golden = np.load(HERE / "golden.npz")[f"logits_levels{levels}"]
    np.testing.assert_allclose(logits, golden, atol=1e-4, rtol=0)


def test_three_levels(state):
    assert_golden(from_released(state, 3), 3)


def test_four_levels_through_the_command_with_the_module_prefix(state, tmp_path, scan):
    checkpoint, model = tmp_path / "best.pth", tmp_path / "model"
    torch.save({"model": {f"module.{k}": v for k, v in state.items()}, "epoch": 1}, checkpoint)
    assert main(["import", str(checkpoint), "--out", str(model), "--pyramid-levels", "4"]) == 0
    segmenter = lapformer.load(model)
    assert_golden(segmenter.network, 4)
    assert segmenter.classes[1] == "aorta"
    image = lapformer.read_image(scan)
    mask = segmenter.predict(image.array[0, :, :, :2], affine=image.geometry.affine)
    assert mask.array.shape == (64, 64, 2)
    with pytest.raises(LapformerError, match="not empty"):
        lapformer.import_checkpoint(checkpoint, model, 3)


def test_any_class_count(state):
    fewer = {k: v[:2] if "last_layer" in k else v for k, v in state.items()}
    assert from_released(fewer, 3).architecture.classes == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"encoder.norms.2.bias": None}, "encoder.norms.2.bias is missing"),
        ({"encoder.norms.2.bias": torch.zeros(7)}, r"encoder.norms.2.bias has shape \(7,\)"),
        ({"skip_bridges.1.mlps.0.fc1.bias": torch.zeros(1)}, "repeated bridges"),
        ({"decoders.2.last_layer.weight": torch.zeros(1)}, "compact"),
    ],
)
def test_faults_are_named(state, change, message):
    with pytest.raises(LapformerError, match=message):
        from_released(state | change, 3)


def test_the_pyramid_levels_are_required(tmp_path):
    with pytest.raises(LapformerError, match=r"3 for the published.*4 for"):
        lapformer.import_checkpoint(tmp_path / "a.pth", tmp_path / "model")


def test_pickled_code_is_never_run(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save({"model": Touch()}, tmp_path / "a.pth")
    with pytest.raises(LapformerError, match="never run"):
        lapformer.import_checkpoint(tmp_path / "a.pth", tmp_path / "model", 3)
    assert [path.name for path in tmp_path.iterdir()] == ["a.pth"]
