"""Deriving the plan from what one read of the data has gathered."""

import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
import torch

from lapformer.data.labelled import LabelledData, open_labelled
from lapformer.data.splits import by_patient
from lapformer.errors import LapformerError
from lapformer.model.postprocess import candidate_rules
from lapformer.model.spec import ModelSpec, Preprocessing
from lapformer.model.store import Model
from lapformer.nn.architecture import Architecture, Design
from lapformer.nn.network import build_network, seeded
from lapformer.parallel import rank_and_world
from lapformer.training import provenance
from lapformer.training.cache import Cache, build_cache
from lapformer.training.distortions import Symmetry
from lapformer.training.fine_tuning import inherited_labels, inherited_scale
from lapformer.training.grid import choose_preprocessing
from lapformer.training.memory import fitted_to
from lapformer.training.plan import Plan
from lapformer.training.settings import Settings
from lapformer.training.start import Start
from lapformer.training.symmetry import find_symmetry
from lapformer.training.traits import measure_traits

WORKING_SIDE = {"small": 192, "base": 256, "paper": 224}
PATCH_SHARE = 0.8  # of that side, for a training crop
FINE_PATCH_SIDE = 128
BATCH_PIXELS = {"cpu": 125_000, "mps": 400_000, "cuda": 800_000}


def open_training_data(
    path: Path, settings: Settings, splits: Mapping[str, str] | None = None
) -> LabelledData:
    """`splits` are those of a run that has begun, and so needs no new plan."""
    measure = None if splits else partial(measure_traits, plane=settings.plane)
    return open_labelled(path, settings, measure=measure, splits=splits)


def make_plan(
    data: LabelledData,
    settings: Settings,
    device: torch.device,
    cache_folder: Path,
    start: Start | None = None,
    teacher: Model | None = None,
) -> tuple[Plan, Cache]:
    """Plan a run, which takes preprocessing its data."""
    side = WORKING_SIDE[settings.size or "small"]
    spec = _model_spec(data, settings, side, start, teacher)
    cache = build_cache(data, spec, cache_folder)
    trained, recipe = spec.preprocessing, settings.method

    patch = settings.patch or _patch(trained, cache, side)
    world = rank_and_world()[1]
    affordable = BATCH_PIXELS[device.type] // math.prod(patch) // 2 * 2  # even, for two cores
    batch_size = settings.batch_size or world * min(32, max(4, affordable))
    steps, minutes = _budget(settings, cache, trained, batch_size)

    symmetry: Symmetry = "any" if settings.mirror else "none"
    if settings.mirror is None and not trained.volumes:
        symmetry = find_symmetry(cache, list(spec.classes.values()))
    looks = np.array([entry.appearance for entry in cache.entries])
    spec = spec.but(
        appearance=tuple(zip(looks.min(0).tolist(), looks.max(0).tolist(), strict=True))
    )
    if recipe.cleans:
        parts = [entry.parts for entry in cache.entries]
        spec = spec.but(cleaning=candidate_rules(parts, list(spec.classes), trained.volumes))
    with seeded(0):
        network = build_network(spec.architecture)
    parameters = sum(weight.numel() for weight in network.parameters())
    plan = Plan(
        spec=spec.but(provenance=spec.provenance | {"parameters": parameters}),
        cases=data.digests(),
        steps=steps,
        minutes=minutes,
        batch_size=batch_size,
        patch=patch,
        augmentation=_strength(data) if settings.augmentation is None else settings.augmentation,
        symmetry=symmetry,
        shrink=round(float(np.median([entry.shrink for entry in cache.entries])), 2),
    )
    return fitted_to(device, plan, settings), cache


def _model_spec(
    data: LabelledData, settings: Settings, side: float, start: Start | None, teacher: Model | None
) -> ModelSpec:
    trained, labels = choose_preprocessing(data, settings, side), data.labels
    parent = start.model if start and start.is_parent else None
    if teacher:
        if list(teacher.spec.classes) != list(data.classes):
            raise LapformerError("The teacher's class ids differ from the data's.")
        if len(teacher.spec.preprocessing.windows) != len(trained.windows):
            raise LapformerError("The teacher takes another number of channels than the data has.")
        trained = teacher.spec.preprocessing
    elif parent and not (settings.spacing_mm or settings.working_size):
        trained = inherited_scale(trained, parent.spec.preprocessing)
    if parent:
        labels = inherited_labels(labels, parent.spec, trained)

    design = settings.model_dump(include=set(Design.model_fields))
    if start and start.model:
        design = (
            start.model.spec.architecture.model_dump(exclude={"in_channels", "classes"}) | design
        )
    elif start:
        design["backbone"] = "convnext-atto"
    history = {
        "parent": start.origin if start else None,
        "parent_is_encoder": bool(start and start.encoder),
        "teacher": provenance.origin_of(teacher, settings.teacher or "") if teacher else None,
        "trained_on": provenance.trained_on(data, start.model if start else None),
    }
    return ModelSpec(
        architecture=Architecture(
            **design, in_channels=trained.in_channels, classes=len(labels.names) + 1
        ),
        preprocessing=trained,
        classes=labels.names,
        structures=labels.structures,
        background=labels.background,
        channel_names=data.channel_names,
        grid_channel=data.grid_channel,
        provenance=provenance.planned(data, settings) | history,
    )


def _budget(
    settings: Settings, cache: Cache, trained: Preprocessing, batch_size: int
) -> tuple[int | None, float | None]:
    """Steps, or else minutes."""
    if settings.steps or settings.minutes:
        return settings.steps, settings.minutes
    if epochs := settings.epochs or settings.method.epochs:
        return math.ceil(epochs * cache.rows / batch_size), None
    megapixels = cache.rows * math.prod(trained.size) / 1e6
    return None, float(np.clip(round(megapixels / 2), 3, 10))


def _strength(data: LabelledData) -> float:
    """With few patients, a network learns where things were instead of what they look like."""
    patients = len(by_patient(data.split.train))
    return round(float(np.interp(math.log(patients), np.log([20, 300]), [1.5, 1.0])), 2)


def _patch(trained: Preprocessing, cache: Cache, side: float) -> tuple[int, int]:
    if trained.stretch:
        return trained.size
    typical = np.median([entry.size for entry in cache.entries], axis=0)
    whole = math.sqrt(typical.prod())
    # Where fine labels ask for a high resolution, many small crops teach more than a few large.
    wanted = FINE_PATCH_SIDE if whole > 2 * side and not trained.volumes else PATCH_SHARE * side
    typical = typical * min(1, wanted / whole)
    rows, columns = np.clip(np.round(typical / 32), 2, 16).astype(int) * 32
    return int(rows), int(columns)
