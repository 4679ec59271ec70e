"""Masks as their files have them, before a data set's coding is applied."""

import numpy as np

from lapformer import io
from lapformer.io.reading import read_stored_mask


def stored(given, grid=None):
    return read_stored_mask(io.as_source(given), grid=grid)


def structures_of(mask):
    """Each structure's name with its voxels."""
    regions = mask.structures or {name: (i,) for i, name in mask.names.items()}
    array = mask.array.reshape(mask.geometry.shape)
    return {name: np.isin(array, ids) for name, ids in regions.items()}
