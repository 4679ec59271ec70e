"""Other people's machines, each by faking what sets it apart."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from lapformer import LapformerError, parallel
from lapformer.hardware import choose_device, torch_threads


@pytest.fixture
def host(tmp_path, monkeypatch):
    """64 cores. `host(membership, files)` puts this process in a cgroup."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(parallel, "CGROUPS", tmp_path)
    monkeypatch.setattr(parallel, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)

    def enter(membership, files):
        for name, text in (files | {"own": membership}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")

    return enter


def v1(quota):
    return {"cpu/cpu.cfs_quota_us": quota, "cpu/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "20000 100000"}, 1),
        ("0::/pod/app", {"pod/cpu.max": "400000 100000", "pod/app/cpu.max": "max 100000"}, 4),
        ("5:memory:/docker/1f\n3:cpu,cpuacct:/docker/1f", v1("200000"), 2),
        ("1:cpu:/", v1("-1"), 64),
    ],
)
def test_a_containers_quota_limits_the_cores(host, membership, files, expected):
    host(membership, files)
    assert parallel.cores() == expected


@pytest.mark.parametrize(("threads", "expected"), [("3", 3), ("5,2", 5), ("99", 16), ("", 16)])
def test_ranks_share_the_cores_and_obey_omp_num_threads(host, monkeypatch, threads, expected):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    assert parallel.cores() == expected


def test_single_threaded_workers_leave_the_callers_threads_alone():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        with torch_threads(2) as pool:
            assert pool.submit(torch.get_num_threads).result() == 1
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)


def test_a_gpu_that_torch_has_no_kernels_for(monkeypatch, caplog):
    def launch(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nFor debugging…")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch, "ones", launch)
    assert choose_device("auto").type == "cpu"
    assert "no kernel image is available. Using the CPU." in caplog.text
    with pytest.raises(LapformerError, match="cannot run on this GPU"):
        choose_device("cuda")


LIGHT_INSTALL = """
import os, sys, threading
sys.modules["torch"] = None

def watch(event, arguments):
    is_new = event == "os.putenv" and os.fsdecode(arguments[0]) not in os.environ
    if is_new and threading.current_thread() is not threading.main_thread():
        print("A worker thread added", arguments[0], file=sys.stderr)

sys.addaudithook(watch)
from lapformer.cli import main
from lapformer.model.runtimes import choice

choice.WORTH_TORCH, choice.WORTH_BF16, choice.cpu_has_bf16 = 0, 0, lambda: True
data, model = sys.argv[1:]
for words in (
    ["predict", f"{data}/images", "--model", model, "--out", "masks", "--report"],
    ["check", data],
    ["evaluate", "masks", data, "--out", "scores"],
    ["compare", "masks", f"{data}/masks", data],
    ["train", "--help"],
):
    assert main(words) == 0, words
assert main(["train", data, "--out", "run"]) == 2
"""


def test_a_light_install_with_its_output_piped_under_cp1251(tmp_path):
    fixture = Path(__file__).parent / "fixtures" / "format1"
    paths = os.pathsep.join(str(Path(path).resolve()) for path in sys.path)
    added = ("ORT_", "GDCM_", "LD_LIBRARY_PATH")
    environment = {name: text for name, text in os.environ.items() if not name.startswith(added)}
    done = subprocess.run(
        [sys.executable, "-c", LIGHT_INSTALL, fixture / "data", fixture / "model"],
        env=environment | {"PYTHONIOENCODING": "cp1251", "PYTHONPATH": paths},
        cwd=tmp_path,
        capture_output=True,
        encoding="cp1251",
    )
    assert done.returncode == 0, done.stderr
    assert "error: This needs PyTorch" in done.stderr and "worker thread" not in done.stderr
    assert (tmp_path / "scores" / "report.html").exists()
