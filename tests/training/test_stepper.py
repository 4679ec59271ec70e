"""The step on different machines: with workers, short of memory, and with no compiler."""

import subprocess

import psutil
import pytest
import torch
from helpers import TINY, weight_gap
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import lapformer
from lapformer import LapformerError
from lapformer.training import optimisers, stepper
from lapformer.training.losses import Objective
from lapformer.training.pooling import pool_batch_norms

ONE_STEP = TINY | {"steps": 1, "batch_size": 5, "no_validation": True}


@pytest.fixture(autouse=True)
def no_graph(monkeypatch):
    monkeypatch.setattr("lapformer.model.onnx_graph._without_weights", lambda *_: None)


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr(stepper, "cores", lambda: 2)
    monkeypatch.setattr(stepper, "TEAM_PIXELS", 0)


def crops_seen(monkeypatch, most=float("inf")):
    """The size of each piece that this process takes. Above `most`, memory runs out."""
    sizes, forward = [], Objective.forward

    def counting(self, images, *others):
        sizes.append(len(images))
        if len(images) > most:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return forward(self, images, *others)

    monkeypatch.setattr(Objective, "forward", counting)
    return sizes


def test_two_workers_have_the_gradients_of_one(phantoms, tmp_path, monkeypatch, request):
    alone = lapformer.train(phantoms, tmp_path / "one", **ONE_STEP)
    request.getfixturevalue("two_cores")
    sizes, children = crops_seen(monkeypatch), psutil.Process().children()
    shared = lapformer.train(phantoms, tmp_path / "two", **ONE_STEP)
    assert sizes == [2] and psutil.Process().children() == children

    # After one step, each first moment is a fixed share of the gradient.
    one, two = alone.load_checkpoint()[0], shared.load_checkpoint()[0]
    compared = [name for name in one if name.endswith(("momentum", "exp_avg", "running_var"))]
    assert len(compared) > 50
    for name in compared:
        assert (two[name] - one[name]).norm() < 0.005 * one[name].norm() + 1e-6, name
    assert weight_gap(alone, shared) < 1e-3


def test_one_process_goes_on_if_no_other_starts(phantoms, tmp_path, monkeypatch, two_cores, caplog):
    def refuse(*_):
        raise BlockingIOError("Resource temporarily unavailable")

    monkeypatch.setattr("lapformer.training.workers._start_helper", refuse)
    sizes = crops_seen(monkeypatch)
    assert lapformer.train(phantoms, tmp_path / "run", **ONE_STEP).is_finished
    assert sizes == [5] and "Training in one process" in caplog.text


def test_a_worker_that_is_killed_ends_the_run(phantoms, tmp_path, monkeypatch, two_cores):
    forward, others = Objective.forward, set(psutil.Process().children())

    def killing(*arguments):
        for helper in set(psutil.Process().children()) - others:
            helper.kill()
        return forward(*arguments)

    monkeypatch.setattr(Objective, "forward", killing)
    with pytest.raises(LapformerError, match="worker process was killed"):
        lapformer.train(phantoms, tmp_path / "run", **ONE_STEP)


def test_out_of_memory_shrinks_the_micro_batch(phantoms, tmp_path, monkeypatch):
    settings = ONE_STEP | {"steps": 2, "batch_size": 8}
    planned = lapformer.train(phantoms, tmp_path / "planned", micro_batch=2, **settings)
    sizes = crops_seen(monkeypatch, most=3)
    shrunk = lapformer.train(phantoms, tmp_path / "shrunk", **settings)
    assert sizes == [8, 4] + [2] * 8 and weight_gap(planned, shrunk) == 0

    crops_seen(monkeypatch, most=0)
    with pytest.raises(LapformerError, match="smaller --patch or --size"):
        lapformer.train(phantoms, tmp_path / "hopeless", **settings)


def test_the_default_goes_on_where_compiling_fails(phantoms, tmp_path, monkeypatch, caplog):
    def compiled(*_):
        raise subprocess.CalledProcessError(1, "cc")

    monkeypatch.setattr(torch, "compile", lambda *_, **__: compiled)
    monkeypatch.setattr(stepper.Stepper, "_pays_to_compile", lambda _: True)
    assert lapformer.train(phantoms, tmp_path / "default", **ONE_STEP).is_finished
    assert "Going on without it" in caplog.text
    with pytest.raises(LapformerError, match="Leave out --compile"):
        lapformer.train(phantoms, tmp_path / "asked", compile=True, **ONE_STEP)


@given(st.integers(0, 99), st.sampled_from([torch.float32, torch.bfloat16]))
def test_the_pooled_batch_norm_is_torchs(seed, dtype):
    torch.manual_seed(seed)
    x = (3 + torch.randn(3, 4, 5, 6)).to(dtype, memory_format=torch.channels_last)
    outer, weight, results = torch.randn_like(x), torch.randn(4), []
    for pooled in (False, True):
        layer = nn.BatchNorm2d(4)
        layer.weight.data = weight.clone()
        if pooled:
            pool_batch_norms(layer)
        y = layer(x.requires_grad_())
        gradients = torch.autograd.grad(y, [x, *layer.parameters()], outer)
        results.append([y, *gradients, layer.running_mean, layer.running_var])
    tolerance = 1e-4 if dtype == torch.float32 else 0.05
    torch.testing.assert_close(*results, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("shape", [(2, 16, 144), (1, 64, 16), (3, 20, 24)])
def test_orthogonalising_is_newton_schulz_on_the_singular_values(shape):
    torch.manual_seed(0)
    matrices = torch.randn(shape) * torch.rand(shape[-1]) ** 3
    left, values, right = torch.linalg.svd(matrices.double(), full_matrices=False)
    values = values / values.norm(4, dim=1, keepdim=True)
    for _ in range(3):
        values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
    expected = (left * values[:, None] @ right).float()
    torch.testing.assert_close(optimisers.orthogonalise(matrices), expected, atol=1e-3, rtol=0)
