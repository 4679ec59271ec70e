"""Runtimes on a network alone: processor time for a 224×224 slice, and agreement with float32.

    python benchmarks/runtimes.py MODEL SCAN

It needs `pip install --no-deps openvino`, which leaves out that library's telemetry.
"""

import argparse
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import openvino
from onnxruntime import quantization

import lapformer
from lapformer.model.inference import NetworkInputs
from lapformer.model.preprocess import Slices
from lapformer.model.runtimes.onnx import OnnxRuntime
from lapformer.model.runtimes.torch import TorchRuntime
from lapformer.model.store import Model, open_model

SIDE, SLICES, TURNS = 224, 8, 3


def slices_of(scan, model):
    slices = Slices(lapformer.read_image(scan), model.spec.preprocessing)
    batch = NetworkInputs(slices).batch(np.linspace(0, slices.count - 1, SLICES).astype(int))
    return np.array([[cv2.resize(plane, (SIDE, SIDE)) for plane in each] for each in batch])


def runtimes(model, exported, batches):
    """Each one's title, the slices that it gets at once, and what gives their logits."""
    window = np.array([[0, 1]] * model.spec.architecture.in_channels, np.float32)

    def logits_of(runtime):
        return lambda batch: runtime.run(batch).logits

    def in_openvino(precision):
        hints = {"INFERENCE_PRECISION_HINT": precision, "INFERENCE_NUM_THREADS": 1}
        graph = openvino.Core().read_model(exported)
        graph.reshape({"image": batches[0].shape})
        compiled = openvino.Core().compile_model(graph, "CPU", hints)
        # It takes the window's default for a constant, and so needs real units.
        low, high = model.spec.preprocessing.windows[0]
        return lambda batch: compiled(low + (high - low) * batch)[0]

    feeds = iter([{"image": batch, "window": window} for batch in batches])
    int8 = exported.with_name("int8.onnx")
    reader = SimpleNamespace(get_next=lambda: next(feeds, None))
    quantization.quantize_static(
        exported,
        int8,
        reader,
        op_types_to_quantize=["Conv", "MatMul"],
        activation_type=quantization.QuantType.QUInt8,
    )
    yield "ONNX Runtime, float32", 2, logits_of(OnnxRuntime(model))
    yield "PyTorch, bf16", 4, logits_of(TorchRuntime(model, "cpu", "bf16"))
    yield "OpenVINO, float32", 2, in_openvino("f32")
    yield "OpenVINO, bf16", 2, in_openvino("bf16")
    yield "ONNX Runtime, int8", 2, logits_of(OnnxRuntime(Model(model.spec, {}, int8.read_bytes())))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", help="a model of CT")
    parser.add_argument("scan", type=Path)
    given = parser.parse_args()
    model = open_model(given.model)
    slices, expected = slices_of(given.scan, model), None
    with tempfile.TemporaryDirectory() as scratch:
        exported = Path(scratch) / "model.onnx"
        lapformer.export(given.model, exported)
        for title, size, run in runtimes(model, exported, np.split(slices, SLICES // 2)):
            seconds = []
            for _ in range(TURNS):
                started = time.process_time()
                logits = [run(batch) for batch in np.split(slices, SLICES // size)]
                seconds.append(time.process_time() - started)
            found = np.concatenate(logits).argmax(axis=1)
            expected = found if expected is None else expected
            agree = np.mean(found == expected)
            print(f"| {title} | {1000 * min(seconds) / SLICES:.1f} ms | {agree:.3%} |")


if __name__ == "__main__":
    main()
