"""Tracing an architecture into an ONNX graph that names its weights but does not hold them."""

import io
import warnings

import onnx
import torch
from torch import Tensor, nn

from lapformer.model.preprocess import padded_size
from lapformer.model.spec import ModelSpec
from lapformer.nn.network import LaplacianFormer

OPSET = 20
_PREFIX = "network."


class _Windowed(nn.Module):
    def __init__(self, network: LaplacianFormer) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor, window: Tensor) -> Tensor:
        """`image` is (B, C, H, W) in real units; `window` is (C, 2), the values for −1 and 1."""
        low, high = window[:, 0, None, None], window[:, 1, None, None]
        return self.network(((image - (low + high) / 2) * (2 / (high - low))).clamp(-1, 1))


def weightless_graph(spec: ModelSpec) -> bytes:
    """Inputs `image` and `window`, output `logits`; the batch and image size are free."""
    with torch.random.fork_rng(devices=[]):
        network = LaplacianFormer.of(spec.architecture).eval()
        # The exporter merges tensors of equal value, which fresh LayerNorms all are.
        weights = {k: v for k, v in network.state_dict().items() if v.is_floating_point()}
        for weight in weights.values():
            weight.add_(1e-3 * torch.rand_like(weight))
    channels = spec.architecture.in_channels
    example = torch.zeros(1, channels, *padded_size(spec.preprocessing.size))
    free = {0: "batch", 2: "rows", 3: "columns"}
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        # Tracing takes a second or two, little enough for the end of every run.
        torch.onnx.export(
            _Windowed(network).eval(),
            (example, torch.tensor([[0.0, 1.0]] * channels)),
            buffer,  # type: ignore[arg-type]
            input_names=["image", "window"],
            output_names=["logits"],
            dynamic_axes={"image": free, "logits": free},
            opset_version=OPSET,
            do_constant_folding=False,
            dynamo=False,
        )
    model = onnx.load_from_string(buffer.getvalue())
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = spec.architecture.classes
    for node in model.graph.node:
        node.input[:] = [name.removeprefix(_PREFIX) for name in node.input]
    for tensor in model.graph.initializer:
        tensor.name = tensor.name.removeprefix(_PREFIX)
        if tensor.name in weights:
            tensor.ClearField("raw_data")
            tensor.data_location = onnx.TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value="weights")
    return model.SerializeToString()
