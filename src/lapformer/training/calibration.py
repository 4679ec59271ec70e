"""After training: which cleaning rules to keep, and what the training data looked like."""

import math
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from lapformer.data.dataset import Case
from lapformer.data.labelled import LabelledData
from lapformer.groups import collected
from lapformer.io.image import Geometry, Image, Mask
from lapformer.io.orientation import Stacking
from lapformer.labels import IGNORED
from lapformer.model.flips import evenly, overlaps_of
from lapformer.model.logits import expected_dice
from lapformer.model.outliers import has_placeholder_header
from lapformer.model.postprocess import (
    Cleaning,
    Edit,
    Parts,
    candidate_rules,
    measure_parts,
    voxel_size,
)
from lapformer.model.prediction import Prediction
from lapformer.model.preprocess import Slices
from lapformer.model.reference import FeatureRange, Reference, SizeRange, pack
from lapformer.model.segmenter import Segmenter
from lapformer.model.spec import ModelSpec
from lapformer.model.store import Model
from lapformer.parallel import cores

MIN_CASES = 3  # for a range of anything
SAMPLED_PIXELS = 4_000_000  # of the training images, for the network to look at: a few seconds
SAMPLED_VOXELS = 300_000_000  # the same, for reading them
SAMPLED_CASES = 200
SLICES_PER_CASE = 6
FOLDS = 5
COVERAGE = 0.995  # of cases like the training cases, to lie inside a limit
CONFIDENCE_MARGIN = 0.05
MAX_WORKERS = 4


def calibrate(model: Model, data: LabelledData) -> ModelSpec:
    """The spec of a model that was trained on `data`, with its rules and reference made anew."""
    spec = model.spec.but(cleaning=rules_for(model.spec, data))
    calibration = Calibration(Segmenter([Model(spec, model.weights, model.graph)]), data, effort=5)
    for case in data.split.val:
        calibration.predict(case.name, *data.load(case))
    return calibration.spec()


def rules_for(spec: ModelSpec, data: LabelledData) -> dict[int, Cleaning]:
    """The candidates, as the plan of a new run would have them."""

    def parts_of(case: Case) -> dict[int, Parts]:
        mask = data.load(case)[1]
        numbers = spec.labels.encode(
            spec.preprocessing.stacking(mask.geometry).to_stack(mask.array)
        )
        return measure_parts(numbers, mask.geometry)

    with ThreadPoolExecutor(min(cores(), MAX_WORKERS)) as pool:
        parts = list(pool.map(parts_of, data.split.train))
    return candidate_rules(parts, list(spec.classes), spec.preprocessing.volumes)


@dataclass(frozen=True)
class _Cleaned:
    """A validation case that cleaning changed, small enough to keep until the rules are chosen."""

    deflated_numbers: bytes
    shape: tuple[int, ...]
    stacking: Stacking
    geometry: Geometry
    edits: list[Edit]


class Calibration:
    """Predicts each validation case once, and learns from that. The spec holds the candidates."""

    def __init__(self, segmenter: Segmenter, data: LabelledData, effort: int = 1) -> None:
        """`effort` multiplies the number of training cases that the reference is taken from."""
        self._segmenter, self._data, self._effort = segmenter, data, effort
        self._confidences: list[float] = []
        self._features: list[np.ndarray] = []
        self._dice_gains: list[tuple[tuple[int, str], float]] = []
        self._cleaned: dict[str, _Cleaned] = {}

    def predict(self, name: str, image: Image, truth: Mask) -> Prediction:
        """The case's mask under all the candidate rules. Several threads may call this at once."""
        spec = self._segmenter.spec
        segmentation = self._segmenter.segment(image)
        segmentation.clean(spec.cleaning)
        self._confidences.append(segmentation.confidence())
        if (features := segmentation.features_where_found()) is not None:
            self._features.append(features)
        if edits := segmentation.edits:
            numbers, stacking = segmentation.numbers, segmentation.slices.stacking
            labels = replace(spec.labels, ignore=self._data.labels.ignore)
            true_numbers = labels.encode(stacking.to_stack(truth.array)).ravel()
            for edit in edits:
                gain = _dice_gain(edit, numbers.ravel(), true_numbers)
                self._dice_gains.append(((edit.number, edit.rule), gain))
            deflated = zlib.compress(numbers.data, 1)
            self._cleaned[name] = _Cleaned(deflated, numbers.shape, stacking, image.geometry, edits)
        return segmentation.prediction()

    def spec(self) -> ModelSpec:
        """With the rules that did no harm, and the reference."""
        spec, harmful, rules = self._segmenter.spec, self._harmful(), {}
        for number, class_id in enumerate(spec.classes, start=1):
            candidate = spec.cleaning.get(class_id, Cleaning()).model_dump()
            rule = Cleaning(**{k: v for k, v in candidate.items() if (number, k) not in harmful})
            if rule != Cleaning():
                rules[class_id] = rule
        return spec.but(cleaning=rules, reference=self._reference())

    def revised(self, name: str) -> Mask | None:
        """A case's mask without the rules that were dropped; None if that changes nothing."""
        case, harmful = self._cleaned.get(name), self._harmful()
        undone = [e for e in case.edits if (e.number, e.rule) in harmful] if case else []
        if not case or not undone:
            return None
        numbers = np.frombuffer(zlib.decompress(case.deflated_numbers), np.uint8).copy()
        for edit in reversed(undone):
            numbers[edit.voxels] = edit.before
        labels = self._segmenter.spec.labels
        ids = case.stacking.to_grid(labels.decode(numbers.reshape(case.shape)))
        return Mask.of(ids, case.geometry, labels)

    def _harmful(self) -> set[tuple[int, str]]:
        """The class numbers and rules that lowered their class's mean Dice."""
        gains = collected(self._dice_gains)
        return {rule for rule, each in gains.items() if math.fsum(each) < 0}

    def _reference(self) -> Reference:
        facts = [self._data.survey.facts[case.name] for case in self._data.split.train]
        in_ml = facts[0].geometry.affine is not None
        alike = [each for each in facts if (each.geometry.affine is not None) == in_ml]
        sizes = {}
        for class_id in self._segmenter.classes:
            seen = np.array(
                [f.class_voxels.get(class_id, 0) * voxel_size(f.geometry) for f in alike]
            )
            if np.count_nonzero(seen) >= MIN_CASES:
                limit = max(2 * seen.max(), upper_limit(seen[seen > 0]))
                sizes[class_id] = SizeRange(least=seen.min(), most=seen.max(), limit=limit)
        features, training_confidences = self._training_sample()
        reference = Reference(
            sizes=sizes,
            sizes_in_ml=in_ml,
            placeholder_headers=any(has_placeholder_header(each.geometry) for each in facts),
            is_of_ct=self._data.modalities[0] == "CT",
            features=fit_features(features, self._features),
        )
        confidences = np.sort([each for each in self._confidences if each])
        if len(confidences) >= MIN_CASES:
            limit = 1 - upper_limit(1.001 - confidences) - CONFIDENCE_MARGIN
            reference = reference.but(confidence_limit=max(0.0, round(limit, 4)))
        typical = np.median(confidences if len(confidences) else training_confidences)
        return reference.but(typical_confidence=round(float(typical), 4))

    def _training_sample(self) -> tuple[list[np.ndarray], list[float]]:
        """Some training cases' (slices, features) and confidence, from slices that hold a class."""
        cases, trained = self._data.split.train, self._segmenter.spec.preprocessing
        pixels = math.prod(trained.size) * (SLICES_PER_CASE if trained.volumes else 1)
        voxels = np.median(
            [math.prod(self._data.survey.facts[c.name].geometry.shape) for c in cases]
        )
        affordable = min(SAMPLED_PIXELS // pixels, int(SAMPLED_VOXELS / voxels), SAMPLED_CASES)
        count = self._effort * max(FOLDS, affordable)
        width = self._segmenter.spec.architecture.generic_features

        def look_at(position: int) -> tuple[np.ndarray | None, float]:
            image, mask = self._data.load(cases[position])
            slices = Slices(image, trained)
            highest = slices.stacking.to_stack(mask.array).max(axis=(1, 2))
            own = np.flatnonzero(highest) if highest.any() else np.arange(highest.size)
            chosen = evenly(np.unique(own // slices.group), SLICES_PER_CASE)
            logits, features = self._segmenter.run_slices(slices, chosen)
            return features, expected_dice(np.sum(overlaps_of(logits, slices), axis=0))

        with ThreadPoolExecutor(min(cores(), MAX_WORKERS)) as pool:
            found = list(pool.map(look_at, evenly(np.arange(len(cases)), count)))
        features = [each[:, :width] for each, _ in found if each is not None]
        return features, [confidence for _, confidence in found]


def upper_limit(values: np.ndarray) -> float:
    """What one more such positive value stays under, by a log-normal. Few values set it wide."""
    logs, count = np.log(values), len(values)
    reach = stdtrit(count - 1, COVERAGE) * math.sqrt(1 + 1 / count)
    return max(float(np.exp(logs.mean() + reach * logs.std(ddof=1))), np.quantile(values, 0.98))


def fit_features(
    training: Sequence[np.ndarray], validation: Sequence[np.ndarray]
) -> FeatureRange | None:
    """Each case is (slices, features). The limit comes from cases that a fit was made without."""
    if len(training) < FOLDS:
        return None
    distances = []
    for fold in range(FOLDS):
        others = _gaussian([case for at, case in enumerate(training) if at % FOLDS != fold])
        distances += [others.distance(case) for case in training[fold::FOLDS]]
    limit, fit = upper_limit(np.maximum(distances, 0.1)), _gaussian(training)
    if validation:  # it may come from another clinic or year, and is still the model's business
        limit = max(limit, np.quantile([fit.distance(case) for case in validation], 0.98))
    return fit.but(limit=round(float(limit), 3))


def _gaussian(cases: Sequence[np.ndarray]) -> FeatureRange:
    features = np.concatenate(cases).astype(np.float64)
    count, width = features.shape
    mean, spread = features.mean(axis=0), features.std(axis=0)
    # A feature that hardly varies in a small sample, or by less than rounding, must not decide.
    spread = np.maximum(np.hypot(spread, 0.3 * np.median(spread)), 0.01 * np.abs(mean) + 1e-3)
    standard = (features - mean) / spread
    variances, directions = np.linalg.eigh(standard.T @ standard / count)
    ridge = max(0.03, 0.1 * width / count)
    whitening = directions / np.sqrt(variances.clip(0) + ridge) / spread[:, None]
    return FeatureRange(mean=pack(mean), whitening=pack(whitening))


def _dice_gain(edit: Edit, cleaned: np.ndarray, truth: np.ndarray) -> float:
    """The Dice of the edit's class, less what it would be without the edit. Arrays are flat."""
    predicted, labelled = (cleaned == edit.number) & (truth != IGNORED), truth == edit.number

    def dice() -> float:
        both = np.count_nonzero(predicted & labelled)
        total = np.count_nonzero(predicted) + np.count_nonzero(labelled)
        return float(2 * both / total) if total else 0.0

    with_edit = dice()
    predicted[edit.voxels] = (edit.before == edit.number) & (truth[edit.voxels] != IGNORED)
    return with_edit - dice()
