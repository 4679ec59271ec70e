"""A whole step as one CUDA graph: launching its kernels one by one takes far longer."""

from collections.abc import Callable

import torch
from torch import Tensor

EAGER_CALLS = 3  # before the graph is captured, so that every buffer and plan exists


class Replay:
    """Runs the same work on new inputs of the same shapes, and returns its one tensor."""

    def __init__(self, device: torch.device) -> None:
        self.device, self.stream = device, torch.cuda.Stream()
        self.slots: list[Tensor] = []
        self.graph: torch.cuda.CUDAGraph | None = None
        self.calls = 0

    def __call__(self, work: Callable[[list[Tensor]], Tensor], inputs: list[Tensor]) -> Tensor:
        self.slots = self.slots or [tensor.to(self.device) for tensor in inputs]
        for slot, tensor in zip(self.slots, inputs, strict=True):
            slot.copy_(tensor)
        self.calls += 1
        if self.calls <= EAGER_CALLS:
            torch.cuda.synchronize()
            with torch.cuda.stream(self.stream), torch.backends.cudnn.flags(True, benchmark=True):
                result = work(self.slots)
            torch.cuda.synchronize()
            return result
        if self.graph is None:
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph, stream=self.stream):
                self.result = work(self.slots)
        self.graph.replay()
        return self.result.clone()
