"""What a model records of its making. It holds no path and no case's name."""

import datetime
import platform
from pathlib import Path
from typing import Any

import torch

from lapformer import __version__
from lapformer.data import identity
from lapformer.data.labelled import LabelledData
from lapformer.data.splits import by_patient
from lapformer.model.store import Model, ready_models
from lapformer.parallel import cores, rank_and_world
from lapformer.training.plan import Plan
from lapformer.training.settings import Settings


def origin_of(model: Model, name: str) -> dict[str, str]:
    """A model as its heirs name it. Its credit and terms include those that it inherited."""
    facts = model.spec.provenance
    if Path(name).exists() and name not in ready_models():  # a path may name people and places
        name = f"an earlier model{f' of {date}' if (date := facts.get('date')) else ''}"
    sources = [facts, facts.get("parent") or {}, facts.get("teacher") or {}]
    return {"name": name} | {
        key: "; ".join(dict.fromkeys(source[key] for source in sources if source.get(key)))
        for key in ("credit", "terms")
    }


def planned(data: LabelledData, settings: Settings) -> dict[str, Any]:
    """What is known before the first step."""
    split = data.split
    return {
        "lapformer": __version__,
        "torch": str(torch.__version__),
        "size": settings.size,
        "recipe": settings.recipe,
        **settings.method.description,
        "learning_rate": settings.learning_rate,
        "preset": settings.preset,
        "class_choices": list(settings.classes or ()),
        "seed": settings.seed,
        "training_cases": len(split.train),
        "validation_cases": len(split.val),
        "test_cases": len(split.test),
        "training_patients": len(by_patient(split.train)),
        "validation_patients": len(by_patient(split.val)),
        "split": split.origin,
        "patients_from": data.dataset.patients_from,
    }


def trained_on(data: LabelledData, parent: Model | None) -> list[dict[str, str]]:
    digests = (data.facts[case.name].image_digest for case in data.split.train)
    return identity.trained_on(digests, parent.spec.provenance if parent else None)


def finished(plan: Plan, device: torch.device, steps: int, seconds: float) -> dict[str, Any]:
    return {
        "date": datetime.date.today().isoformat(),
        "hardware": _hardware(device),
        "precision": "bf16" if plan.bf16 else "float32",
        "batch_size": plan.batch_size,
        "patch": list(plan.patch),
        "augmentation_strength": plan.augmentation,
        "symmetry": plan.symmetry,
        "steps": steps,
        "seconds": round(seconds, 1),
    }


def _hardware(device: torch.device) -> str:
    world = rank_and_world()[1]
    if device.type == "cuda":
        return f"{world} × {torch.cuda.get_device_name(device)}"
    if device.type == "mps":
        return "an Apple GPU"
    count = cores() * world
    return f"{count} {platform.machine()} CPU {'core' if count == 1 else 'cores'}"
