"""Train with default settings on each task of a suite, one core each, and print the test scores.

    python benchmarks/suite.py SUITE OUT [--tasks heart skin] [--minutes 5] [--cases 5]

SUITE holds a folder for each task, with `train/`, perhaps `val/`, and `test/`, each with `images/`
and `masks/`. Options that this script does not know go to `lapformer train`. A stopped benchmark
continues where it was. Linux only, since it pins each run to a core.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import Queue

import numpy as np

PROGRAM = Path(__file__).parents[1] / "src/lapformer/__main__.py"
ON_CPU_CLOCK = (
    "import runpy, sys, time; time.monotonic = time.process_time; "
    "runpy.run_path(sys.argv.pop(1), run_name='__main__')"
)


def few_cases(task: Path, count: int, folder: Path) -> Path:
    """A data set of `count` training cases, evenly spaced in name order."""
    for kind in ("images", "masks"):
        files = sorted((task / "train" / kind).iterdir())
        (folder / kind).mkdir(parents=True, exist_ok=True)
        for index in np.linspace(0, len(files) - 1, count).round().astype(int):
            shutil.copy(files[index], folder / kind)
    return folder


def run_task(task: Path, options: argparse.Namespace, settings: list[str], core: int) -> dict:
    out = options.out / task.name
    out.mkdir(parents=True, exist_ok=True)
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    if options.source:
        environment["PYTHONPATH"] = str(options.source)

    def lapformer(*arguments: object) -> bytes:
        python = [sys.executable, "-P", *(["-c", ON_CPU_CLOCK] if options.cpu_clock else [])]
        command = ["taskset", "-c", core, *python, options.program, *arguments]
        with (out / "log.txt").open("a") as log:
            return subprocess.check_output(list(map(str, command)), stderr=log, env=environment)

    if not (out / "test.json").exists():
        data = few_cases(task, options.cases, out / "data") if options.cases else task
        if task.name in options.from_scratch:
            settings = [*settings, "--pretrained", "none"]
        lapformer("train", data, "--out", out / "run", "--minutes", options.minutes, *settings)
        images, masks = task / "test/images", out / "masks"
        lapformer("predict", images, "--model", out / "run", "--out", masks, "--overwrite")
        (out / "test.json").write_bytes(lapformer("evaluate", masks, task / "test/masks", "--json"))
    result = json.loads((out / "run/result.json").read_bytes())
    return {
        "steps": result["steps"],
        "seconds": result["seconds"],
        "validation": result["validation"] and result["validation"]["mean"]["dice"],
        "test": json.loads((out / "test.json").read_bytes())["mean"]["dice"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("suite", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--tasks", nargs="+", help="default: all")
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--cases", type=int, help="train on only this many")
    parser.add_argument("--source", type=Path, help="the src folder of another version")
    parser.add_argument("--program", type=Path, default=PROGRAM, help="a peer's script")
    parser.add_argument(
        "--cpu-clock", action="store_true", help="count processor time, on a busy machine"
    )
    parser.add_argument(
        "--from-scratch",
        nargs="*",
        default=["abdomen", "hippocampus"],
        help="tasks that our own starting weights were made from",
    )
    options, settings = parser.parse_known_args()
    names = options.tasks or sorted(path.name for path in options.suite.iterdir())

    free: Queue[int] = Queue()
    for core in os.sched_getaffinity(0):
        free.put(core)

    def on_a_core(name: str) -> dict:
        core = free.get()
        try:
            return run_task(options.suite / name, options, settings, core)
        finally:
            free.put(core)

    with ThreadPoolExecutor(free.qsize()) as pool:
        rows = dict(zip(names, pool.map(on_a_core, names), strict=True))
    print("| Task | Steps | Seconds | Dice, validation | Dice, test |\n|---|---|---|---|---|")
    for name, row in rows.items():
        validation = f"{100 * row['validation']:.1f}" if row["validation"] else ""
        test = f"{100 * row['test']:.1f}"
        print(f"| {name} | {row['steps']} | {row['seconds']:.0f} | {validation} | {test} |")
    print(f"| Mean | | | | {100 * np.mean([row['test'] for row in rows.values()]):.1f} |")


if __name__ == "__main__":
    main()
