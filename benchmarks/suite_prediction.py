"""Processor time of `predict` on each task's test images, against another version's.

    python benchmarks/suite_prediction.py SUITE OUT OUT_BEFORE SRC_BEFORE

OUT and OUT_BEFORE are folders that `suite.py` filled, the second from the code in SRC_BEFORE.
"""

import argparse
import os
import tempfile
from pathlib import Path

import timing


def seconds(source, images, run):
    os.environ.update(PYTHONPATH=str(source), OMP_NUM_THREADS="1")
    with tempfile.TemporaryDirectory() as out:
        usage = timing.usage_of("-m", "lapformer", "predict", images, "--model", run, "--out", out)
    return usage.ru_utime + usage.ru_stime


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("suite", "out", "out_before", "src_before"):
        parser.add_argument(name, type=Path)
    given = parser.parse_args()
    versions = (Path(__file__).parents[1] / "src", given.out), (given.src_before, given.out_before)
    print("| Task | Now | Before | Ratio |\n|---|---|---|---|")
    for task in sorted(given.suite.iterdir()):
        now, before = (
            seconds(source, task / "test/images", out / task.name / "run")
            for source, out in versions
        )
        print(f"| {task.name} | {now:.1f} s | {before:.1f} s | {now / before:.2f} |", flush=True)


if __name__ == "__main__":
    main()
