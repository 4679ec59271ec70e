"""Synthetic CT-like volumes with three textured inclusions in changing places."""

from pathlib import Path

import numpy as np
from scipy import ndimage

from lapformer import io
from lapformer.io.image import Geometry, Mask

CLASSES = {1: "smooth", 2: "striped", 3: "speckled"}


def phantom(seed: int, shape: tuple[int, int, int] = (96, 96, 24)) -> tuple[np.ndarray, Mask]:
    """Hounsfield units of `shape`, and their labels. The field of view is about 190 mm wide."""
    rng = np.random.default_rng(seed)

    def field(blur: float) -> np.ndarray:
        values = ndimage.gaussian_filter(rng.standard_normal(shape), blur)
        return values / values.std()

    x, y, z = np.meshgrid(*(np.linspace(-1, 1, side) for side in shape), indexing="ij")
    body = np.hypot(x / rng.uniform(0.85, 0.95), y / rng.uniform(0.8, 0.9)) < 1
    hu = np.where(body, 20 + 12 * field(3) + 6 * field(0), -1000)
    heading = rng.uniform(0, np.pi)
    textures = {
        1: 50 + 4 * field(2),
        2: 55 * np.sin(shape[0] / 2 * (x * np.cos(heading) + y * np.sin(heading))),
        3: -25 + 45 * field(0.5),
    }
    labels = np.zeros(shape, np.uint8)
    first = rng.uniform(0, 2 * np.pi)
    for place, class_id in enumerate(rng.permutation(list(CLASSES)).tolist()):
        angle = first + place * 2 * np.pi / 3
        a, b, c = rng.uniform((0.22, 0.22, 0.55), (0.36, 0.36, 0.85))
        offsets = (x - 0.45 * np.cos(angle)) / a, (y - 0.45 * np.sin(angle)) / b, z / c
        inside = body & (np.linalg.norm(offsets, axis=0) + 0.07 * field(4) < 1)
        hu[inside], labels[inside] = 110 + textures[class_id][inside], class_id
    step = rng.uniform(180, 200) / shape[0]
    return hu.astype(np.float32), Mask(
        labels, Geometry(shape, np.diag([step, step, 4, 1])), CLASSES
    )


def write_phantoms(folder: Path, seeds: range, shape: tuple[int, int, int] = (96, 96, 24)) -> None:
    for seed in seeds:
        hu, mask = phantom(seed, shape)
        name = f"synthetic_{seed:02}.nii.gz"
        io.write_map(hu[None], mask.geometry, folder / "images" / name)
        io.write_mask(mask, folder / "masks" / name)
