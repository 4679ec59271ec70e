"""Small data sets, and short ways to look into them."""

import cv2
import nibabel as nib
import numpy as np

from lapformer.api.check import check
from lapformer.data.layouts import find_dataset
from lapformer.data.options import DataOptions
from lapformer.io import write_mask
from lapformer.io.image import Geometry, Mask

IDS = np.zeros((20, 16, 6), np.uint8)
IDS[2:8, 3:9, 1:4], IDS[12:16, 3:9, 2:] = 1, 4


def touch(root, *names):
    """Files are empty where names alone must decide."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def table(path, **options):
    return find_dataset(path, DataOptions(**options))


def checked(path, out=None, **options):
    return check(path, out, pictures=False, **options)


def voxels(checkup):
    return {name: each["voxels"] for name, each in checkup.to_json()["classes"].items()}


def files_of(dataset):
    """The paths of each case: its images, and then its masks."""
    return [
        tuple(
            source.location.resolve().relative_to(dataset.root.resolve()).as_posix()
            for source in (*case.images, *(mask.source for mask in case.masks))
        )
        for case in dataset.cases
    ]


def add_volume(root, name, seed, ids=IDS, names=None, origin=0, suffix=".nii.gz"):
    values = np.random.default_rng(seed).random(IDS.shape, np.float32) + 100 * (ids > 0)
    values = values.astype(np.float32)
    (root / "images").mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(values, np.eye(4)), root / "images" / f"{name}.nii")
    grid = Geometry(ids.shape, nib.affines.from_matvec(np.eye(3), [origin, 0, 0]))
    write_mask(Mask(ids, grid, names or {}), root / "masks" / f"{name}{suffix}")
    return values


def add_photo(root, name, seed, foreground=255):
    photo = cv2.resize(
        np.random.default_rng(seed).integers(0, 255, (24, 32, 3), np.uint8), (128, 96)
    )
    mask = cv2.circle(np.zeros((96, 128), np.uint8), (60, 40), 20, foreground, -1)
    for path, array in (
        (root / "images" / name, photo),
        (root / "masks" / f"{name[:-4]}.png", mask),
    ):
        path.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(path), array)
