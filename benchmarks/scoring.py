"""Time scoring against MedPy and MONAI: 8 organs at 512 × 512 × 148, with equal values.

    python benchmarks/scoring.py SYNAPSE/label/label0001.nii.gz

Both peers must be importable. They compute Dice and HD95 alone, each by its own rules; lapformer
computes all its scores by the same rules. "python" is the scoring of arrays in memory, and
"command" is a whole process, with imports and reading.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

SHAPE = (512, 512, 148)
ORGANS = (1, 2, 3, 4, 6, 7, 8, 11)
PROTOCOLS = {"medpy": "synapse", "monai": "standard"}  # our rules that equal each peer's
FILES = ("predicted.nii.gz", "truth.nii.gz")

# A small parent for each process, since a child's peak memory starts from its parent's.
_METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(time.perf_counter() - start, peak / (2**20 if sys.platform == "darwin" else 2**10))
"""


def measure(label: Path, peers: Sequence[str] = tuple(PROTOCOLS)) -> dict[str, Any]:
    """By peer: its seconds and peak MiB, ours, and the ratios. Raises if any value differs."""
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        files = [str(Path(folder) / name) for name in FILES]
        write_inputs(label, files)
        worker = [__file__, folder, "--worker"]
        for peer in peers:
            protocol, classes = PROTOCOLS[peer], ",".join(map(str, ORGANS))
            theirs, their_seconds, their_peak = _run(*worker, peer)
            ours, _, _ = _run(*worker, protocol)
            options = ["--protocol", protocol, "--classes", classes, "--json"]
            printed, seconds, peak = _run("-m", "lapformer", "evaluate", *files, *options)
            for values in (ours["values"], _dice_and_hd95(printed["classes"])):
                np.testing.assert_allclose(values, theirs["values"], rtol=1e-5)
            results[peer] = {
                "python": _ratio(theirs["seconds"], ours["seconds"]),
                "command": _ratio(their_seconds, seconds),
                "peak_mib": {"peer": their_peak, "lapformer": peak},
            }
    return results


def write_inputs(label: Path, files: Sequence[str]) -> None:
    """The truth is `label` upsampled; the prediction is that, smoothly warped by a few voxels."""
    source = nibabel.load(label)
    labels = np.asarray(source.dataobj).astype(np.uint8)
    scale = np.divide(labels.shape, SHAPE)
    grid = np.ogrid[: SHAPE[0], : SHAPE[1], : SHAPE[2]]
    for file, reach in zip(files, ((4, 4, 1), (0, 0, 0)), strict=True):
        indices = []
        for axis in range(3):
            other = (axis + 1) % 3
            moved = grid[axis] + 0.5 + reach[axis] * np.sin(40 * grid[other] / SHAPE[other])
            indices.append(np.clip(moved * scale[axis], 0, labels.shape[axis] - 1).astype(int))
        affine = source.affine @ np.diag([*scale, 1])
        nibabel.save(nibabel.Nifti1Image(labels[tuple(indices)], affine), file)


def work(folder: Path, contender: str) -> dict[str, Any]:
    """Time one peer, or lapformer by one protocol, in this process."""
    files = [nibabel.load(folder / name) for name in FILES]
    arrays = [np.asarray(file.dataobj) for file in files]
    score = {"medpy": _medpy, "monai": _monai}.get(contender)
    job = score(arrays, files[1]) if score else _lapformer(arrays, files[1], contender)
    start = time.perf_counter()
    values = job()
    return {"seconds": time.perf_counter() - start, "values": values}


def _medpy(arrays: list[np.ndarray], _: Any) -> Callable[[], list]:
    from medpy.metric.binary import dc, hd95

    said, meant = map(np.ascontiguousarray, arrays)  # the order in which the peers are fastest
    return lambda: [[score(said == i, meant == i) for score in (dc, hd95)] for i in ORGANS]


def _monai(arrays: list[np.ndarray], file: Any) -> Callable[[], list]:
    import torch
    from monai.metrics import compute_dice, compute_hausdorff_distance

    tensors = [torch.from_numpy(np.ascontiguousarray(array))[None, None] for array in arrays]
    spacing = [float(step) for step in file.header.get_zooms()]

    def organ(i: int) -> list[float]:
        pair = [tensor == i for tensor in tensors]
        hd95 = compute_hausdorff_distance(*pair, True, percentile=95, spacing=spacing)
        return [float(compute_dice(*pair)), float(hd95)]

    return lambda: [organ(i) for i in ORGANS]


def _lapformer(arrays: list[np.ndarray], file: Any, protocol: str) -> Callable[[], list]:
    from lapformer.evaluation.scoring import score_case
    from lapformer.image import Geometry, Mask

    masks = [Mask(array, Geometry(SHAPE, file.affine)) for array in arrays]
    classes = {i: str(i) for i in ORGANS}
    return lambda: _dice_and_hd95(score_case("case", *masks, classes, protocol).classes)


def _dice_and_hd95(classes: dict[str, Any]) -> list[list[float]]:
    return [[scores["dice"], scores["hd95"]] for scores in classes.values()]


def _run(*arguments: str) -> tuple[Any, float, float]:
    """The JSON that a Python process prints, its seconds, and its peak MiB."""
    command = [sys.executable, "-c", _METER, sys.executable, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr)
    printed, meter = done.stdout.rstrip().rsplit("\n", 1)
    seconds, peak = map(float, meter.split())
    return json.loads(printed), seconds, peak


def _ratio(peer: float, ours: float) -> dict[str, float]:
    return {"peer_seconds": peer, "lapformer_seconds": ours, "ratio": peer / ours}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("label", type=Path, help="a Synapse label file with all eight organs")
    parser.add_argument("--peers", nargs="+", choices=PROTOCOLS, default=list(PROTOCOLS))
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.worker:
        print(json.dumps(work(arguments.label, arguments.worker)))
        return
    for peer, result in measure(arguments.label, arguments.peers).items():
        for way in ("python", "command"):
            line = "{peer_seconds:7.2f} s, lapformer {lapformer_seconds:5.2f} s: {ratio:5.1f}x"
            print(f"{way:8}{peer}", line.format(**result[way]))
        line = "{peer:5.0f} MiB, lapformer {lapformer:3.0f} MiB"
        print(f"{'peak':8}{peer}", line.format(**result["peak_mib"]))


if __name__ == "__main__":
    main()
