"""A model's ONNX graph.

PyTorch's exporter takes from half a minute to two, which no run of a few minutes can spare.
So the package keeps its results for the named designs, and a model needs only its sizes filled in.
"""

import hashlib
import logging
import lzma

import numpy as np
import onnx
from onnx import helper, numpy_helper

from lapformer.hardware import first_line
from lapformer.model.conversion import convert
from lapformer.model.store import METADATA_KEY, READY_MODELS, Model
from lapformer.nn.architecture import Architecture

log = logging.getLogger(__name__)

KEPT_IN = [READY_MODELS / "graphs"]
# What a kept graph has for the sizes that depend on the data: primes that no design has as factors.
PLACEHOLDERS = {"in_channels": 241, "classes": 251}


def kept_name(architecture: Architecture) -> str:
    design = architecture.model_dump_json(exclude=set(PLACEHOLDERS), exclude_defaults=True)
    return f"{hashlib.sha256(design.encode()).hexdigest()[:12]}.onnx.xz"


def _kept_graph(architecture: Architecture) -> bytes | None:
    for folder in KEPT_IN:
        if (path := folder / kept_name(architecture)).exists():
            model = onnx.load_from_string(lzma.decompress(path.read_bytes()))
            _fill_in_sizes(model.graph, architecture)
            return model.SerializeToString()
    return None


def weightless_graph(architecture: Architecture, saved: bytes | None = None) -> bytes | None:
    """For a model folder: it names the weights but does not hold them. None if none can be made.

    A kept graph comes before the one that a model was `saved` with, which may be older and slower.
    """
    try:
        return _kept_graph(architecture) or saved or convert(architecture)
    except Exception as error:  # no fault of the exporter is worth a trained model
        log.warning(
            "The model has no ONNX graph, so it needs PyTorch to predict: %s.", first_line(error)
        )
        return None


def _fill_in_sizes(graph: onnx.GraphProto, architecture: Architecture) -> None:
    def actual(size: int) -> int:
        for name, placeholder in PLACEHOLDERS.items():
            if size % placeholder == 0:
                return size // placeholder * getattr(architecture, name)
        return size

    for tensor in graph.initializer:
        tensor.dims[:] = map(actual, list(tensor.dims))
        if tensor.data_type == onnx.TensorProto.INT64:  # such as the shape for a Reshape
            sizes = numpy_helper.to_array(tensor).ravel().tolist()
            tensor.raw_data = np.array([actual(size) for size in sizes], "<i8").tobytes()
    for end in (*graph.input, *graph.output):
        for axis in end.type.tensor_type.shape.dim:
            if axis.dim_value:
                axis.dim_value = actual(axis.dim_value)


def standalone_graph(model: Model) -> bytes:
    """For other programs: it holds the weights and the spec, and its one output is `logits`."""
    assert model.graph
    exported = onnx.load_from_string(model.graph)
    for tensor in exported.graph.initializer:
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            weight = model.weights[tensor.name].astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(weight, tensor.name))
    del exported.graph.output[1:]
    trained = model.spec.preprocessing
    if all(trained.windows):  # an input with an initializer is optional
        window = np.array(trained.windows * len(trained.neighbours), np.float32)
        exported.graph.initializer.append(numpy_helper.from_array(window, "window"))
    helper.set_model_props(exported, {METADATA_KEY: model.spec.model_dump_json()})
    onnx.checker.check_model(exported)
    return exported.SerializeToString()
