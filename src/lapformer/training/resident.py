"""The whole cache in a GPU's memory, so that a step sends it only a few numbers."""

import numpy as np
import torch
from torch import Tensor

from lapformer.training.cache import LABEL_ZOOM, Cache

UPLOAD_PIXELS = 1 << 24  # at a time


class ResidentCache:
    def __init__(self, cache: Cache, device: torch.device) -> None:
        rows, columns = cache.canvas
        shape = (cache.rows, cache.channels, rows, columns)
        self.images = torch.empty(shape, dtype=torch.float16, device=device)
        finer = (cache.rows, 1, LABEL_ZOOM * rows, LABEL_ZOOM * columns)
        self.labels = torch.empty(finer, dtype=torch.uint8, device=device)
        step = max(1, UPLOAD_PIXELS // (rows * columns))
        for first in range(0, cache.rows, step):
            chunk = np.arange(first, min(first + step, cache.rows))
            places = np.transpose([0 * chunk, 0 * chunk, chunk, chunk])
            images, labels = cache.read(places, cache.canvas)
            self.images[first : first + step] = torch.from_numpy(images)
            self.labels[first : first + step] = torch.from_numpy(labels)

    def read(self, places: Tensor, window: tuple[int, int]) -> tuple[Tensor, Tensor]:
        """As `Cache.read`."""
        top, left, labelled, inputs = places[:, 0], places[:, 1], places[:, 2], places[:, 3:]
        images = _windows(self.images, window)[inputs, :, top[:, None], left[:, None]]
        finer = LABEL_ZOOM * window[0], LABEL_ZOOM * window[1]
        labels = _windows(self.labels, finer)[labelled, :, LABEL_ZOOM * top, LABEL_ZOOM * left]
        return images.flatten(1, 2), labels


def _windows(planes: Tensor, window: tuple[int, int]) -> Tensor:
    """A view of (N, C, H, W) as (N, C, top, left, *window)."""
    return planes.unfold(2, window[0], 1).unfold(3, window[1], 1)
