"""Time and peak memory of a command or a function, each in a process of its own."""

import multiprocessing
import os
import resource
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import psutil

_MAXRSS_PER_MIB = 2**20 if sys.platform == "darwin" else 2**10


class Cost(NamedTuple):
    seconds: float
    mib: float
    """Peak resident memory; on a GPU, the peak that torch allocated there."""


def of_command(*arguments, repeats=1):
    """From starting `python ARGUMENTS` to its exit: the median of the repeats."""
    costs = []
    for _ in range(repeats):
        started = time.perf_counter()
        usage = usage_of(*arguments)
        costs.append(Cost(time.perf_counter() - started, mib_of(usage)))
    return statistics.median_low(costs)


def usage_of(*arguments):
    """Run `python ARGUMENTS`, and return the resources that it used."""
    child = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"{arguments} failed")
    return usage


def mib_of(usage):
    return usage.ru_maxrss / _MAXRSS_PER_MIB


def of_call(prepare, *arguments, warm_ups=0, repeats=1):
    """`prepare(*arguments)` returns the function to time, which is given a running number."""
    return apart(_timed, prepare, arguments, warm_ups, repeats)


def apart(function, *arguments):
    """Call it in a new process: a child's peak memory starts from its parent's, so stay light."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def seconds_of(work, number=0):
    """One call, until a GPU has done its share too."""
    started = time.perf_counter()
    work(number)
    if _uses_gpu():
        sys.modules["torch"].cuda.synchronize()
    return time.perf_counter() - started


def _uses_gpu():
    return "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized()


def _timed(prepare, arguments, warm_ups, repeats):
    work = prepare(*arguments)
    seconds = [seconds_of(work, number) for number in range(warm_ups + repeats)]
    if _uses_gpu():
        peak = sys.modules["torch"].cuda.max_memory_allocated() / 2**20
    else:
        helpers = sum(child.memory_info().rss for child in psutil.Process().children())
        peak = mib_of(resource.getrusage(resource.RUSAGE_SELF)) + helpers / 2**20
    return Cost(statistics.median(seconds[warm_ups:]), peak)
