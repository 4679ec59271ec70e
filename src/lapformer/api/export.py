"""`export`: one ONNX file that holds the network, its normalisation and its class table."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from lapformer import files
from lapformer.errors import LapformerError
from lapformer.files import Location
from lapformer.model.onnx_graph import weightless_graph
from lapformer.model.runtimes.onnx import OnnxRuntime
from lapformer.model.runtimes.torch import TorchRuntime
from lapformer.model.store import METADATA_KEY, Model, open_model

TOLERANCE = 1e-3  # of the largest logit


def export(model: Location, out: Location, overwrite: bool = False) -> float:
    """Write `out`, once it is shown to match the model. Returns the largest error in a logit."""
    out, source = Path(out), open_model(model)
    if out.suffix.lower() != ".onnx":
        raise LapformerError(f"The name {out} must end in .onnx.")
    if out.exists() and not overwrite:
        raise LapformerError(f"{out} exists. Choose another --out, or add --overwrite.")
    reference = TorchRuntime(source, "cpu", "float32")
    exported = Model(source.spec, {}, _complete_graph(source))
    runtime, rng = OnnxRuntime(exported), np.random.default_rng(0)
    trained, worst = source.spec.preprocessing, 0.0
    for batch, size in ((1, trained.size), (2, (70, 45))):
        slices = rng.random((batch, trained.in_channels, *size), np.float32)
        expected = reference(slices)
        worst = max(worst, float(np.abs(runtime(slices) - expected).max()))
        if not worst <= TOLERANCE * max(1, np.abs(expected).max()):
            raise LapformerError(
                f"The export's logits are off by {worst:.2g}; nothing was written."
            )
    files.write_bytes(out, exported.graph or b"")
    return worst


def _complete_graph(source: Model) -> bytes:
    model = onnx.load_from_string(weightless_graph(source.spec))
    for tensor in model.graph.initializer:
        if tensor.name in source.weights:
            weight = source.weights[tensor.name].astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(weight, tensor.name))
    trained = source.spec.preprocessing
    if all(trained.windows):  # an input with an initializer is optional
        window = np.array(trained.windows * len(trained.neighbours), np.float32)
        model.graph.initializer.append(numpy_helper.from_array(window, "window"))
    helper.set_model_props(model, {METADATA_KEY: source.spec.model_dump_json()})
    onnx.checker.check_model(model)
    return model.SerializeToString()
