"""Masks whose scores are known on paper."""

import numpy as np
import PIL.Image

from lapformer.io import write_mask
from lapformer.io.image import Geometry, Mask

AFFINE = np.diag([1.0, 1.0, 2.0, 1.0])


def stripes(ids, shift=0):
    """One slab for each id. A shift of n voxels gives every class a Dice of 1 - n/10."""
    array = np.zeros((16, 13, 5), np.uint8)
    array[shift : shift + 10, : len(ids), 1:3] = np.array(list(ids))[:, None]
    return array


def save(path, array, names=None, affine=AFFINE):
    write_mask(Mask(array, Geometry(array.shape, affine), names or {}), path)
    return path


def save_picture(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    PIL.Image.fromarray(array).save(path)
