"""The plan: every choice made from the data and the hardware, frozen when a run starts."""

import math
from pathlib import Path
from typing import Literal

import numpy as np
import psutil
import torch
from pydantic import AliasChoices, Field

from lapformer import __version__
from lapformer.config import Config
from lapformer.data.labelled import LabelledData
from lapformer.errors import LapformerError
from lapformer.hardware import uses_bf16
from lapformer.io.orientation import plane_of
from lapformer.model.postprocess import choose_cleaning
from lapformer.model.spec import Cleaning, ModelSpec, Preprocessing
from lapformer.model.store import Model
from lapformer.nn.architecture import Architecture, Design
from lapformer.nn.network import build_network, seeded
from lapformer.parallel import rank_and_world
from lapformer.training.cache import Cache, build_cache
from lapformer.training.preprocessing import derive_preprocessing
from lapformer.training.settings import Settings

WORKING_SIDE = {"small": 192, "base": 256, "paper": 224}
PATCH_SHARE, MIN_PATCH_SIDE = 0.78, 128
BATCH_PIXELS = {"cpu": 128_000, "mps": 400_000, "cuda": 800_000}
CPU_ACTIVATION_BYTES = 1 << 30  # more only overflows the caches, and is slower


class Plan(Config):
    format_version: Literal[1] = 1
    spec: ModelSpec = Field(validation_alias=AliasChoices("spec", "info"))
    cases: dict[str, str]
    """Each case's split and content, to notice changed data by."""
    steps: int | None
    minutes: float | None
    batch_size: int
    micro_batch: int
    patch: tuple[int, int]
    augmentation: float
    mirror: bool
    bf16: bool

    def describe(self, settings: Settings) -> dict[str, str]:
        trained, network = self.spec.preprocessing, self.spec.architecture
        splits = [value.split(":")[0] for value in self.cases.values()]
        windows = dict.fromkeys(
            f"{modality if modality != 'other' else 'values'}, "
            + (f"{window[0]:g} to {window[1]:g}" if window else "scaled image by image")
            for modality, window in zip(trained.modalities, trained.windows, strict=True)
        )
        grid = f"{'' if trained.stretch else 'about '}{trained.size[0]}×{trained.size[1]} pixels"
        grid += f" of {trained.spacing_mm:g} mm" if trained.spacing_mm else ""
        grid += ", cropped to the body" if trained.crop_to_body else ""
        if trained.volumes:
            step = f" {trained.slice_mm:g} mm apart" if trained.slice_mm else ""
            grid += (
                f"; {plane_of(trained.axes)} slices{step}, {len(set(trained.neighbours))} at a time"
            )
        return {
            "Cases": f"{splits.count('train')} to train on, {splits.count('val')} to validate",
            "Classes": ", ".join(f"{id_}={name}" for id_, name in self.spec.classes.items()),
            "Channels": f"{len(trained.windows)}: {'; '.join(windows)}",
            "Working grid": grid,
            "Network": f"{settings.size} ({network.variant}), widths {network.widths}",
            "Recipe": f"{settings.recipe}, {self.batch_size} crops of {self.patch[0]}×"
            f"{self.patch[1]} a step, {'bf16' if self.bf16 else 'float32'}"
            + (", with flips" if self.mirror else ""),
            "Budget": f"{self.steps} steps" if self.steps else f"{self.minutes:g} minutes",
        }


def make_plan(
    data: LabelledData,
    settings: Settings,
    device: torch.device,
    cache_folder: Path,
    source: Model | None = None,
    teacher: Model | None = None,
) -> tuple[Plan, Cache]:
    """Plan a run, which takes preprocessing its data. `source` is the model to fine-tune."""
    spec = _model_spec(data, settings, source, teacher)
    cache = build_cache(data, spec, cache_folder)
    if any(entry.outside for entry in cache.entries) and not teacher:  # labels beyond the body
        spec = spec.but(preprocessing=spec.preprocessing.but(crop_to_body=False))
        cache = build_cache(data, spec, cache_folder)

    trained, recipe = spec.preprocessing, settings.method
    patch = settings.patch or _patch(trained, cache, WORKING_SIDE[settings.size or "small"])
    world = rank_and_world()[1]
    affordable = BATCH_PIXELS[device.type] // math.prod(patch)
    batch_size = settings.batch_size or world * min(32, max(4, affordable))
    bf16 = uses_bf16(device, settings.precision)
    epochs = settings.epochs
    if not (epochs or settings.minutes or settings.steps):
        epochs = recipe.epochs
    steps = math.ceil(epochs * cache.rows / batch_size) if epochs else settings.steps
    megapixels = cache.rows * math.prod(trained.size) / 1e6
    minutes = None if steps else settings.minutes or float(np.clip(round(megapixels / 2), 3, 10))

    mirror = settings.mirror
    if mirror is None:
        mirror = not trained.volumes and _keeps_to_no_side(cache)
    looks = np.array([entry.appearance for entry in cache.entries])
    spec = spec.but(
        flips=("top-bottom", "left-right", "both")
        if mirror and not (trained.volumes or recipe.predicts_plainly)
        else (),
        cleaning={} if recipe.predicts_plainly else _cleaning(cache, spec),
        appearance=tuple(zip(looks.min(axis=0).tolist(), looks.max(axis=0).tolist(), strict=True)),
    )
    plan = Plan(
        spec=spec,
        cases=data.digests(),
        steps=steps,
        minutes=minutes,
        batch_size=batch_size,
        micro_batch=settings.micro_batch
        or _micro_batch(max(1, batch_size // world), patch, spec.architecture, bf16, device),
        patch=patch,
        augmentation=_strength(data) if settings.augmentation is None else settings.augmentation,
        mirror=mirror,
        bf16=bf16,
    )
    return plan, cache


def _model_spec(
    data: LabelledData, settings: Settings, source: Model | None, teacher: Model | None
) -> ModelSpec:
    trained = derive_preprocessing(data, settings, WORKING_SIDE[settings.size or "small"])
    if teacher:
        if list(teacher.spec.classes) != list(data.classes):
            raise LapformerError("The teacher's class ids differ from the data's.")
        if len(teacher.spec.preprocessing.windows) != len(trained.windows):
            raise LapformerError("The teacher takes another number of channels than the data has.")
        trained = teacher.spec.preprocessing
    design = settings.model_dump(include=set(Design.model_fields))
    if source:
        design = source.spec.architecture.model_dump(exclude={"in_channels", "classes"})
        # Its weights are worth most on images that look as its own did.
        before, overrides = source.spec.preprocessing, (settings.window, settings.spacing_mm)
        alike = before.modalities == trained.modalities and before.axes == trained.axes
        alike &= before.volumes == trained.volumes and before.stretch == trained.stretch
        scale = (before.spacing_mm or 1) / (trained.spacing_mm or 1)
        if alike and not teacher and not any((*overrides, settings.working_size)):
            kept = {"size": before.size, "spacing_mm": before.spacing_mm}
            trained = trained.but(**kept) if 2 / 3 < scale < 3 / 2 else trained
    architecture = Architecture(
        **design, in_channels=trained.in_channels, classes=len(data.classes) + 1
    )
    provenance = {
        "lapformer": __version__,
        "torch": str(torch.__version__),
        "recipe": settings.recipe,
        "preset": settings.preset,
        "seed": settings.seed,
        "training_cases": len(data.split.train),
    }
    return ModelSpec(
        architecture=architecture,
        preprocessing=trained,
        classes=data.classes,
        provenance=provenance,
    )


def _strength(data: LabelledData) -> float:
    """With few patients, a network learns where things were instead of what they look like."""
    patients = len({case.patient for case in data.split.train})
    return round(float(np.interp(math.log(patients), np.log([20, 300]), [1.5, 1.0])), 2)


def _patch(trained: Preprocessing, cache: Cache, side: int) -> tuple[int, int]:
    if trained.stretch:
        return trained.size
    typical = np.median([entry.size for entry in cache.entries], axis=0)
    if trained.crop_to_body:  # the rim of a body is seldom labelled, and costs as much as the rest
        typical = typical * min(1, max(PATCH_SHARE, MIN_PATCH_SIDE / math.sqrt(typical.prod())))
    typical = typical * min(1, side / math.sqrt(typical.prod()))
    rows, columns = np.clip(np.round(typical / 32), 2, 16).astype(int) * 32
    return int(rows), int(columns)


def _micro_batch(
    batch: int, patch: tuple[int, int], network: Architecture, bf16: bool, device: torch.device
) -> int:
    """The batch in as few equal pieces as fit, by a count of the numbers kept for the gradient."""
    with seeded(0):
        per_pixel = build_network(network).activations_per_pixel()
    needed = per_pixel * math.prod(patch) * (3 if bf16 else 4)
    if device.type == "cuda":
        room = torch.cuda.mem_get_info(device)[0] // 2
    else:
        room = min(psutil.virtual_memory().available // 3, CPU_ACTIVATION_BYTES)
    return math.ceil(batch / math.ceil(batch / max(1, room // needed)))


def _keeps_to_no_side(cache: Cache) -> bool:
    """Whether each class is central on average. A left lung is not, and must never be mirrored."""
    places: dict[int, list[np.ndarray]] = {}
    for entry in cache.entries:
        for number, points in entry.points.items():
            places.setdefault(number, []).append(points[:, 1:].mean(axis=0) / entry.size - 0.5)
    return all(np.abs(np.mean(found, axis=0)).max() < 0.06 for found in places.values())


def _cleaning(cache: Cache, spec: ModelSpec) -> dict[int, Cleaning]:
    return {
        class_id: choose_cleaning(
            [entry.parts[number] for entry in cache.entries if number in entry.parts],
            spec.preprocessing.volumes,
        )
        for number, class_id in enumerate(spec.classes, start=1)
    }
