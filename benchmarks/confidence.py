"""Does the confidence rank held-out cases by their true Dice, and is it calibrated?

python benchmarks/confidence.py MODEL IMAGES TRUTH
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

import lapformer
from lapformer.data.pairing import pair
from lapformer.io import find_sources
from lapformer.scoring.scorer import score_case

BINS = 10


def calibration_error(claimed, correct):
    """The expected gap between what is claimed and what is so, over equal-width bins."""
    bins = np.minimum((claimed * BINS).astype(int), BINS - 1)
    return np.abs(np.bincount(bins, claimed - correct)).sum() / len(claimed)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("model", "images", "truth"):
        parser.add_argument(name)
    given = parser.parse_args()
    segmenter, cases, pixels = lapformer.load(given.model), [], []
    found = (find_sources([Path(folder)]).sources for folder in (given.images, given.truth))
    for image, mask in pair(*found)[0]:
        result = segmenter.predict(lapformer.read_image(image), uncertainty=True)
        truth = lapformer.read_mask(mask)
        cases.append((result.confidence, score_case("", result, truth, segmenter.classes).dice))
        claims = 1 - result.uncertainty / 255, result.array == truth.array
        pixels.append(np.reshape(claims, (2, -1))[:, ::7])
    confidence, dice = np.transpose(cases)
    print(f"{len(cases)} cases. Rank correlation with Dice: {spearmanr(confidence, dice)[0]:.3f}.")
    print(f"Mean confidence {confidence.mean():.3f}, mean Dice {dice.mean():.3f}.")
    print(f"Calibration error of cases: {calibration_error(confidence, dice):.3f}.")
    print(f"Calibration error of pixels: {calibration_error(*np.hstack(pixels)):.3f}.")


if __name__ == "__main__":
    main()
