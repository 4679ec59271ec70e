"""PyTorch, for GPUs and for CPUs with bf16 instructions."""

import numpy as np
import torch
from torch import Tensor, nn

from lapformer.config import Device, Precision
from lapformer.hardware import choose_device, torch_threads, uses_bf16
from lapformer.model.runtimes.interface import Outputs, Runtime
from lapformer.model.scaling import to_network_range
from lapformer.model.store import Model
from lapformer.nn.interface import Network
from lapformer.parallel import cores


class TorchRuntime(Runtime):
    def __init__(self, model: Model, device: Device, precision: Precision) -> None:
        self.device = choose_device(device)
        self.bf16 = uses_bf16(self.device, precision)
        on_cpu = self.device.type == "cpu"
        self.batch_pixels = 220_000 if on_cpu else 2_000_000
        # A GPU's libraries keep handles and plans for each thread, so one thread feeds it.
        self._threads = torch_threads(cores() if on_cpu else 1)
        # On PyTorch's own threads, each copy of a weight would wait for the busiest core.
        self.network = self._threads.submit(self._prepared, model).result()

    def _prepared(self, model: Model) -> Network:
        network = model.network().requires_grad_(False)
        network.fold_batch_norms()
        network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        for layer in network.modules():
            if self.bf16 and isinstance(layer, nn.Linear):
                layer.bfloat16()  # once, where autocast would on every call
        return network

    def run(self, slices: np.ndarray) -> Outputs:
        return self._threads.submit(self._run, slices).result()

    @torch.inference_mode()
    def _run(self, slices: np.ndarray) -> Outputs:
        images = to_network_range(torch.from_numpy(slices).to(self.device))
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
            outputs = self.network.outputs(images)
        return Outputs(_to_numpy(outputs.logits), _to_numpy(outputs.features))


def _to_numpy(values: Tensor) -> np.ndarray:
    if values.is_cuda:  # the copy is several times faster into pinned memory
        return torch.empty(values.shape, pin_memory=True).copy_(values.float()).numpy()
    return values.float().cpu().numpy()
