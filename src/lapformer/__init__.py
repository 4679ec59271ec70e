"""Laplacian-Former for CT, MR and photos: train, segment, score and review."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

# Imported on first use, so that `--help`, `check` and ONNX prediction never wait for torch.
_HOMES = {
    "LapformerError": "errors",
    "LaplacianFormer": "nn.network",
    "Prediction": "model.segmenter",
    "Segmenter": "model.segmenter",
    "check": "api.check",
    "compare": "api.evaluate",
    "cross_validate": "api.cross_validate",
    "demo": "api.demo",
    "evaluate": "api.evaluate",
    "explain": "api.explain",
    "export": "api.export",
    "import_checkpoint": "api.import_checkpoint",
    "load": "model.segmenter",
    "predict": "api.predict",
    "read_image": "io",
    "read_mask": "io",
    "train": "api.train",
}
__all__ = [
    "LapformerError",
    "LaplacianFormer",
    "Prediction",
    "Segmenter",
    "check",
    "compare",
    "cross_validate",
    "demo",
    "evaluate",
    "explain",
    "export",
    "import_checkpoint",
    "load",
    "predict",
    "read_image",
    "read_mask",
    "train",
]

if TYPE_CHECKING:
    from lapformer.api.check import check
    from lapformer.api.cross_validate import cross_validate
    from lapformer.api.demo import demo
    from lapformer.api.evaluate import compare, evaluate
    from lapformer.api.explain import explain
    from lapformer.api.export import export
    from lapformer.api.import_checkpoint import import_checkpoint
    from lapformer.api.predict import predict
    from lapformer.api.train import train
    from lapformer.errors import LapformerError
    from lapformer.io import read_image, read_mask
    from lapformer.model.segmenter import Prediction, Segmenter, load
    from lapformer.nn.network import LaplacianFormer
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'lapformer' has no attribute {name!r}")
        return getattr(import_module(f"lapformer.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
