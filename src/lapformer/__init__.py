"""Laplacian-Former for CT, MR and photos: train, segment, score and review."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Imported on first use, so that `--help`, `check` and ONNX prediction never wait for torch.
_HOMES = {
    "LaplacianFormer": "nn.network",
    "LapformerError": "errors",
    "check": "checking",
    "compare": "evaluation",
    "demo": "demonstration.verb",
    "evaluate": "evaluation",
    "explain": "explanation.verb",
    "export": "exporting.verb",
    "import_checkpoint": "importing",
    "load": "inference.segmenter",
    "predict": "prediction.verb",
    "read_image": "io",
    "read_mask": "io",
    "train": "training.verb",
    "cross_validate": "training.cross_validation",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lapformer' has no attribute {name!r}")
    return getattr(import_module(f"lapformer.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
