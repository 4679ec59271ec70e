"""Our scores against values recorded from MedPy 0.5.2 and MONAI 1.6.2.

To record them again, run this file as a script with both installed: python FILE LABEL_FOLDER.
"""

import json
import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest
from scipy import ndimage

from lapformer.io.image import Geometry, Mask
from lapformer.scoring.scorer import score_case

RECORDED = Path(__file__).with_name("peer_values.json")
SEEDS = range(4)
REAL_CASES = ("0001", "0022")
ORGANS = (1, 2, 3, 4, 6, 7, 8, 11)


def random_shapes(seed):
    random = np.random.default_rng(seed)
    base, noise = ndimage.gaussian_filter(random.normal(size=(2, 31, 40, 23)), 3, axes=(1, 2, 3))
    truth, predicted = (
        np.digitize(f, [0.005, 0.03]).astype(np.uint8) for f in (base, base + noise)
    )
    return predicted, truth, random.uniform(0.5, 3, 3).tolist(), (1, 2)


def real_organs(folder, case):
    """Real labels, against themselves shifted and with every ninth slice lost."""
    file = nibabel.load(folder / f"label{case}.nii.gz")
    truth = np.asarray(file.dataobj).astype(np.uint8)
    predicted = np.roll(truth, (3, -2, 1), (0, 1, 2))
    predicted[:, :, ::9] = 0
    return predicted, truth, [float(step) for step in file.header.get_zooms()], ORGANS


def ours(predicted, truth, spacing, ids):
    grid = Geometry(truth.shape, np.diag([*spacing, 1]))
    arguments = ("case", Mask(predicted, grid), Mask(truth, grid), {i: str(i) for i in ids})
    standard, synapse = (score_case(*arguments, rules).classes for rules in ("standard", "synapse"))
    return {
        name: {
            "medpy dc": synapse[name]["dice"],
            "medpy hd95 in voxels": synapse[name]["hd95"],
            "medpy jc": scores["jaccard"],
            "medpy sensitivity": scores["sensitivity"],
            "medpy specificity": scores["specificity"],
            "monai hd95": scores["hd95"],
            "monai surface distance": scores["mean_surface_distance"],
            "monai surface dice": scores["surface_dice"],
        }
        for name, scores in standard.items()
    }


def assert_as_recorded(key, found):
    recorded = json.loads(RECORDED.read_text())[key]
    assert list(found) == list(recorded)
    for name, values in recorded.items():
        assert found[name] == pytest.approx(values, rel=1e-5), name  # MONAI works in float32


@pytest.mark.parametrize("seed", SEEDS)
def test_random_shapes(seed):
    assert_as_recorded(f"seed {seed}", ours(*random_shapes(seed)))


@pytest.mark.parametrize("case", REAL_CASES)
def test_real_organs(shared, case):
    assert_as_recorded(f"case {case}", ours(*real_organs(shared / "data/synapse/label", case)))


def peers(predicted, truth, spacing, ids):
    import torch
    from medpy.metric import binary
    from monai import metrics

    def of(said, meant):
        pair = [torch.from_numpy(np.ascontiguousarray(mask))[None, None] for mask in (said, meant)]
        options = {"include_background": True, "spacing": spacing}
        values = {
            "medpy dc": binary.dc(said, meant),
            "medpy hd95 in voxels": binary.hd95(said, meant),
            "medpy jc": binary.jc(said, meant),
            "medpy sensitivity": binary.sensitivity(said, meant),
            "medpy specificity": binary.specificity(said, meant),
            "monai hd95": metrics.compute_hausdorff_distance(*pair, percentile=95, **options),
            "monai surface distance": metrics.compute_average_surface_distance(
                *pair, symmetric=True, **options
            ),
            "monai surface dice": metrics.compute_surface_dice(*pair, [2.0], **options),
        }
        return {name: round(float(value), 8) for name, value in values.items()}

    return {str(i): of(predicted == i, truth == i) for i in ids}


if __name__ == "__main__":
    inputs = {f"seed {seed}": random_shapes(seed) for seed in SEEDS}
    inputs |= {f"case {case}": real_organs(Path(sys.argv[1]), case) for case in REAL_CASES}
    RECORDED.write_text(json.dumps({k: peers(*v) for k, v in inputs.items()}, indent=1) + "\n")
