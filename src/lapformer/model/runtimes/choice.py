"""Which runtime suits a job."""

import threading
from functools import cached_property

from lapformer.config import Device, Precision
from lapformer.errors import LapformerError
from lapformer.hardware import choose_device, cpu_has_bf16, may_have_gpu
from lapformer.model.runtimes.interface import Runtime
from lapformer.model.store import Model

# Below this many pixels × parameters, importing torch costs more than bf16 or a GPU gives back.
WORTH_TORCH = 2e13
# On a CPU, a network with fewer parameters is as quick in ONNX Runtime's float32 as in bf16.
WORTH_BF16 = 8e6


class Runtimes:
    """A model's runtimes, each started when first needed."""

    def __init__(self, model: Model, device: Device, precision: Precision) -> None:
        self.model, self.device, self.precision = model, device, precision
        self._parameters = sum(weight.size for weight in model.weights.values())
        self._lock = threading.Lock()

    def suited_to(self, pixels: int) -> Runtime:
        """The choice rests on one image alone, so its mask never depends on the other inputs."""
        with self._lock:
            if self._need_of_torch():
                return self._torch
            if pixels * self._parameters > WORTH_TORCH and self._torch_is_faster:
                return self._torch
            return self._onnx

    def _need_of_torch(self) -> str | None:
        if self.model.graph is None:
            return "A model with no graph.onnx"
        if self.device in ("cuda", "mps"):
            return f"--device {self.device}"
        return "--precision bf16" if self.precision == "bf16" else None

    @cached_property
    def _torch_is_faster(self) -> bool:
        may_use_gpu = self.device == "auto" and may_have_gpu()
        bf16_pays = self.precision == "auto" and self._parameters > WORTH_BF16 and cpu_has_bf16()
        if not (may_use_gpu or bf16_pays):
            return False
        try:
            return choose_device(self.device).type != "cpu" or bf16_pays
        except ImportError:  # a light install
            return False

    @cached_property
    def _onnx(self) -> Runtime:
        from lapformer.model.runtimes.onnx import OnnxRuntime

        return OnnxRuntime(self.model)

    @cached_property
    def _torch(self) -> Runtime:
        try:
            from lapformer.model.runtimes.torch import TorchRuntime
        except ModuleNotFoundError as error:
            message = f"{self._need_of_torch()} needs PyTorch, which is not installed."
            raise LapformerError(message) from error
        return TorchRuntime(self.model, self.device, self.precision)
