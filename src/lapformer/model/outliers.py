"""Warnings for cases unlike those that a model was trained on. Each check is one function."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from lapformer.data.modality import is_ct
from lapformer.errors import listing
from lapformer.io.image import Geometry, Image
from lapformer.model.preprocess import Slices
from lapformer.model.reference import Reference
from lapformer.model.spec import ModelSpec

AIR_TO_FAT_HU = (-1100, -50)  # every CT of a body has some; scanners' padding lies below
LUNG_TO_FAT_HU = (-900, -50)
STORED_SOFT_TISSUE = (850, 1200)  # where soft tissue lies if the offset of 1024 was left in
APPEARANCE_MARGIN = 0.1
SMALL_SHARE = 0.2  # of the smallest in training


def of_the_image(image: Image, slices: Slices, spec: ModelSpec) -> Iterator[str]:
    """What can be told without the network."""
    yield from _modality(image, slices, spec)
    yield from _header(image.geometry, slices, spec)
    yield from _appearance(slices, spec)


def of_the_features(features: np.ndarray, reference: Reference) -> Iterator[str]:
    """`features` is (slices, features), of the slices in which something was found."""
    if reference.features:
        ratio = reference.features.distance(features) / reference.features.limit
        if ratio > 1:
            yield f"it looks unlike the training images to the network ({ratio:.2f} × the limit)"


def of_the_confidence(confidence: float, reference: Reference) -> Iterator[str]:
    if 0 < confidence < reference.confidence_limit:
        yield (
            f"its confidence is {confidence:.2f}, where the validation cases have about "
            f"{reference.typical_confidence:.2f}"
        )


def of_the_sizes(
    sizes: Mapping[int, float], cut: Sequence[int], geometry: Geometry, spec: ModelSpec
) -> Iterator[str]:
    """`sizes` are by class id, in `postprocess.voxel_size`'s unit; `cut` are ids too."""
    reference = spec.reference
    if not reference or reference.sizes_in_ml != (geometry.affine is not None):
        return

    def worded(size: float) -> str:
        rounded = float(f"{size:.4g}")
        return f"{rounded:,g} mL" if reference.sizes_in_ml else f"{100 * size:.2g}% of the image"

    for class_id, seen in reference.sizes.items():
        if sizes[class_id] > seen.limit:
            yield (
                f"{spec.classes[class_id]} is {worded(sizes[class_id])}, and at most "
                f"{worded(seen.most)} in training"
            )
    # One small or absent organ is a finding, and no sign of a wrong input.
    expected = {class_id: seen.least for class_id, seen in reference.sizes.items() if seen.least}
    small = [i for i, least in expected.items() if sizes[i] < SMALL_SHARE * least and i not in cut]
    if 2 * len(small) > len(expected) and any(sizes.values()):
        names = listing(spec.classes[class_id] for class_id in small)
        yield f"missing, or far smaller than in any training case: {names}"


def has_placeholder_header(geometry: Geometry) -> bool:
    """As `np.eye(4)` and a bare SimpleITK image give: 1 mm, no tilt and no position."""
    return geometry.affine is not None and np.array_equal(np.abs(geometry.affine), np.eye(4))


def _modality(image: Image, slices: Slices, spec: ModelSpec) -> Iterator[str]:
    trained = spec.preprocessing
    modality = trained.modalities[0]
    if image.modality and "other" not in (modality, image.modality) and image.modality != modality:
        yield f"the file is {image.modality}, but the model was trained on {modality}"
    elif modality == "CT" and slices.windows[0] == trained.windows[0]:
        sample = slices.stack[0, :: max(1, slices.stack.shape[1] // 8), ::2, ::2]

        def share(bounds: tuple[int, int]) -> float:
            return float(np.mean((sample > bounds[0]) & (sample < bounds[1])))

        problem = "the values are not Hounsfield units, which this CT model expects"
        if share(STORED_SOFT_TISSUE) > 0.1 and share(LUNG_TO_FAT_HU) < 0.005:
            yield f"{problem}: are they still offset by 1024?"
        elif not share(AIR_TO_FAT_HU):
            yield f"{problem}: is it an MR?"
    elif image.geometry.affine is not None and not trained.volumes:
        yield "this is a scan, but the model was trained on pictures"
    elif modality != "CT" and not (spec.reference and spec.reference.is_of_ct) and is_ct(image):
        yield "this is a CT, but the model was not trained on CT"


def _header(geometry: Geometry, slices: Slices, spec: ModelSpec) -> Iterator[str]:
    trained = spec.preprocessing
    if not trained.spacing_mm:
        return
    if geometry.affine is None:
        yield "the image has no spacing or orientation, so the training data's were assumed"
        return
    if spec.reference:
        are_usual = spec.reference.placeholder_headers
    else:  # slices of 1 mm, or as thick as the pixels that they were shrunk to, leave it open
        are_usual = trained.slice_mm in (1, trained.spacing_mm)
    if has_placeholder_header(geometry) and not are_usual:
        yield (
            "its header looks like a placeholder (1 mm voxels at the origin), so its spacing and "
            "orientation are probably wrong; save it with the scan's own affine"
        )
    ratio = np.sqrt(np.prod(slices.size) / np.prod(trained.size))
    if not 1 / 3 < ratio < 3:
        yield f"it is {ratio:.2g} times as wide as the training scans; check its spacing"


def _appearance(slices: Slices, spec: ModelSpec) -> Iterator[str]:
    if not spec.appearance:
        return
    low, high = np.transpose(spec.appearance)
    found = np.array(slices.appearance())  # each channel's mean, then its spread
    if (np.maximum(low - found, found - high) > APPEARANCE_MARGIN).any():
        yield "its brightness or contrast is unlike any training image's"
    elif found[1::2].max() < 0.2 * low[1::2].min():
        yield "it is almost blank"
