"""The two runtimes, the graph of a model folder, and the choice between them."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from lapformer import LapformerError
from lapformer.model import onnx_graph
from lapformer.model.runtimes import choice
from lapformer.model.runtimes.choice import Runtimes
from lapformer.model.runtimes.onnx import OnnxRuntime
from lapformer.model.runtimes.torch import TorchRuntime
from lapformer.model.store import open_model

LONG_SCAN = 10**12  # pixels


@pytest.fixture(scope="module")
def model():
    return open_model(Path(__file__).parents[1] / "fixtures" / "format1" / "model")


def slices_for(model):
    shape = (3, model.spec.architecture.in_channels, 64, 96)
    return np.random.default_rng(0).random(shape, np.float32)


def fail(*_, **__):
    raise RuntimeError("Not in this PyTorch.\nAdvice follows.")


@pytest.mark.parametrize("is_kept", [True, pytest.param(False, marks=pytest.mark.soak)])
def test_both_runtimes_give_the_same_logits_and_features(model, monkeypatch, is_kept):
    if not is_kept:
        monkeypatch.setattr(onnx_graph, "KEPT_IN", [])
    graph = onnx_graph.weightless_graph(model.spec.architecture)
    runtime = OnnxRuntime(replace(model, graph=graph))
    found = runtime.run(slices_for(model))
    expected = TorchRuntime(model, "cpu", "float32").run(slices_for(model))
    assert found.features.shape == (3, sum(model.spec.architecture.widths))
    np.testing.assert_allclose(found.logits, expected.logits, atol=1e-3)
    np.testing.assert_allclose(found.features, expected.features, atol=1e-4)


def test_a_graph_of_format_1_has_no_features(model):
    assert OnnxRuntime(model).run(slices_for(model)).features is None


def test_a_failed_export_gives_a_warning_and_no_graph(model, monkeypatch, caplog):
    monkeypatch.setattr(torch.onnx, "export", fail)
    assert onnx_graph.weightless_graph(model.spec.architecture.but(pyramid_levels=2)) is None
    assert "needs PyTorch to predict: Not in this PyTorch." in caplog.text


def test_a_long_scan_goes_to_torch_only_where_that_is_faster(model, monkeypatch):
    monkeypatch.setattr(choice, "may_have_gpu", lambda: True)  # a driver, but a torch for CPUs
    monkeypatch.setattr(choice, "choose_device", lambda _: torch.device("cpu"))
    cases = (False, 0, OnnxRuntime), (True, 8e6, OnnxRuntime), (True, 0, TorchRuntime)
    for has_bf16, least_parameters, expected in cases:
        monkeypatch.setattr(choice, "cpu_has_bf16", lambda answer=has_bf16: answer)
        monkeypatch.setattr(choice, "WORTH_BF16", least_parameters)
        runtimes = Runtimes(model, "auto", "auto")
        assert isinstance(runtimes.suited_to(LONG_SCAN), expected)
        assert isinstance(runtimes.suited_to(1), OnnxRuntime)


def test_without_torch_a_long_scan_stays_with_onnx(model, monkeypatch):
    monkeypatch.setattr(choice, "cpu_has_bf16", lambda: True)
    monkeypatch.setattr(choice, "WORTH_BF16", 0)
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "lapformer.model.runtimes.torch")
    assert isinstance(Runtimes(model, "auto", "auto").suited_to(LONG_SCAN), OnnxRuntime)
    with pytest.raises(LapformerError, match="--precision bf16 needs PyTorch"):
        Runtimes(model, "auto", "bf16").suited_to(1)
