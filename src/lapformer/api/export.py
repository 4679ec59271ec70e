"""`export`: one ONNX file that holds the network, its normalisation and its class table."""

from dataclasses import replace

import numpy as np

from lapformer import files
from lapformer.errors import LapformerError
from lapformer.files import Location
from lapformer.model.onnx_graph import standalone_graph, weightless_graph
from lapformer.model.runtimes.onnx import OnnxRuntime
from lapformer.model.runtimes.torch import TorchRuntime
from lapformer.model.store import Model, open_model

TOLERANCE = 1e-3  # of the largest logit


def export(model: Location, out: Location, overwrite: bool = False) -> float:
    """Write `out`, once it is shown to match the model. Returns the largest error in a logit."""
    out, source = files.as_path(out, "out"), open_model(model)
    if out.suffix.lower() != ".onnx":
        raise LapformerError(f"The name {out} must end in .onnx.")
    if out.exists() and not overwrite:
        raise LapformerError(f"{out} exists. Choose another --out, or add --overwrite.")
    reference = TorchRuntime(source, "cpu", "float32")
    graph = weightless_graph(source.spec.architecture, source.graph)
    if graph is None:
        raise LapformerError("PyTorch cannot convert this network to ONNX; nothing was written.")
    if graph is source.graph:
        OnnxRuntime(source)  # a damaged graph is named here
    exported = Model(source.spec, {}, standalone_graph(replace(source, graph=graph)))
    runtime, rng = OnnxRuntime(exported), np.random.default_rng(0)
    trained, worst = source.spec.preprocessing, 0.0
    for batch, size in ((1, trained.size), (2, (70, 45)), (3, (20, 31))):
        slices = rng.random((batch, trained.in_channels, *size), np.float32)
        expected = reference.run(slices).logits
        worst = max(worst, float(np.abs(runtime.run(slices).logits - expected).max()))
        if not worst <= TOLERANCE * max(1, np.abs(expected).max()):
            raise LapformerError(
                f"The export's logits are off by {worst:.2g}; nothing was written."
            )
    files.write_bytes(out, exported.graph or b"")
    return worst
