"""What a GPU gives: agreement with the CPU, speed beside the authors' code, and the best size.

    python benchmarks/gpu.py SYNAPSE --authors CHECKOUT

SYNAPSE holds `img/` and `label/`; five of the training scans are enough. The authors' network
needs einops. Each part runs in a process of its own, so one that fails leaves the others to run.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import timing
import workloads

import lapformer

PAPER_BATCH = 24
SLICES = 148


def say(text):
    print(text, flush=True)


def scans_of(given):
    return sorted((given.synapse / "img").iterdir())


def train(given, name, **settings):
    out = given.scratch / name
    return lapformer.train(given.synapse, out, preset="synapse", device=given.device, **settings)


def agreement(given):
    """Is each precision as right as float32 on the CPU?"""
    scans = scans_of(given)[:2]

    def masks_and_dice(device, precision):
        out = given.scratch / f"{device}-{precision}"
        lapformer.predict(scans, "abdomen-ct", out, device=device, precision=precision)
        masks = [lapformer.read_mask(path).array for path in sorted(out.glob("*.nii.gz"))]
        return masks, lapformer.evaluate(out, given.synapse / "label").mean["dice"]

    references, reference_dice = masks_and_dice("cpu", "float32")
    for precision in ("float32", "bf16"):
        masks, dice = masks_and_dice(given.device, precision)
        same = min(np.mean(a == b) for a, b in zip(references, masks, strict=True))
        say(f"{precision}: {same:.4%} of voxels agree; Dice {reference_dice:.5f} -> {dice:.5f}")


def step(given):
    """A run by the paper's recipe, to its end, and its step against the authors'."""
    theirs = workloads.authors_step, given.authors, given.device, PAPER_BATCH
    peer = timing.of_call(*theirs, warm_ups=5, repeats=15).seconds
    say(f"authors: {1000 * peer:.1f} ms a step")
    run = train(given, "paper", recipe="paper", steps=80, compile=given.compile)
    ours = workloads.seconds_per_step(run)
    say(f"--recipe paper finished: {1000 * ours:.1f} ms a step, {peer / ours:.1f}x")


def predict(given):
    """The same weights on the same scan, against the authors' loop."""
    checkpoint, imported = given.scratch / "released.pth", given.scratch / "imported"
    scan, mask = given.scratch / "ct.nii.gz", given.scratch / "mask.nii.gz"
    workloads.same_weights(given.authors, checkpoint, imported)
    workloads.clinical_ct(scans_of(given)[0], scan, SLICES)

    def seconds(work, repeats):
        return min(timing.seconds_of(work) for _ in range(repeats))

    for way, out in {"in memory": None, "file to mask": mask}.items():
        loop = workloads.authors_prediction(given.authors, checkpoint, given.device, scan, out)
        peer = seconds(loop, 1 if out else 2)  # the very first call starts the device
        for title, model in {"paper size": imported, "abdomen-ct": "abdomen-ct"}.items():
            ours = seconds(workloads.our_prediction(model, given.device, "auto", scan, out), 3)
            say(f"{title}, {way}: {ours:.2f} s against {peer:.2f} s, {peer / ours:.1f}x")


def sizes(given):
    """Which size scores more on validation in the same time?"""
    for size in ("small", "base"):
        run = train(given, size, size=size, minutes=given.minutes, fold=0)
        result = run.result
        say(
            f"{size}: validation Dice {result['validation']['mean']['dice']:.4f} after "
            f"{result['steps']} steps of {1000 * workloads.seconds_per_step(run):.1f} ms"
        )


def teacher(given):
    run = train(given, "taught", teacher="abdomen-ct", classes=["all"], steps=40)
    say(f"--teacher finished: {1000 * workloads.seconds_per_step(run):.1f} ms a step")


PARTS = {part.__name__: part for part in (agreement, step, predict, teacher, sizes)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("synapse", type=Path)
    parser.add_argument("--authors", type=Path, help="needed by the parts step and predict")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--device", default="cuda", choices=["cuda", "mps", "cpu"])
    parser.add_argument("--minutes", type=float, default=0.75, help="for each size")
    parser.add_argument("--compile", action="store_true", help="compile the paper's step")
    parser.add_argument("--limit", type=float, default=300, help="seconds, for each part")
    parser.add_argument("--part", choices=PARTS, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.part:
        with tempfile.TemporaryDirectory() as scratch:
            given.scratch = Path(scratch)
            return PARTS[given.part](given)

    failed = []
    for part in given.only:
        say(f"## {part}")
        started = time.monotonic()
        try:
            command = [sys.executable, *sys.argv, "--part", part]
            subprocess.run(command, check=True, timeout=given.limit)
        except subprocess.SubprocessError:
            failed.append(part)
        say(f"({'FAILED' if part in failed else 'done'} in {time.monotonic() - started:.0f} s)")
    return f"Failed: {', '.join(failed)}" if failed else None


if __name__ == "__main__":
    sys.exit(main())
