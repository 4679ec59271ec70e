"""Laplacian-Former for CT, MR and photos: train, segment, score and review."""

from importlib import import_module
from typing import TYPE_CHECKING

from lapformer.environment import prepare_environment

__version__ = "0.2.0"

prepare_environment()

# Imported on first use, so that `--help`, `check` and ONNX prediction never wait for torch.
_HOMES = {
    "Cancelled": "errors",
    "Comparison": "report.comparison",
    "Evaluation": "report.evaluation",
    "Image": "io.image",
    "LapformerError": "errors",
    "LaplacianFormer": "nn.network",
    "Mask": "io.image",
    "Outcome": "outputs.outcome",
    "Prediction": "model.prediction",
    "Segmenter": "model.segmenter",
    "check": "api.check",
    "compare": "api.compare",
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
    "Cancelled",
    "Comparison",
    "Evaluation",
    "Image",
    "LapformerError",
    "LaplacianFormer",
    "Mask",
    "Outcome",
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
    from lapformer.api.compare import compare
    from lapformer.api.cross_validate import cross_validate
    from lapformer.api.demo import demo
    from lapformer.api.evaluate import evaluate
    from lapformer.api.explain import explain
    from lapformer.api.export import export
    from lapformer.api.import_checkpoint import import_checkpoint
    from lapformer.api.predict import predict
    from lapformer.api.train import train
    from lapformer.errors import Cancelled, LapformerError
    from lapformer.io import read_image, read_mask
    from lapformer.io.image import Image, Mask
    from lapformer.model.prediction import Prediction
    from lapformer.model.segmenter import Segmenter, load
    from lapformer.nn.network import LaplacianFormer
    from lapformer.outputs.outcome import Outcome
    from lapformer.report.comparison import Comparison
    from lapformer.report.evaluation import Evaluation
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'lapformer' has no attribute {name!r}")
        return getattr(import_module(f"lapformer.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
