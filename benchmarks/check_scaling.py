"""The CPU time of `check` on more and more small pictures, which should grow in proportion.

python benchmarks/check_scaling.py FOLDER [COUNT ...]
"""

import resource
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np


def write_pictures(folder, count):
    rng = np.random.default_rng(0)
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True)
    for number in range(count):
        centre = rng.integers(16, 48, 2).tolist()
        mask = cv2.circle(np.zeros((64, 64), np.uint8), centre, 9, 255, -1)
        picture = rng.integers(0, 255, (64, 64, 3), np.uint8)
        cv2.imwrite(str(folder / f"images/p{number:05}.jpg"), picture)
        cv2.imwrite(str(folder / f"masks/p{number:05}.png"), mask)


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    root = Path(sys.argv[1])
    for count in map(int, sys.argv[2:] or (3000, 30000)):
        data = root / str(count)
        if not data.exists():
            write_pictures(data, count)
        before = cpu_seconds()
        command = [sys.executable, "-m", "lapformer", "check", data, "--out", root / "out"]
        subprocess.run(command, check=True, capture_output=True)
        print(f"{count:>7} pictures  {cpu_seconds() - before:5.1f} s of CPU")
