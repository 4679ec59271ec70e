"""ONNX Runtime on the CPU: quick to start, and free of torch."""

import numpy as np
import onnxruntime

from lapformer.errors import LapformerError
from lapformer.hardware import first_line
from lapformer.model.runtimes.interface import Outputs, Runtime
from lapformer.model.store import Model


class OnnxRuntime(Runtime):
    # Two slices of 224×224. For a batch of one, its sums over tokens take a slower path.
    batch_pixels = 110_000

    def __init__(self, model: Model) -> None:
        assert model.graph
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # Each worker thread runs its own slice, so resampling overlaps with the network.
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        # A model folder's graph names its weights but does not hold them.
        self._weights = {
            name: onnxruntime.OrtValue.ortvalue_from_numpy(np.array(weight, np.float32))
            for name, weight in model.weights.items()
            if weight.dtype.kind == "f"
        }
        if self._weights:
            options.add_external_initializers(list(self._weights), list(self._weights.values()))
        graph = model.graph if self._weights else _with_features_shown(model.graph)
        try:
            self._session = onnxruntime.InferenceSession(
                graph, options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # its error classes share no other base
            message = f"The model's ONNX graph does not load: {first_line(error)}."
            raise LapformerError(message) from error
        self._window = np.array([[0, 1]] * model.spec.preprocessing.in_channels, np.float32)

    def run(self, slices: np.ndarray) -> Outputs:
        logits, *features = self._session.run(None, {"image": slices, "window": self._window})
        return Outputs(logits, features[0] if features else None)


def _with_features_shown(exported: bytes) -> bytes:
    """An exported file has one output, for other programs' sake, but computes the features too."""
    import onnx

    model = onnx.load_from_string(exported)
    if any("features" in node.output for node in model.graph.node):
        model.graph.output.add(name="features")
    return model.SerializeToString()
