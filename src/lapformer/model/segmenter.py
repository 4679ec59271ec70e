"""The predictor: an image in, a mask on the same grid out."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from os import PathLike
from threading import Event
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np

from lapformer import io
from lapformer.config import Config, Device, Precision
from lapformer.data.identity import image_digest, was_trained_on
from lapformer.errors import LapformerError, listing
from lapformer.files import Location
from lapformer.io.image import Image
from lapformer.model import outliers
from lapformer.model.arrays import ImageLike, as_image
from lapformer.model.flips import mirrored
from lapformer.model.inference import run_slices, stream_scores
from lapformer.model.logits import SliceScores
from lapformer.model.postprocess import voxel_size
from lapformer.model.prediction import Prediction
from lapformer.model.preprocess import Slices
from lapformer.model.reference import Reference
from lapformer.model.runtimes.choice import Runtimes
from lapformer.model.segmentation import Segmentation
from lapformer.model.store import Model, open_model
from lapformer.model.watcher import Progress, Watcher
from lapformer.parallel import cores, ordered_map

if TYPE_CHECKING:
    from lapformer.nn.network import LaplacianFormer

MAX_WORKERS = 8
USUAL_CONFIDENCE = 0.85  # of a model that stores none
LOW_BY = 0.07  # this far under the usual confidence, a scan's flips are tried


class _Machine(Config):
    device: Device
    precision: Precision


class Segmenter:
    """One model, or the average of several with the same classes."""

    def __init__(
        self, models: Sequence[Model], device: Device = "auto", precision: Precision = "auto"
    ) -> None:
        if not isinstance(models, list | tuple) or not all(isinstance(m, Model) for m in models):
            raise LapformerError("Open a model with `lapformer.load`, which gives a Segmenter.")
        _Machine.checked({"device": device, "precision": precision}, "Bad option")
        self.models, self.device, self.precision = list(models), device, precision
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
    def network(self) -> LaplacianFormer:
        """A float32 copy of the (first) network: (B, C, H, W) in −1..1 to logits."""
        return cast("LaplacianFormer", self.models[0].network())

    def predict(
        self,
        image: ImageLike,
        *,
        affine: np.ndarray | None = None,
        spacing_mm: Sequence[float] | None = None,
        clean: bool = True,
        largest_part: bool | Sequence[str] = False,
        uncertainty: bool = False,
        probabilities: bool | Literal["packed"] = False,
        progress: Progress | None = None,
        cancel: Event | None = None,
    ) -> Prediction:
        """Segment a file, a DICOM folder, a nibabel, SimpleITK or Pillow image, or an array.

        An array is in real units (HU, or 0..255 for photos). It is a picture, (rows, columns[,
        channels]), or a volume. With `affine` (voxel to RAS mm) a volume may be in any axis order;
        without, it is (slices, rows, columns) as a radiologist views it, with `spacing_mm` in that
        order.

        Args:
            clean: Apply the model's cleaning rules.
            largest_part: Keep only the largest part of every class, or of those named.
            probabilities: "packed" keeps them in a few megabytes, as `packed_probabilities`.
            progress: Called with the slices done and their total.
            cancel: Once it is set, `Cancelled` is raised within a few slices.
        """
        largest = self.regions_named(largest_part)
        image = as_image(image, affine, spacing_mm, self.spec.preprocessing)
        if len(self.frames_of(image)) > 1:
            raise LapformerError(
                f"The image has {len(image.array)} channels or frames, and the model takes one. "
                "For a cine, give `lapformer.predict` an `out`, or predict each of `frames_of`."
            )
        segmentation = self.segment(image, probabilities, Watcher(progress, cancel))
        if clean:
            segmentation.clean(self.spec.cleaning)
        for ids in largest:
            segmentation.keep_largest(ids)
        prediction = segmentation.prediction(uncertainty)
        provenances = [model.spec.provenance for model in self.models]
        return replace(
            prediction,
            warnings=tuple(self._warnings(segmentation, prediction)),
            trained_on=was_trained_on(image_digest(image), provenances),
            class_choices=tuple(self.spec.provenance.get("class_choices", ())),
        )

    def segment(
        self,
        image: Image,
        probabilities: bool | Literal["packed"] = False,
        watcher: Watcher | None = None,
    ) -> Segmentation:
        """The network's part of `predict`, before any cleaning."""
        views = [Slices(image, model.spec.preprocessing) for model in self.models]
        shape, classes = views[0].stack.shape[1:], len(self.classes) + 1
        numbers, doubt = np.zeros(shape, np.uint8), np.zeros(shape, np.uint8)
        kept: np.ndarray | io.PackedProbabilities | None = None
        if probabilities == "packed":
            kept = io.PackedProbabilities(classes, shape[0], views[0].stacking.to_grid)
        elif probabilities:
            kept = np.zeros((classes, *shape), np.float32)

        def finish(job: tuple[int, tuple[np.ndarray, ...]]) -> np.ndarray:
            index, each_models = job
            members = [
                SliceScores(logits, view.box, shape[1:])
                for logits, view in zip(each_models, views, strict=True)
            ]
            scores = SliceScores.averaged(members)
            sums = np.zeros((3, classes))
            for rows, band in scores.bands():
                band.draw(numbers[index, rows], doubt[index, rows])
                sums += band.expected_overlap()
            if isinstance(kept, np.ndarray):
                kept[:, index] = scores.probabilities()
            elif kept is not None:
                kept.put(index, scores.probabilities(quickly=True))
            return sums

        workers, overlap = min(cores(), MAX_WORKERS), np.zeros((3, classes))
        features: list[list[np.ndarray]] = [[] for _ in self.models]
        with ThreadPoolExecutor(workers) as pool:
            streams = [
                stream_scores(view, runtimes.model.spec, runtimes, pool, workers, found)
                for view, runtimes, found in zip(views, self._runtimes, features, strict=True)
            ]
            jobs = enumerate(zip(*streams, strict=True))
            for done, sums in enumerate(ordered_map(pool, finish, jobs, 2 * workers), start=1):
                overlap += sums
                if watcher:
                    watcher.tell(done, shape[0])
        pooled = np.array(features[0]) if features[0] else None
        return Segmentation(
            image, views[0], self.spec.labels, numbers, doubt, overlap, pooled, kept
        )

    def run_slices(
        self, slices: Slices, indices: list[int]
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The (first) model's logits and features for some working slices."""
        return run_slices(slices, self.spec, self._runtimes[0], indices)

    def frames_of(self, image: Image) -> list[Image]:
        """A cine's frames, to be segmented one by one. Any other image is its only frame."""
        return io.time_frames(image) if len(self.spec.preprocessing.windows) == 1 else [image]

    def regions_named(self, wanted: bool | Sequence[str]) -> list[tuple[int, ...]]:
        """The ids of all classes or structures, of none, or of those named."""
        labels = self.spec.labels
        if isinstance(wanted, bool):
            return list(labels.regions.values()) if wanted else []
        return [self.region_named(name)[1] for name in np.atleast_1d(wanted).tolist()]

    def region_named(self, wanted: str | int) -> tuple[str, tuple[int, ...]]:
        """The model's name and ids for a class or structure, which is given by its name or id."""
        labels = self.spec.labels
        found = labels.ids_of(str(wanted))
        for name, ids in labels.regions.items():
            if ids == found or (
                not found and [str(wanted)] == [str(labels.stored_id(i)) for i in ids]
            ):
                return name, ids
        names = listing(labels.regions, 20)
        raise LapformerError(f"The model has no class {wanted!r}. It has: {names}.")

    def _warnings(self, segmentation: Segmentation, prediction: Prediction) -> Iterator[str]:
        image, slices, spec = segmentation.image, segmentation.slices, self.spec
        symptoms = list(self._warnings_of_the_result(segmentation, prediction))
        yield from image.notes
        yield from outliers.of_the_image(image, slices, spec)
        reference = spec.reference or Reference()
        usual = reference.typical_confidence or USUAL_CONFIDENCE
        # A network can be sure of the few organs that it finds in a mirrored scan.
        if spec.preprocessing.volumes and (symptoms or prediction.confidence < usual - LOW_BY):
            found, sizes = segmentation.found_in, reference.usual_sizes(self.classes)
            yield from mirrored(
                image, slices, found, sizes, lambda *some: self.run_slices(*some)[0]
            )
        yield from symptoms

    def _warnings_of_the_result(
        self, segmentation: Segmentation, prediction: Prediction
    ) -> Iterator[str]:
        image, spec = segmentation.image, self.spec
        reference = spec.reference or Reference()
        if not segmentation.found_in.size:
            yield "the prediction is empty"
        if (features := segmentation.features_where_found()) is not None:
            yield from outliers.of_the_features(features, reference)
        unit = voxel_size(image.geometry)
        sizes = {class_id: voxels * unit for class_id, voxels in segmentation.voxels().items()}
        yield from outliers.of_the_sizes(sizes, prediction.cut_ids, image.geometry, spec)
        yield from outliers.of_the_confidence(prediction.confidence, reference)


def load(
    model: Location | Sequence[Location], device: Device = "auto", precision: Precision = "auto"
) -> Segmenter:
    """Open a model folder, a run, an ONNX file or a ready model; or a list of them, to average."""
    return Segmenter([open_model(name) for name in model_names(model)], device, precision)


def model_names(model: object) -> list[Location]:
    names: list[Any] = list(model) if isinstance(model, list | tuple) else [model]
    if not names or not all(isinstance(name, str | PathLike) for name in names):
        raise LapformerError(
            f"A model is a path or a ready model's name, or a list of them, not {model!r:.60}."
        )
    return names
