"""What every size and variant promises."""

import numpy as np
import pytest
import torch
from designs import KEPT_DESIGNS
from hypothesis import given
from hypothesis import strategies as st

from lapformer import LaplacianFormer
from lapformer.model.onnx_graph import weightless_graph
from lapformer.model.runtimes.onnx import OnnxRuntime
from lapformer.model.runtimes.torch import TorchRuntime
from lapformer.model.spec import ModelSpec, Preprocessing
from lapformer.model.store import Model, open_model

NARROW = {"widths": (8, 16, 24, 32), "depths": (1, 1, 1, 1)}
DESIGNS = {
    "small": {},
    "paper": {"size": "paper", **NARROW},
    "released": {"size": "paper", "mixed_shortcut": True, "pyramid_levels": 4, **NARROW},
    **{
        variant: {"variant": variant, **NARROW}
        for variant in ("no-bridge", "effformer", "standard")
    },
}


@pytest.fixture(scope="module", params=DESIGNS)
def network(request):
    torch.manual_seed(0)
    return LaplacianFormer(2, 3, **DESIGNS[request.param]).eval()


def test_the_papers_size_has_the_released_networks_parameters():
    network = LaplacianFormer(3, 9, "paper")
    assert sum(parameter.numel() for parameter in network.parameters()) == 19_035_161


def test_every_parameter_gets_a_gradient(network):
    network(torch.randn(2, 2, 64, 70)).square().mean().backward()
    for name, parameter in network.named_parameters():
        assert parameter.grad.isfinite().all(), name
        # A softmax over tokens cancels the keys' bias, which released checkpoints still hold.
        assert parameter.grad.any() or name.endswith("keys.bias"), name


@given(st.integers(1, 70), st.integers(1, 70))
@torch.no_grad()
def test_any_size(network, rows, columns):
    logits = network(torch.randn(1, 2, rows, columns))
    assert logits.shape == (1, 3, rows, columns)
    assert logits.isfinite().all()


@pytest.mark.parametrize("design", KEPT_DESIGNS)
def test_each_kept_graph_gives_its_networks_logits(design, tmp_path, monkeypatch):
    """If not, `python benchmarks/keep_graphs.py` makes them anew."""
    monkeypatch.delattr(torch.onnx, "export")
    torch.manual_seed(0)
    network = LaplacianFormer(2, 3, **KEPT_DESIGNS[design]).eval()
    for weight in network.state_dict().values():  # fresh norms are all alike
        if weight.is_floating_point():
            weight.add_(0.01 * torch.randn_like(weight))
    trained = Preprocessing(
        windows=(None, None), modalities=("MR", "MR"), volumes=True, size=(64, 64)
    )
    spec = ModelSpec(
        architecture=network.architecture, preprocessing=trained, classes={1: "a", 2: "b"}
    )
    Model(spec, Model.of(spec, network).weights, weightless_graph(spec.architecture)).save(tmp_path)
    model = open_model(tmp_path)
    slices = np.random.default_rng(0).random((3, 2, 45, 83), np.float32)
    with torch.no_grad():
        expected = torch.cat([network(torch.from_numpy(one[None]) * 2 - 1) for one in slices])
    for runtime in (OnnxRuntime(model), TorchRuntime(model, "cpu", "float32")):
        np.testing.assert_allclose(runtime.run(slices).logits, expected, atol=1e-4)
    error = TorchRuntime(model, "cpu", "bf16").run(slices).logits - expected.numpy()
    assert np.linalg.norm(error) < 0.05 * expected.norm()


def test_widths_that_do_not_factorise_are_named():
    with pytest.raises(ValueError, match="width 100"):
        LaplacianFormer(widths=(32, 64, 100, 160))
