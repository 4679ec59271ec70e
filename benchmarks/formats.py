"""Processor time and size of each output format, on one labelled CT.

python benchmarks/formats.py SCAN.nii.gz MASK.nii.gz
"""

import runpy
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

from lapformer import io
from lapformer.io.image import Mask
from lapformer.io.reading import read_stored_mask

OUTPUTS = {
    "mask.nii.gz": None,
    "mask.nrrd": None,
    "mask.seg.nrrd": "seg.nrrd",
    "classes": "per-class",
    "seg.dcm": "dicom-seg",
    "rtstruct.dcm": "rtstruct",
}


def timed(function, *arguments):
    started = time.process_time()
    return function(*arguments), time.process_time() - started


def megabytes(paths):
    return sum(path.stat().st_size for path in paths) / 1e6


def as_dicom(scan, truth, folder):
    """The mask on a DICOM copy of the scan, which every format can describe."""
    helpers = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "dicom_series.py"))
    image = io.read_image(scan)
    helpers["write_ct_series"](folder, image.array[0].clip(-1024), image.geometry.affine)
    aligned = io.align(io.read_mask(truth), io.read_image(folder).geometry)
    return Mask(aligned.array, aligned.geometry)


def soft_slice(ids, classes):
    """Probabilities that fall off over a few pixels, as a network's do."""
    logits = np.stack([gaussian_filter(12.0 * (ids == i), 3) for i in range(classes)])
    weights = np.exp(logits, dtype=np.float32)
    return weights / weights.sum(axis=0)


def main(scan, truth, folder):
    mask = as_dicom(scan, truth, folder / "ct")
    classes, slices = int(mask.array.max()) + 1, mask.array.shape[2]
    print(f"{mask.geometry.shape}, {classes} classes\n{'':22} write s  read s      MB")
    for name, format in OUTPUTS.items():
        io.check_writable(mask.geometry, folder / name, format)  # imports the format's libraries
        files, writing = timed(io.write_mask, mask, folder / name, format)
        sources = map(io.as_source, files)
        reading = sum(
            timed(read_stored_mask, s, io.ReadOptions(), mask.geometry)[1] for s in sources
        )
        print(f"{name:22} {writing:7.2f} {reading:7.2f} {megabytes(files):7.1f}")

    packed = io.PackedProbabilities(classes, slices, np.transpose)
    planes = (soft_slice(ids, classes) for ids in mask.array.T)
    packing = sum(timed(packed.put, index, plane)[1] for index, plane in enumerate(planes))
    for name in ("probabilities.nii.gz", "probabilities.nrrd"):
        writing = packing + timed(io.write_fractions, packed, mask.geometry, folder / name)[1]
        print(f"{name:22} {writing:7.2f} {'':7} {megabytes([folder / name]):7.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(*sys.argv[1:], Path(scratch))
