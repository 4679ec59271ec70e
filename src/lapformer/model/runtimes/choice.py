"""What a runtime is, and which one suits a job."""

import threading
from typing import Literal, Protocol

import numpy as np

from lapformer.config import Device, Precision
from lapformer.hardware import cpu_has_bf16, may_have_gpu
from lapformer.model.store import Model

# Below this many pixels × parameters, importing torch costs more than bf16 or a GPU gives back.
WORTH_TORCH = 2e13


class Runtime(Protocol):
    """Runs a network. Several threads call it at once."""

    batch_pixels: int
    """How many pixels it likes in one call."""

    def __call__(self, slices: np.ndarray) -> np.ndarray:
        """(B, channels, H, W) float32 in 0..1 -> (B, classes, H, W) float32 logits."""


class Runtimes:
    """A model's runtimes, each started when first needed."""

    def __init__(self, model: Model, device: Device, precision: Precision) -> None:
        self.model, self.device, self.precision = model, device, precision
        self._started: dict[str, Runtime] = {}
        self._lock = threading.Lock()

    def suited_to(self, pixels: int) -> Runtime:
        """The choice rests on one image alone, so its mask never depends on the other inputs."""
        kind = self._choose(pixels * sum(weight.size for weight in self.model.weights.values()))
        with self._lock:
            if kind not in self._started:
                self._started[kind] = self._start(kind)
            return self._started[kind]

    def _choose(self, work: float) -> Literal["onnx", "torch"]:
        if self.model.graph is None or self.device in ("cuda", "mps") or self.precision == "bf16":
            return "torch"
        gpu = self.device == "auto" and may_have_gpu()
        bf16 = self.precision == "auto" and cpu_has_bf16()
        return "torch" if (gpu or bf16) and work > WORTH_TORCH else "onnx"

    def _start(self, kind: str) -> Runtime:
        if kind == "onnx":
            from lapformer.model.runtimes.onnx import OnnxRuntime

            return OnnxRuntime(self.model)
        from lapformer.model.runtimes.torch import TorchRuntime

        return TorchRuntime(self.model, self.device, self.precision)
