"""Warnings for images unlike those that a model was trained on."""

from collections.abc import Iterator

import numpy as np

from lapformer.io.image import Image
from lapformer.model.preprocess import Slices
from lapformer.model.spec import ModelSpec

# Fat is about −100 HU and air −1000, so no CT of a body stays above this.
FAT_HU = -50
APPEARANCE_MARGIN = 0.1


def doubts(image: Image, slices: Slices, spec: ModelSpec) -> Iterator[str]:
    trained = spec.preprocessing
    modality = trained.modalities[0]
    if image.modality and "other" not in (modality, image.modality) and image.modality != modality:
        yield f"the file is {image.modality}, but the model was trained on {modality}"
    elif modality == "CT" and slices.windows[0] == trained.windows[0]:
        if not (slices.stack[0, :: max(1, slices.stack.shape[1] // 8)] < FAT_HU).any():
            yield "the values are not Hounsfield units, which this CT model expects: is it an MR?"
    elif image.geometry.affine is not None and not trained.volumes:
        yield "this is a scan, but the model was trained on pictures"
    if trained.spacing_mm and image.geometry.affine is None:
        yield "the image has no spacing or orientation, so the training data's were assumed"
    if spec.appearance:
        low, high = np.transpose(spec.appearance)
        found = np.array(slices.appearance())
        if (np.maximum(low - found, found - high) > APPEARANCE_MARGIN).any():
            yield "its brightness or contrast is unlike any training image's"
        elif found[1::2].max() < 0.2 * low[1::2].min():
            yield "it is almost blank"
    if trained.spacing_mm and image.geometry.affine is not None:
        ratio = np.sqrt(np.prod(slices.size) / np.prod(trained.size))
        if not 1 / 3 < ratio < 3:
            yield f"it is {ratio:.2g} times as wide as the training scans; check its spacing"
