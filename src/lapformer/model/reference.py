"""What a model's training data looked like, to tell when a case lies outside it."""

import base64
from functools import cached_property

import numpy as np

from lapformer.config import Config


def pack(values: np.ndarray) -> str:
    """Numbers as one line of text, to three significant digits."""
    return base64.b64encode(values.astype("<f2").tobytes()).decode()


def unpack(text: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text), "<f2").astype(np.float32)


class FeatureRange(Config):
    """A Gaussian over the network's pooled features: a few main directions, and the rest."""

    mean: str
    spread: str
    directions: str
    """(directions, features), packed; unit vectors among the standardised features."""
    variances: tuple[float, ...]
    """Along each direction, and last in all the others together."""
    limit: float = 0.0
    """The `distance` that a case like the training cases stays under."""

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        mean = unpack(self.mean)
        return mean, unpack(self.spread), unpack(self.directions).reshape(-1, len(mean))

    def distance(self, features: np.ndarray) -> float:
        """Mahalanobis's, of the median among a case's slices, which are (slices, features)."""
        mean, spread, directions = self._arrays
        standard = (features - mean) / spread
        along = standard @ directions.T
        rest = np.mean((standard - along @ directions) ** 2, axis=1) / self.variances[-1]
        main = np.sum(along**2 / self.variances[:-1], axis=1)
        others = len(mean) - len(directions)
        return float(np.median(np.sqrt((main + others * rest) / len(mean))))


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
    typical_confidence: float | None = None
    """The median over the validation cases."""
    confidence_limit: float = 0.0
    features: FeatureRange | None = None
