"""Train the weights that runs on volumes start from.

    python benchmarks/volume_start.py SYNAPSE HIPPOCAMPUS OUT [--steps 7000]

SYNAPSE holds `img/` and `label/`; only its 18 training cases are used. HIPPOCAMPUS holds training
cases in `images/` and `masks/`. Both are cut in all three planes and shown with random contrast,
so that the network learns to follow shapes and borders, and not what is bright in one modality.
"""

import argparse
import tempfile
import time
from pathlib import Path

import nibabel
import numpy as np
import torch

import lapformer
from lapformer.data import identity
from lapformer.data.presets import SYNAPSE_CLASSES, SYNAPSE_TRAIN
from lapformer.hardware import choose_device
from lapformer.model.preprocess import own_window
from lapformer.model.store import Model
from lapformer.training import imagenet, provenance
from lapformer.training.augmentation import Augmenter
from lapformer.training.planner import make_plan, open_training_data
from lapformer.training.settings import Settings
from lapformer.training.start import choose_start
from lapformer.training.stepper import Stepper

CREDIT = (
    "the Multi-Atlas Labeling Beyond the Cranial Vault challenge (Landman et al.) and the Medical "
    "Segmentation Decathlon's hippocampus task, both of Vanderbilt University"
)
TERMS = "for research only; the CT's terms are at Synapse, syn3193805, and the MR is CC BY-SA 4.0"
SETTINGS = {
    "no_validation": True,
    "classes": ["all"],
    "plane": "axial",
    "window": (0, 255),
    "spacing_mm": 1.7,
    "patch": (128, 128),
    "batch_size": 7,
    "mirror": True,
    "augmentation": 1.3,
    "learning_rate": 4e-3,
}
MOSAIC_CELL, MOSAIC_MM = 56, 3.0  # four hippocampi side by side are then as wide as an abdomen
KNOTS = 6


class RandomContrast(Augmenter):
    """Most crops' values go through a random curve first, which need not rise."""

    def __call__(self, images, labels, draws):
        knots = torch.rand(len(images), KNOTS, device=images.device)
        place = images.flatten(1).float() * (KNOTS - 1)
        lower = place.long().clamp(max=KNOTS - 2)
        curved = knots.gather(1, lower).lerp(knots.gather(1, lower + 1), place - lower)
        curved *= (5 * place).clamp(max=1)  # air stays dark
        share = (2 * torch.rand_like(knots[:, :1]) - 0.4).clamp(0, 1)
        mixed = images.flatten(1).float().lerp(curved, share)
        return super().__call__(mixed.view_as(images), labels, draws)


def read(image_path, mask_path):
    """Values in 0..255, ids, and the spacing in mm."""
    image = nibabel.load(image_path)
    values = image.get_fdata(dtype=np.float32)
    low, high = own_window(values)
    values = (255 * (values - low) / (high - low)).clip(0, 255).astype(np.uint8)
    ids = np.asarray(nibabel.load(mask_path).dataobj).astype(np.uint8)
    return values, ids, np.array(image.header.get_zooms())


def mosaic(volumes):
    """Four small volumes side by side."""
    cells = [np.pad(v, [(0, MOSAIC_CELL)] * 3)[(slice(MOSAIC_CELL),) * 3] for v in volumes]
    return np.block([[[cells[0]], [cells[1]]], [[cells[2]], [cells[3]]]])


def write_data(abdomens, hippocampi, folder):
    def write(name, values, ids, spacing):
        for kind, array in ("images", values), ("masks", ids):
            (folder / kind).mkdir(parents=True, exist_ok=True)
            nifti = nibabel.Nifti1Image(array, np.diag([*spacing, 1.0]))
            nibabel.save(nifti, folder / kind / f"{name}.nii")

    abdomens, hippocampi = ([read(*pair) for pair in pairs] for pairs in (abdomens, hippocampi))
    for plane, axes in enumerate([(0, 1, 2), (0, 2, 1), (1, 2, 0)]):
        for number, (values, ids, spacing) in enumerate(abdomens):
            turned = values.transpose(axes), ids.transpose(axes), spacing[list(axes)]
            write(f"abdomen{plane}{number:02}", *turned)
        for first in range(0, len(hippocampi) - 3, 4):
            four = hippocampi[first : first + 4]
            values, ids = (mosaic([case[part].transpose(axes) for case in four]) for part in (0, 1))
            ids[ids > 0] += len(SYNAPSE_CLASSES)
            write(f"hippocampi{plane}{first:02}", values, ids, [MOSAIC_MM] * 3)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("synapse", "hippocampus", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--steps", type=int, default=7000)
    given = parser.parse_args()
    abdomens = [
        (given.synapse / f"img/img{n:04}.nii.gz", given.synapse / f"label/label{n:04}.nii.gz")
        for n in SYNAPSE_TRAIN
    ]
    scans = sorted((given.hippocampus / "images").iterdir())
    hippocampi = [(path, given.hippocampus / "masks" / path.name) for path in scans]

    encoder = str(imagenet.download())
    settings = Settings.resolve(SETTINGS | {"steps": given.steps, "pretrained": encoder})
    device = choose_device(settings.device)
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        write_data(abdomens, hippocampi, Path(scratch, "data"))
        data = open_training_data(Path(scratch, "data"), settings)
        start = choose_start(data, settings)
        plan, cache = make_plan(data, settings, device, Path(scratch, "cache"), start)
        stepper = Stepper(cache, plan, settings, device, start)
        channels = plan.spec.architecture.in_channels
        stepper.learner.augmenter = RandomContrast(channels, plan.patch, device)
        started = time.process_time()
        for step in range(given.steps):
            stepper.optimisers.schedule(step, step / given.steps)
            loss = stepper(step)
            if step % 500 == 0:
                print(f"step {step}: loss {float(loss):.3f}", flush=True)

    digests = (identity.image_digest(lapformer.read_image(i)) for i, _ in abdomens + hippocampi)
    facts = {"credit": CREDIT, "terms": TERMS, "trained_on": identity.trained_on(digests)}
    facts |= dict.fromkeys(("training_cases", "training_patients"), len(abdomens + hippocampi))
    facts |= provenance.finished(plan, device, given.steps, time.process_time() - started)
    spec = plan.spec.but(provenance=plan.spec.provenance | facts)
    weights = {name: weight.astype(np.float16) for name, weight in stepper.model_weights().items()}
    Model(spec, weights).save(given.out)


if __name__ == "__main__":
    main()
