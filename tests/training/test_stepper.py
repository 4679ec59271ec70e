"""The step on different machines: with workers, short of memory, and with no compiler."""

import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
import torch
from helpers import TINY, weight_gap
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

import lapformer
from lapformer import LapformerError
from lapformer.errors import Interrupted
from lapformer.model import onnx_graph
from lapformer.training import memory, optimisers, stepper
from lapformer.training.learner import Learner
from lapformer.training.losses import Objective
from lapformer.training.pooling import pool_batch_norms

ONE_STEP = TINY | {"steps": 1, "batch_size": 5, "no_validation": True}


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


def test_accumulation_gives_the_mean_of_the_pieces_gradients(phantoms, tmp_path, monkeypatch):
    forward, pieces = Objective.forward, []

    def differentiating(self, *inputs):
        loss = forward(self, *inputs)
        weights = self.network.hidden_matrices()
        pieces.append(
            dict(zip(weights, torch.autograd.grad(loss, weights, retain_graph=True), strict=True))
        )
        return loss

    monkeypatch.setattr(Objective, "forward", differentiating)
    lapformer.train(phantoms, tmp_path / "run", micro_batch=3, **ONE_STEP)
    two_crops, three_crops = pieces
    for weight in two_crops:
        expected = (2 * two_crops[weight] + 3 * three_crops[weight]) / 5
        assert (weight.grad - expected).norm() < 1e-3 * expected.norm() + 1e-8


def test_a_run_resumed_elsewhere_takes_that_machines_choices(phantoms, tmp_path, monkeypatch):
    settings, forward, seen = ONE_STEP | {"steps": 2, "precision": "auto"}, Objective.forward, []

    def stopping(self, images, *others):
        if not seen:
            os.kill(os.getpid(), signal.SIGINT)
        seen.append((len(images), torch.is_autocast_enabled("cpu")))
        return forward(self, images, *others)

    monkeypatch.setattr(Objective, "forward", stopping)
    monkeypatch.setattr("lapformer.hardware.cpu_has_bf16", lambda: True)
    with pytest.raises(Interrupted):
        lapformer.train(phantoms, tmp_path / "run", **settings)
    monkeypatch.setattr("lapformer.hardware.cpu_has_bf16", lambda: False)
    for limit in ("MIN_BYTES", "BYTES_PER_CORE"):
        monkeypatch.setattr(memory, limit, 1)
    assert lapformer.train(phantoms, tmp_path / "run", **settings).is_finished
    assert seen == [(5, True)] + [(1, False)] * 5


def test_a_run_whose_export_fails_validates_and_finishes(
    phantoms, scan, tmp_path, caplog, monkeypatch
):
    def fail(*_):
        raise RuntimeError("Unsupported operator")

    monkeypatch.setattr(onnx_graph, "KEPT_IN", [])
    monkeypatch.setattr(onnx_graph, "convert", fail)
    run = lapformer.train(phantoms, tmp_path / "run", **TINY, steps=1)
    assert "no ONNX graph" in caplog.text and not (run.model / "graph.onnx").exists()
    assert run.result["validation"]["cases"]
    assert lapformer.load(run).predict(scan).array.shape == (64, 64, 12)


def test_training_goes_on_while_excel_holds_the_curves(phantoms, tmp_path, monkeypatch):
    replace, refusals = Path.replace, []

    def as_on_windows(source, target):
        if target.name == "curves.csv" and target.exists():
            refusals.append(PermissionError())
            refusals[-1].winerror = 32
            raise refusals[-1]
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    settings = ONE_STEP | {"steps": 3, "checkpoint_seconds": 0}
    assert lapformer.train(phantoms, tmp_path / "run", **settings).is_finished and refusals


def test_a_step_asks_nothing_that_apples_gpus_lack(phantoms, tmp_path, monkeypatch):
    """MPS has no float64, and copies a view in full, however much it overlaps itself."""
    step, faults, sizes = Learner.__call__, set(), []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operation, _types, arguments=(), keywords=None):
            for tensor in (each for each in arguments if isinstance(each, torch.Tensor)):
                sizes.append(tensor.nbytes)
                if tensor.dtype == torch.float64:
                    faults.add(operation)
            return operation(*arguments, **keywords or {})

    def watched(*arguments):
        with Watch():
            return step(*arguments)

    monkeypatch.setattr(Learner, "__call__", watched)
    lapformer.train(phantoms, tmp_path / "run", **ONE_STEP)
    assert not faults and max(sizes) < 10e6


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
