"""Resuming and several ranks, with real processes and signals."""

import multiprocessing
import os
import random
import resource
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
from helpers import TINY, WITH_KEPT_GRAPHS, flags, start, weight_gap

import lapformer
from lapformer import LapformerError
from lapformer.training.run_folder import Run

SETTINGS = TINY | {"steps": 100}
LEFT_TO_FINISH = {"checkpoint_seconds": 600}  # a checkpoint takes longer than a step


@pytest.fixture(scope="module")
def undisturbed(phantoms, tmp_path_factory):
    return lapformer.train(phantoms, tmp_path_factory.mktemp("whole") / "run", **SETTINGS)


def train(data, out, settings=SETTINGS, **options):
    words = flags({"checkpoint_seconds": 0} | settings)
    return start("train", data, "--out", out, *words, **options)


def await_checkpoint(process, out):
    """Return once the process has written a checkpoint of its own."""
    path = out / "checkpoint.safetensors"

    def stamp():
        return path.exists() and path.stat().st_mtime_ns

    before, deadline = stamp(), time.monotonic() + 120
    while stamp() == before:
        assert process.poll() is None and time.monotonic() < deadline, process.communicate()
        time.sleep(0.005)


def step_of(out):
    return Run(out).load_checkpoint()[1].step


@pytest.mark.parametrize("kills", [2, pytest.param(8, marks=pytest.mark.soak)])
def test_random_kills_end_bit_equal(phantoms, undisturbed, tmp_path, kills):
    out = tmp_path / "run"
    kill_at_random(phantoms, out, kills)
    assert kills <= step_of(out) < SETTINGS["steps"]
    lapformer.train(phantoms, out, **SETTINGS)
    assert weight_gap(out, undisturbed) == 0


def kill_at_random(data, out, kills, *settings, **options):
    rng = random.Random(0)
    for _ in range(kills):
        process = train(data, out, *settings, **options)
        await_checkpoint(process, out)
        time.sleep(rng.uniform(0, 0.06))  # into a step, or into the writing of a checkpoint
        process.kill()
        process.communicate()  # which also waits for any helper, since those share its stderr


@pytest.mark.soak
@pytest.mark.skipif((os.cpu_count() or 1) < 2, reason="needs two cores")
def test_two_workers_resume_exactly_after_kills_and_signals(phantoms, tmp_path):
    out, settings = tmp_path / "run", TINY | {"steps": 200}
    options = {"env": os.environ | {"OMP_NUM_THREADS": "2"}, "process_group": 0}
    kill_at_random(phantoms, out, 3, settings, **options)
    for number in (signal.SIGINT, signal.SIGTERM):  # a terminal or a scheduler signals them all
        process = train(phantoms, out, settings, **options)
        await_checkpoint(process, out)
        assert len(psutil.Process(process.pid).children()) == 1
        os.killpg(process.pid, number)
        message = process.communicate()[1]
        assert f"Stopped at step {step_of(out)}." in message and "Traceback" not in message
    for folder in (out, tmp_path / "whole"):
        process = train(phantoms, folder, settings | LEFT_TO_FINISH, **options)
        message = process.communicate()[1]
        assert process.returncode == 0, message
    assert weight_gap(out, tmp_path / "whole") == 0


@pytest.mark.soak
def test_signals_a_second_process_and_a_full_disk(phantoms, undisturbed, scan, tmp_path):
    out = tmp_path / "run"
    for number in (signal.SIGINT, signal.SIGTERM):
        process = train(phantoms, out)
        await_checkpoint(process, out)
        process.send_signal(signal.SIGSTOP)
        with pytest.raises(LapformerError, match="Another process"):
            lapformer.train(phantoms, out, **SETTINGS)
        assert lapformer.load(out).predict(scan).array.shape == (64, 64, 12)
        process.send_signal(number)
        process.send_signal(signal.SIGCONT)
        message = process.communicate()[1]
        assert process.returncode == 128 + number
        assert f"Stopped at step {step_of(out)}." in message and "Traceback" not in message

    step, limit = step_of(out), (out / "checkpoint.safetensors").stat().st_size // 2
    full = train(
        phantoms, out, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit,) * 2)
    )
    message = full.communicate()[1]
    assert full.returncode == 2 and "Cannot write" in message
    assert f"Resuming from step {step}." in message and step_of(out) == step

    spawned = multiprocessing.get_context("spawn").Process(
        target=lapformer.train, args=(phantoms, out), kwargs=SETTINGS
    )
    spawned.start()
    spawned.join()
    assert spawned.exitcode == 0 and weight_gap(out, undisturbed) == 0


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def loopback():
    return os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}


def two_ranks(data, out, settings):
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "WORLD_SIZE": "2"}
    shared |= loopback() | {"LOCAL_WORLD_SIZE": "2"}
    return [train(data, out, settings, env=shared | {"RANK": str(rank)}) for rank in range(2)]


@pytest.mark.soak
def test_two_ranks_have_the_gradients_of_one_with_the_doubled_batch(phantoms, tmp_path):
    settings = TINY | {"steps": 1, "batch_size": 8}
    launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    program = ["--no-python", sys.executable, "-c", WITH_KEPT_GRAPHS]
    words = ["train", phantoms, "--out", tmp_path / "two", *flags(settings)]
    command = [sys.executable, "-m", "torch.distributed.run", *launch, *program, *words]
    done = subprocess.run(command, capture_output=True, text=True, env=loopback(), check=False)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Model:") == done.stderr.count("Working grid") == 1
    lapformer.train(phantoms, tmp_path / "one", **settings)

    # After one step, each first moment is a fixed share of the gradient.
    one, two = (Run(tmp_path / name).load_checkpoint()[0] for name in ("one", "two"))
    compared = [name for name in one if name.endswith(("momentum", "exp_avg", "running_var"))]
    assert len(compared) > 50
    for name in compared:
        # Rounding tips a few leaky ReLUs to their other side, so single entries may differ more.
        assert (two[name] - one[name]).norm() < 0.02 * one[name].norm() + 1e-6, name


@pytest.mark.soak
def test_a_dead_rank_ends_the_other_and_the_run_resumes(phantoms, tmp_path):
    settings, out = TINY | {"steps": 40}, tmp_path / "run"
    first, second = two_ranks(phantoms, out, settings)
    await_checkpoint(first, out)
    second.kill()
    second.communicate()
    assert "Another rank has stopped" in first.communicate(timeout=60)[1]
    assert first.returncode == 2

    for folder in (out, tmp_path / "whole"):
        ranks = two_ranks(phantoms, folder, settings | LEFT_TO_FINISH)
        messages = [rank.communicate()[1] for rank in ranks]
        assert [rank.returncode for rank in ranks] == [0, 0], messages
    assert weight_gap(out, tmp_path / "whole") == 0
    assert (np.diff(np.loadtxt(Run(out).curves, delimiter=",", skiprows=1)[:, 0]) > 0).all()
