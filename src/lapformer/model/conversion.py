"""PyTorch's ONNX exporter on a network: inputs `image` and `window`, of any batch and size."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import onnx
import torch
from torch import Tensor, nn

from lapformer.model.scaling import to_network_range
from lapformer.nn.architecture import Architecture
from lapformer.nn.interface import Network
from lapformer.nn.network import build_network, seeded

log = logging.getLogger(__name__)

OPSET = 20
EXAMPLE_SIZE = (224, 256)


class _Windowed(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        self.requires_grad_(False).eval()

    def forward(self, image: Tensor, window: Tensor) -> tuple[Tensor, Tensor]:
        """`image` is (B, C, H, W) in real units; `window` is (C, 2), the values for −1 and 1."""
        low, high = window[:, 0, None, None], window[:, 1, None, None]
        outputs = self.network.outputs(to_network_range(((image - low) / (high - low)).clamp(0, 1)))
        return outputs.logits, outputs.features


@lru_cache(maxsize=4)  # every fold of a cross-validation asks for the same
def convert(architecture: Architecture) -> bytes:
    """A graph that names the network's weights, but does not hold them."""
    log.info("Converting this design to ONNX, which takes up to two minutes.")
    with seeded(0):
        network = build_network(architecture)
    channels = architecture.in_channels
    # A batch of one would be taken for fixed.
    example = torch.zeros(2, channels, *EXAMPLE_SIZE), torch.tensor([[0.0, 1.0]] * channels)
    with _quietly():
        program = torch.onnx.export(
            _Windowed(network),
            example,
            output_names=["logits", "features"],
            dynamic_shapes={"image": {0: "batch", 2: "rows", 3: "columns"}, "window": None},
            opset_version=OPSET,
            optimize=False,
            verbose=False,
        )
    assert program
    # As inputs, the weights are safe from the optimiser, which would fold them into each other.
    draft = program.model.graph
    for name in network.state_dict():
        if f"network.{name}" in draft.initializers:
            weight = draft.initializers.pop(f"network.{name}")
            weight.const_value, weight.name = None, name
            draft.inputs.append(weight)
    program.optimize()

    model = program.model_proto
    graph = model.graph
    for end in graph.input[2:]:
        graph.initializer.add(
            name=end.name,
            dims=[axis.dim_value for axis in end.type.tensor_type.shape.dim],
            data_type=end.type.tensor_type.elem_type,
            data_location=onnx.TensorProto.EXTERNAL,
            external_data=[{"key": "location", "value": "weights"}],
        )
    del graph.input[2:]
    # The exporter's notes hold this machine's paths, and formulas for every size.
    del graph.value_info[:]
    for part in (graph, *graph.node, *graph.initializer, *graph.input, *graph.output):
        part.ClearField("metadata_props")
    logits: list[str | int] = ["batch", architecture.classes, "rows", "columns"]
    graph.output[0].CopyFrom(
        onnx.helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, logits)
    )
    return model.SerializeToString()


@contextmanager
def _quietly() -> Iterator[None]:
    """PyTorch warns of its own deprecations, and of packages that we do not use."""
    torch_log = logging.getLogger("torch.onnx")
    level = torch_log.level
    torch_log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        torch_log.setLevel(level)
