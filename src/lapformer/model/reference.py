"""What a model's training data looked like, to tell when a case lies outside it."""

import base64
from collections.abc import Iterable

import numpy as np

from lapformer.config import Config


def pack(values: np.ndarray) -> str:
    """Numbers as one line of text, to three significant digits."""
    return base64.b64encode(values.astype("<f2").tobytes()).decode()


def unpack(text: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text), "<f2").astype(np.float32)


class FeatureRange(Config):
    """A Gaussian over the first of the network's pooled features. Its arrays are packed."""

    mean: str
    whitening: str
    """(features, features): takes the training images' covariance to the identity."""
    limit: float = 0.0
    """The `distance` that a case like the training cases stays under."""

    def distance(self, features: np.ndarray) -> float:
        """Mahalanobis's, of the median among a case's slices, which are (slices, features)."""
        mean = unpack(self.mean)
        white = (features[:, : len(mean)] - mean) @ unpack(self.whitening).reshape(len(mean), -1)
        return float(np.median(np.sqrt(np.mean(white**2, axis=1))))


class SizeRange(Config):
    """One class's size, in mL or as a share of the image."""

    least: float
    """In any training case; 0 if one lacks the class."""
    most: float
    limit: float
    """Above this, the size is no longer that of a large patient or lesion."""


class Reference(Config):
    sizes: dict[int, SizeRange] = {}  # noqa: RUF012
    sizes_in_ml: bool = False
    placeholder_headers: bool = False
    """Training scans had such headers too, so they are nothing to warn of."""
    is_of_ct: bool = False
    """The training scans were CT, even if `--modality` had them scaled as something else."""
    typical_confidence: float | None = None
    """The median over the validation cases; without any, over some training cases."""
    confidence_limit: float = 0.0
    features: FeatureRange | None = None

    def usual_sizes(self, ids: Iterable[int]) -> np.ndarray:
        """The geometric middle of each class's range, which one giant sways little; or 0."""
        ranges = (self.sizes.get(class_id) for class_id in ids)
        return np.sqrt([seen.least * seen.most if seen else 0 for seen in ranges])
