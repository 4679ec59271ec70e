"""Synapse's training scans, each with copies whose slices are tilted and gently bent.

    python benchmarks/tilted_scans.py SYNAPSE OUT [--copies 7]

Augmentation keeps to a slice's plane, so a long run on 18 scans sees the same cuts through the
organs again and again. Voxels move only from slice to slice, which leaves each slice sharp.
"""

import argparse
from pathlib import Path

import cv2
import nibabel
import numpy as np

from lapformer.data.presets import SYNAPSE_TRAIN

MAX_SLOPE = 0.4
BEND_MM = 4.5


def tilted(scan, labels, spacing, rng):
    """Both are (slices, rows, columns), and `spacing` is in mm along those axes."""
    count, rows, columns = scan.shape
    y, x = np.ogrid[-rows / 2 : rows / 2, -columns / 2 : columns / 2]
    slopes = rng.uniform(-MAX_SLOPE, MAX_SLOPE, 2) * spacing[1:]
    bend = rng.normal(0, BEND_MM, (4, 4))
    bend = cv2.resize(bend, (columns, rows), interpolation=cv2.INTER_CUBIC)
    shift = np.float32((slopes[0] * y + slopes[1] * x + bend) / spacing[0])

    def moved(volume, by):
        sources = np.arange(count)[:, None, None] + by.astype(int)
        return np.take_along_axis(volume, sources.clip(0, count - 1), axis=0)

    below = np.floor(shift)
    low, high = moved(scan, below), moved(scan, below + 1)
    return low + (high - low) * (shift - below), moved(labels, shift.round())


def write_copies(image, mask, out, copies, rng):
    name, image, mask = image.name.split(".")[0], nibabel.load(image), nibabel.load(mask)
    pair = image.get_fdata(dtype=np.float32).T, np.asarray(mask.dataobj, np.uint8).T
    spacing = np.array(image.header.get_zooms()[::-1])
    for copy in range(copies + 1):
        scan, labels = tilted(*pair, spacing, rng) if copy else pair
        for folder, array in {"images": scan.round().astype(np.int16), "masks": labels}.items():
            (out / folder).mkdir(parents=True, exist_ok=True)
            path = out / folder / f"{name}-tilt{copy}.nii"
            nibabel.save(nibabel.Nifti1Image(array.T, image.affine), path)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("synapse", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--copies", type=int, default=7)
    given = parser.parse_args()
    for number in SYNAPSE_TRAIN:
        image, mask = (
            given.synapse / f"{kind}/{kind}{number:04}.nii.gz" for kind in ("img", "label")
        )
        write_copies(image, mask, given.out, given.copies, np.random.default_rng(number))


if __name__ == "__main__":
    main()
