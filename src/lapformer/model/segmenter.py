"""The predictor: an image in, a mask on the same grid out."""

import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from lapformer import io
from lapformer.config import Device, Precision
from lapformer.errors import LapformerError
from lapformer.files import Location, locations
from lapformer.io.image import Image, Mask
from lapformer.model.arrays import image_from_array
from lapformer.model.inference import stream_scores
from lapformer.model.logits import SliceScores
from lapformer.model.outliers import doubts
from lapformer.model.preprocess import Slices
from lapformer.model.runtimes.choice import Runtimes
from lapformer.model.store import Model, open_model
from lapformer.parallel import cores, ordered_map

if TYPE_CHECKING:
    from lapformer.nn.network import LaplacianFormer

MAX_WORKERS = 8


@dataclass(frozen=True, eq=False)
class Prediction(Mask):
    """A mask in the training data's ids, on the input's grid.

    Attributes:
        confidence: The mean Dice that the network expects of its own mask, 0..1.
        uncertainty: If asked for, 255 × (1 − the winning probability) for each voxel, as uint8.
        probabilities: If asked for, (classes, *shape) float32, background first, before cleaning.
    """

    confidence: float = 0.0
    warnings: tuple[str, ...] = ()
    uncertainty: np.ndarray | None = None
    probabilities: np.ndarray | None = None

    def save(self, path: str | Path, format: Literal["dicom-seg"] | None = None) -> None:
        """Write the mask in the format that the suffix names."""
        io.write_mask(self, Path(path), format)


class Segmenter:
    """One model, or the average of several with the same classes."""

    def __init__(
        self, models: Sequence[Model], device: Device = "auto", precision: Precision = "auto"
    ) -> None:
        self.models = list(models)
        self.spec = self.models[0].spec
        if any(list(m.spec.classes.items()) != list(self.classes.items()) for m in self.models):
            raise LapformerError("Models that are averaged must have the same classes and ids.")
        if len({model.spec.preprocessing.axes for model in self.models}) > 1:
            raise LapformerError("Models that are averaged must work in the same slice plane.")
        self._runtimes = [Runtimes(model, device, precision) for model in self.models]

    @property
    def classes(self) -> dict[int, str]:
        """Foreground id to name."""
        return self.spec.classes

    @cached_property
    def network(self) -> "LaplacianFormer":
        """A float32 copy of the (first) network: (B, C, H, W) in −1..1 to logits."""
        return self.models[0].network()

    def predict(
        self,
        image: str | Path | Image | np.ndarray,
        *,
        affine: np.ndarray | None = None,
        spacing_mm: Sequence[float] | None = None,
        uncertainty: bool = False,
        probabilities: bool = False,
    ) -> Prediction:
        """Segment a file, a DICOM folder or an array in real units (HU, or 0..255 for photos).

        An array is a picture, (rows, columns[, channels]), or a volume. With `affine` (voxel to
        RAS mm) a volume may be in any axis order; without, it is (slices, rows, columns) as a
        radiologist views it, with `spacing_mm` in that order.
        """
        if isinstance(image, np.ndarray):
            image = image_from_array(image, affine, spacing_mm, self.spec.preprocessing)
        elif not isinstance(image, Image):
            image = io.read_image(image)
        views = [Slices(image, model.spec.preprocessing) for model in self.models]
        shape, classes = views[0].stack.shape[1:], len(self.classes) + 1
        labels = np.zeros(shape, np.min_scalar_type(classes - 1))
        doubt = np.zeros(shape, np.uint8) if uncertainty else None
        chances = _on_disk((classes, *shape)) if probabilities else None

        def finish(job: tuple[int, tuple[np.ndarray, ...]]) -> np.ndarray:
            index, each_models = job
            members = [
                SliceScores(logits, view.box, shape[1:])
                for logits, view in zip(each_models, views, strict=True)
            ]
            scores = SliceScores.averaged(members)
            scores.draw_labels(labels[index])
            if doubt is not None:
                doubt[index] = (255 * scores.uncertainty()).round()
            if chances is not None:
                chances[:, index] = scores.probabilities()
            return scores.expected_overlap()

        workers = min(cores(), MAX_WORKERS)
        with ThreadPoolExecutor(workers) as pool:
            streams = [
                stream_scores(view, model.spec, runtimes, pool, workers)
                for view, model, runtimes in zip(views, self.models, self._runtimes, strict=True)
            ]
            jobs = enumerate(zip(*streams, strict=True))
            overlap = np.sum(list(ordered_map(pool, finish, jobs, ahead=2 * workers)), axis=0)

        self._clean(labels, image)
        warnings = [*image.notes, *doubts(image, views[0], self.spec)]
        if not labels.any():
            warnings.append("the prediction is empty")
        to_grid = views[0].stacking.to_grid
        return Prediction(
            to_grid(self._in_ids(labels)),
            image.geometry,
            dict(self.classes),
            confidence=_expected_dice(overlap[:, 1:]),
            warnings=tuple(warnings),
            uncertainty=None if doubt is None else to_grid(doubt),
            probabilities=None if chances is None else to_grid(chances),
        )

    def _clean(self, labels: np.ndarray, image: Image) -> None:
        trained, geometry = self.spec.preprocessing, image.geometry
        in_the_same_unit = (geometry.affine is None) == (trained.slice_mm is None)
        if self.spec.cleaning and geometry.is_volume == trained.volumes and in_the_same_unit:
            from lapformer.model.postprocess import clean

            numbers = {id_: number for number, id_ in enumerate(self.classes, start=1)}
            clean(labels, geometry, {numbers[id_]: r for id_, r in self.spec.cleaning.items()})

    def _in_ids(self, labels: np.ndarray) -> np.ndarray:
        ids = np.array([0, *self.classes], np.min_scalar_type(max(self.classes)))
        if np.array_equal(ids, np.arange(len(ids))):
            return labels
        result = labels if ids.dtype == labels.dtype else np.empty(labels.shape, ids.dtype)
        for index, plane in enumerate(labels):
            result[index] = ids.take(plane)
        return result


def load(
    model: Location | Sequence[Location],
    device: Device = "auto",
    precision: Precision = "auto",
) -> Segmenter:
    """Open a model folder, a run, an ONNX file or a ready model; or a list of them, to average."""
    return Segmenter([open_model(name) for name in locations(model)], device, precision)


def _expected_dice(overlap: np.ndarray) -> float:
    inside, total, area = overlap[:, overlap[2] > 0]
    return float(np.mean(2 * inside / (total + area))) if area.size else 0.0


def _on_disk(shape: tuple[int, ...]) -> np.ndarray:
    with tempfile.TemporaryFile() as scratch:
        return np.memmap(scratch, np.float32, "w+", shape=shape)
