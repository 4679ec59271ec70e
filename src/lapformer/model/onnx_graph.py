"""A network as an ONNX graph: inputs `image` and `window`, with the batch and image size free."""

import io
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from lapformer.hardware import first_line
from lapformer.model.preprocess import padded_size
from lapformer.model.scaling import to_network_range
from lapformer.model.spec import ModelSpec
from lapformer.model.store import METADATA_KEY, Model
from lapformer.nn.interface import Network
from lapformer.nn.network import build_network, seeded

log = logging.getLogger(__name__)

OPSET = 20
_OUTPUTS = ["logits", "features"]
_FREE_AXES = {0: "batch", 2: "rows", 3: "columns"}
_PREFIX = "network."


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


def standalone_graph(model: Model) -> bytes:
    """For other programs: it holds the weights and the spec, and its one output is `logits`."""
    exported = _export(model.network(), model.spec, optimise=True)
    del exported.graph.output[1]
    trained = model.spec.preprocessing
    if all(trained.windows):  # an input with an initializer is optional
        window = np.array(trained.windows * len(trained.neighbours), np.float32)
        exported.graph.initializer.append(numpy_helper.from_array(window, "window"))
    helper.set_model_props(exported, {METADATA_KEY: model.spec.model_dump_json()})
    onnx.checker.check_model(exported)
    return exported.SerializeToString()


def weightless_graph(spec: ModelSpec) -> bytes | None:
    """For a model folder: it names the weights but does not hold them. None if none can be made.

    This ends every run, out of its minutes. PyTorch's deprecated tracer takes a twentieth of its
    exporter's time, so it is tried first, for as long as PyTorch has it.
    """
    for convert in (_trace, _export):
        try:
            return _without_weights(convert, spec)
        except Exception as error:  # no fault of a converter is worth a trained model
            reason = first_line(error)
    log.warning("The model has no ONNX graph, so it needs PyTorch to predict: %s.", reason)
    return None


def _without_weights(
    convert: Callable[[Network, ModelSpec], onnx.ModelProto], spec: ModelSpec
) -> bytes:
    with seeded(0):
        network = build_network(spec.architecture)
        # Converters merge tensors of equal value, which fresh LayerNorms all are.
        weights = {k: v for k, v in network.state_dict().items() if v.is_floating_point()}
        for weight in weights.values():
            weight.add_(1e-3 * torch.rand_like(weight))
    model = convert(network, spec)
    for node in model.graph.node:
        node.input[:] = [name.removeprefix(_PREFIX) for name in node.input]
    for tensor in model.graph.initializer:
        tensor.name = tensor.name.removeprefix(_PREFIX)
        if tensor.name in weights:
            tensor.ClearField("raw_data")
            tensor.data_location = onnx.TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value="weights")
    return model.SerializeToString()


def _export(network: Network, spec: ModelSpec, optimise: bool = False) -> onnx.ModelProto:
    """`optimise` folds the weights into each other, after which they have no names."""
    with _quietly():
        program = torch.onnx.export(
            _Windowed(network),
            _example(spec, batch=2),  # a batch of one would be taken for fixed
            output_names=_OUTPUTS,
            dynamic_shapes={"image": _FREE_AXES, "window": None},
            opset_version=OPSET,
            optimize=optimise,
            verbose=False,
        )
    assert program
    model = program.model_proto
    # The exporter's notes hold this machine's paths, and formulas for every size.
    del model.graph.value_info[:]
    for part in (model.graph, *model.graph.node, *model.graph.initializer):
        part.ClearField("metadata_props")
    logits: list[str | int] = ["batch", spec.architecture.classes, "rows", "columns"]
    model.graph.output[0].CopyFrom(
        helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, logits)
    )
    return model


def _trace(network: Network, spec: ModelSpec) -> onnx.ModelProto:
    buffer = io.BytesIO()
    with _quietly():
        torch.onnx.export(
            _Windowed(network),
            _example(spec, batch=1),
            buffer,  # type: ignore[arg-type]
            input_names=["image", "window"],
            output_names=_OUTPUTS,
            dynamic_axes={"image": _FREE_AXES, "logits": _FREE_AXES, "features": {0: "batch"}},
            opset_version=OPSET,
            do_constant_folding=False,
            dynamo=False,
        )
    return onnx.load_from_string(buffer.getvalue())


def _example(spec: ModelSpec, batch: int) -> tuple[Tensor, Tensor]:
    channels = spec.architecture.in_channels
    rows, columns = (min(max(side, 64), 256) for side in padded_size(spec.preprocessing.size))
    return torch.zeros(batch, channels, rows, columns), torch.tensor([[0.0, 1.0]] * channels)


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
