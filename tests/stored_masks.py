"""Masks as their files have them, before a data set's coding is applied."""

import numpy as np

from lapformer import io
from lapformer.io.formats import read_mask
from lapformer.io.guards import decoding


def stored(given, grid=None):
    source = io.as_source(given)
    with decoding(source):
        return read_mask(source, io.ReadOptions(), grid)


def structures_of(mask):
    """Each structure's name with its voxels."""
    regions = mask.structures or {name: (i,) for i, name in mask.names.items()}
    array = mask.array.reshape(mask.geometry.shape)
    return {name: np.isin(array, ids) for name, ids in regions.items()}
