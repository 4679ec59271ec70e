"""How a model's Dice holds when held-out images are changed as other hospitals' would be.

    python benchmarks/robustness.py MODEL IMAGES TRUTH

IMAGES is a folder of axial CT scans in NIfTI, or of photos.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from scipy import ndimage

import lapformer
from lapformer.data.pairing import pair
from lapformer.io import find_sources
from lapformer.io.orientation import Stacking
from lapformer.scoring.overlap import confusions

LARGE_ORGANS = ("spleen", "right kidney", "left kidney", "liver")


def resampled(hu, labels, spacing, wanted):
    zoom = np.divide(spacing, wanted)
    hu = ndimage.gaussian_filter(hu, np.maximum(1 / zoom - 1, 0) / 2)
    options = {"grid_mode": True, "mode": "nearest"}
    hu = ndimage.zoom(hu, zoom, order=1, **options)
    return hu, ndimage.zoom(labels, zoom, order=0, **options), wanted


def scan_changes(hu, labels, spacing):
    """Each as (name, HU, labels, spacing); arrays are (slices, rows, columns), feet first."""
    yield "As it is", hu, labels, spacing
    yield "3 mm voxels", *resampled(hu, labels, spacing, (3, 3, 3))
    yield "5 mm slices", *resampled(hu, labels, spacing, (5, *spacing[1:]))
    yield "1 mm slices", *resampled(hu, labels, spacing, (1, *spacing[1:]))
    air = ((0, 0), (90, 30), (40, 80))
    yield (
        "Wider field of view",
        np.pad(hu, air, constant_values=-1000),
        np.pad(labels, air),
        spacing,
    )
    middle = int(np.median(np.nonzero(np.isin(labels, (1, 3)))[0]))
    slab = slice(max(0, middle - 10), middle + 10)
    yield "Slab of 20 slices", hu[slab], labels[slab], spacing
    # No real chest or legs are at hand: the pelvis and the lung bases are repeated instead.
    below = int(np.nonzero(labels)[0].min())
    order = np.r_[np.tile(np.r_[:below][::-1], 2), : len(hu), np.tile(-np.r_[1:6, 5:0:-1], 4)]
    yield "Both ends repeated", hu[order], labels[order], spacing
    yield "Contrast halved above 50 HU", np.minimum(hu, (hu + 50) / 2), labels, spacing
    noise = np.random.default_rng(0).normal(0, 25, hu.shape).astype(np.float32)
    yield "Noise of 25 HU", hu + noise * (hu > hu.min()), labels, spacing


def photo_changes(photo, labels):
    yield "As it is", photo, labels, None
    for name, size in (("2048×1536", (2048, 1536)), ("128×96", (128, 96)), ("Square", (300, 300))):
        nearest = cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT)
        yield name, cv2.resize(photo, size, interpolation=cv2.INTER_AREA), nearest, None
    yield "Portrait", np.rot90(photo), np.rot90(labels), None
    yield "Cropped by a tenth each side", photo[19:-19, 25:-25], labels[19:-19, 25:-25], None
    yield "Black frame", np.pad(photo, ((20, 20), (20, 20), (0, 0))), np.pad(labels, 20), None
    yield "Colour cast", (photo * (1, 0.88, 0.75)).astype(np.uint8), labels, None


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("model", "images", "truth"):
        parser.add_argument(name)
    given = parser.parse_args()
    segmenter, scores = lapformer.load(given.model), defaultdict(lambda: defaultdict(list))
    found = (find_sources([Path(folder)]).sources for folder in (given.images, given.truth))
    for image_source, truth_source in pair(*found)[0]:
        image, truth = lapformer.read_image(image_source), lapformer.read_mask(truth_source).array
        stacking = Stacking.of(image.geometry)
        if image.geometry.is_volume:
            hu = stacking.to_stack(image.array[0]).astype(np.float32)
            changes = scan_changes(hu, stacking.to_stack(truth), stacking.spacing_mm)
        else:
            changes = photo_changes(np.moveaxis(image.array, 0, 2).copy(), truth)
        for change, array, labels, spacing in changes:
            predicted = segmenter.predict(array, spacing_mm=spacing).array
            for i, counts in confusions(predicted, labels, segmenter.classes, labels.size).items():
                if counts.truth or counts.predicted:
                    scores[change][segmenter.classes[i]].append(counts.scores()["dice"])

    for change, by_class in scores.items():
        means = {name: np.mean(values) for name, values in by_class.items()}
        large = [means[name] for name in LARGE_ORGANS if name in means]
        print(
            f"| {change} | {np.mean(list(means.values())):.3f} |",
            f"{np.mean(large):.3f} |" if large else "",
        )


if __name__ == "__main__":
    main()
