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

if TYPE_CHECKING:
    from lapformer.api.check import check as check
    from lapformer.api.compare import compare as compare
    from lapformer.api.cross_validate import cross_validate as cross_validate
    from lapformer.api.demo import demo as demo
    from lapformer.api.evaluate import evaluate as evaluate
    from lapformer.api.explain import explain as explain
    from lapformer.api.export import export as export
    from lapformer.api.import_checkpoint import import_checkpoint as import_checkpoint
    from lapformer.api.predict import predict as predict
    from lapformer.api.train import train as train
    from lapformer.errors import Cancelled as Cancelled
    from lapformer.errors import LapformerError as LapformerError
    from lapformer.io import read_image as read_image
    from lapformer.io import read_mask as read_mask
    from lapformer.io.image import Image as Image
    from lapformer.io.image import Mask as Mask
    from lapformer.model.prediction import Prediction as Prediction
    from lapformer.model.segmenter import Segmenter as Segmenter
    from lapformer.model.segmenter import load as load
    from lapformer.nn.network import LaplacianFormer as LaplacianFormer
    from lapformer.outputs.outcome import Outcome as Outcome
    from lapformer.report.comparison import Comparison as Comparison
    from lapformer.report.evaluation import Evaluation as Evaluation
else:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'lapformer' has no attribute {name!r}")
        return getattr(import_module(f"lapformer.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
