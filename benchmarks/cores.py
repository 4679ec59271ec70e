"""What the cores give to a training step: all of them, one, and all shared by two runs.

    python benchmarks/cores.py SYNAPSE --before CHECKOUT

SYNAPSE holds `img/` and `label/`; three training scans are enough. CHECKOUT is one of version
0.1.0, which takes the same network and batch. The ways take turns, so that all meet the same noise.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

STEPS_PER_TURN = 8
TRAINER = f"""
import pathlib, sys, time, workloads
settings = dict(batch_size=6, patch=(128, 160), device="cpu", steps=10_000)
step = workloads.our_step(*map(pathlib.Path, sys.argv[1:]), settings)
for turn, _ in enumerate(sys.stdin):
    started = time.perf_counter()
    for number in range({STEPS_PER_TURN}):
        step(turn * {STEPS_PER_TURN} + number)
    print((time.perf_counter() - started) / {STEPS_PER_TURN}, flush=True)
"""


def trainer(checkout, synapse, cache, threads=None):
    """A process that takes a turn of steps for each line that it is given."""
    environment = {name: text for name, text in os.environ.items() if name != "OMP_NUM_THREADS"}
    environment["PYTHONPATH"] = f"{checkout / 'src'}{os.pathsep}{checkout / 'benchmarks'}"
    if threads:
        environment["OMP_NUM_THREADS"] = str(threads)
    command = [sys.executable, "-c", TRAINER, synapse, cache]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, bufsize=0)


def seconds_per_step(trainers):
    for process in trainers:
        process.stdin.write(b"\n")
    return max(float(process.stdout.readline()) for process in trainers)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("synapse", type=Path)
    parser.add_argument("--before", type=Path, required=True)
    parser.add_argument("--turns", type=int, default=5)
    given = parser.parse_args()
    here = Path(__file__).parents[1]
    with tempfile.TemporaryDirectory() as scratch:
        kinds = (here, None), (here, None), (here, 1), (given.before, None)
        first, second, single, before = (
            trainer(checkout, given.synapse, Path(scratch, str(number)), threads)
            for number, (checkout, threads) in enumerate(kinds)
        )
        ways = {
            "All cores": [first],
            "0.1.0, all cores": [before],
            "One core": [single],
            "Each of two runs at once": [first, second],
        }
        turns = [list(map(seconds_per_step, ways.values())) for _ in range(1 + given.turns)]
        for process in (first, second, single, before):
            process.communicate()
    times = [statistics.median(seconds) for seconds in zip(*turns[1:], strict=True)]
    for title, seconds in zip(ways, times, strict=True):
        print(f"| {title} | {1000 * seconds:.0f} ms a step | {seconds / times[0]:.2f} |")


if __name__ == "__main__":
    main()
