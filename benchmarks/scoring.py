"""Scoring against MedPy and MONAI: 8 organs at 512 × 512 × 148, with equal values.

The peers compute Dice and HD95 alone, each by its own rules; lapformer computes all its scores by
the same rules. As a command, this file is a peer's: scoring.py FOLDER PEER
"""

import json
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
import timing

SHAPE = (512, 512, 148)
ORGANS = (1, 2, 3, 4, 6, 7, 8, 11)
PROTOCOLS = {"MedPy": "synapse", "MONAI": "standard"}  # our rules that equal each peer's
FILES = ("predicted.nii.gz", "truth.nii.gz")


def measure(label: Path) -> dict[str, Any]:
    """By peer and by way of calling, our cost and the peer's. Raises if any value differs."""
    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        files = [str(folder / name) for name in FILES]
        timing.apart(write_inputs, label, files)
        for peer, protocol in PROTOCOLS.items():
            options = ["--protocol", protocol, "--classes", ",".join(map(str, ORGANS)), "--json"]
            results[peer] = {
                "Python": [timing.of_call(job, folder, name) for name in (protocol, peer)],
                "command": [
                    timing.of_command("-m", "lapformer", "evaluate", *files, *options, repeats=3),
                    timing.of_command(__file__, folder, peer),
                ],
            }
            ours, theirs = (json.loads((folder / name).read_text()) for name in (protocol, peer))
            np.testing.assert_allclose(ours, theirs, rtol=1e-5)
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


def job(folder: Path, contender: str) -> Callable[[int], object]:
    """Scoring arrays in memory, by one peer or by one of our protocols. It leaves its values."""
    files = [nibabel.load(folder / name) for name in FILES]
    arrays = [np.asarray(file.dataobj) for file in files]
    peer = {"MedPy": _medpy, "MONAI": _monai}.get(contender)
    score = peer(arrays, files[1]) if peer else _lapformer(arrays, files[1], contender)
    return lambda _: (folder / contender).write_text(json.dumps(score()))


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
    from lapformer.io.image import Geometry, Mask
    from lapformer.scoring.scorer import score_case

    masks = [Mask(array, Geometry(SHAPE, file.affine)) for array in arrays]
    classes = {i: str(i) for i in ORGANS}
    return lambda: _dice_and_hd95(score_case("case", *masks, classes, protocol).classes)


def _dice_and_hd95(classes: dict[str, Any]) -> list[list[float]]:
    return [[scores["dice"], scores["hd95"]] for scores in classes.values()]


if __name__ == "__main__":
    job(Path(sys.argv[1]), sys.argv[2])(0)
