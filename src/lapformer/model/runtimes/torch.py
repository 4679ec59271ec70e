"""PyTorch, for GPUs and for CPUs with bf16 instructions."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import nn

from lapformer.config import Device, Precision
from lapformer.hardware import choose_device, keep_freed_memory, uses_bf16
from lapformer.model.store import Model
from lapformer.nn.layers import Convolution


class TorchRuntime:
    def __init__(self, model: Model, device: Device, precision: Precision) -> None:
        self.device = choose_device(device)
        self.bf16 = uses_bf16(self.device, precision)
        self.batch_pixels = 200_000 if self.device.type == "cpu" else 2_000_000
        self.network = model.network().requires_grad_(False)
        for layer in self.network.modules():
            if isinstance(layer, Convolution):
                layer.conv = nn.utils.fuse_conv_bn_eval(layer.conv, layer.norm)
                layer.norm = nn.Identity()  # type: ignore[assignment]
        self.network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        for layer in self.network.modules():
            if self.bf16 and isinstance(layer, nn.Linear):
                layer.bfloat16()  # once, where autocast would on every call
        # A GPU's libraries keep handles and plans for each thread, so it gets one of its own.
        self._gpu_thread = ThreadPoolExecutor(1)
        self._cpu_turn = threading.Lock()
        keep_freed_memory()

    def __call__(self, slices: np.ndarray) -> np.ndarray:
        if self.device.type != "cpu":
            return self._gpu_thread.submit(self._run, slices).result()
        with self._cpu_turn:
            return self._run(slices)

    @torch.inference_mode()
    def _run(self, slices: np.ndarray) -> np.ndarray:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
            logits = self.network(torch.from_numpy(slices).to(self.device) * 2 - 1)
        if self.device.type != "cuda":
            return logits.float().cpu().numpy()
        return torch.empty(logits.shape, pin_memory=True).copy_(logits.float()).numpy()
