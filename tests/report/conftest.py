import numpy as np
import pytest

from lapformer.io.image import Geometry, Image, Mask


@pytest.fixture
def scan():
    """(image, predicted, truth) on a RAS grid of 40 × 40 × 60 mm.

    Class 1 lies at the patient's right, front and top, and class 2 at the left. The prediction's
    only error is to lose class 2 on the file's fifth slice.
    """
    grid = Geometry((40, 20, 12), np.diag([1.0, 2.0, 5.0, 1.0]))
    truth = np.zeros(grid.shape, np.uint8)
    truth[28:38, 13:18, 7:11] = 1
    truth[4:12, 4:8, 2:9] = 2
    predicted = truth.copy()
    predicted[..., 4] = 0
    hounsfield = np.full((1, *grid.shape), 75, np.int16)
    hounsfield[:, :2] = -1000
    return Image(hounsfield, grid), Mask(predicted, grid), Mask(truth, grid)


@pytest.fixture
def photo():
    """(image, predicted, truth): a red picture of 30 × 60 pixels."""
    grid = Geometry((30, 60))
    pixels = np.zeros((3, *grid.shape), np.uint8)
    pixels[0] = 200
    predicted, truth = np.zeros((2, *grid.shape), np.uint8)
    predicted[10:20, 30:50] = truth[10:20, 20:40] = 1
    return Image(pixels, grid), Mask(predicted, grid), Mask(truth, grid)
