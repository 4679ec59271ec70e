"""ONNX Runtime on the CPU: quick to start, and free of torch."""

import os

import numpy as np

from lapformer.errors import LapformerError
from lapformer.model.store import Model

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, on import

import onnxruntime


class OnnxRuntime:
    batch_pixels = 50_000  # one slice at a time keeps the maps in the cache

    def __init__(self, model: Model) -> None:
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
        try:
            self._session = onnxruntime.InferenceSession(
                model.graph, options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # its error classes share no other base
            reason = str(error).splitlines()[0]
            raise LapformerError(f"The model's ONNX graph does not load: {reason}") from error
        self._window = np.array([[0, 1]] * model.spec.preprocessing.in_channels, np.float32)

    def __call__(self, slices: np.ndarray) -> np.ndarray:
        return self._session.run(None, {"image": slices, "window": self._window})[0]
