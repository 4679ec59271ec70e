"""Saving and finding models. A model folder holds JSON and safetensors, and never a pickle."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from lapformer import files
from lapformer.errors import LapformerError
from lapformer.files import Location
from lapformer.model.spec import FORMAT_VERSION, ModelSpec

if TYPE_CHECKING:
    from torch import Tensor

    from lapformer.nn.interface import Network

SPEC, WEIGHTS, GRAPH = "model.json", "weights.safetensors", "graph.onnx"
IN_RUN = "model"
METADATA_KEY = "lapformer"
READY_MODELS = Path(__file__).parents[1] / "models"
VOLUME_START = READY_MODELS / "starts" / "volumes"


@dataclass(frozen=True, eq=False)
class Model:
    """A model in memory.

    Attributes:
        weights: The network's state. Empty for an exported file, whose graph holds its own.
        graph: The network as ONNX. With it, prediction needs no torch.
    """

    spec: ModelSpec
    weights: dict[str, np.ndarray]
    graph: bytes | None = None

    @classmethod
    def of(cls, spec: ModelSpec, network: Network) -> Model:
        return cls(spec, as_arrays(network.state_dict()))

    def network(self) -> Network:
        """A new float32 network on the CPU, in evaluation mode."""
        if not self.weights:
            raise LapformerError("An ONNX file can only predict. Use the model it was made from.")
        import torch

        from lapformer.nn.network import build_network, seeded

        with seeded(0):
            network = build_network(self.spec.architecture)
        try:
            network.load_state_dict({k: torch.tensor(v) for k, v in self.weights.items()})
        except RuntimeError as error:
            raise LapformerError(f"The model's {WEIGHTS} does not fit its {SPEC}.") from error
        return network.eval()

    def save(self, folder: Path) -> None:
        files.write_bytes(folder / WEIGHTS, safetensors.numpy.save(self.weights))
        if self.graph:
            files.write_bytes(folder / GRAPH, self.graph)
        else:
            (folder / GRAPH).unlink(missing_ok=True)
        files.write_text(folder / SPEC, self.spec.model_dump_json(indent=2) + "\n")


def as_arrays(tensors: Mapping[str, Tensor]) -> dict[str, np.ndarray]:
    """Copies on the CPU, as a model keeps its weights."""
    return {name: np.array(tensor.cpu().numpy(), order="C") for name, tensor in tensors.items()}


def ready_models() -> list[str]:
    return sorted(spec.parent.name for spec in READY_MODELS.glob(f"*/{SPEC}"))


def open_model(name: Location) -> Model:
    """Open a model folder, a run, an exported ONNX file, or a ready model by its name."""
    path = files.as_path(name, "The model")
    if path.suffix.lower() == ".onnx" and path.is_file():
        return _open_exported(path)
    candidates = [path, path / IN_RUN]
    if str(name) in ready_models():
        candidates.append(READY_MODELS / path)
    folder = next((folder for folder in candidates if (folder / SPEC).is_file()), None)
    if folder is None:
        hint = (
            "Convert a checkpoint of the paper's authors with `lapformer import`."
            if path.suffix in (".pth", ".pt")
            else f"Give a run, a model folder, an ONNX file or one of: {', '.join(ready_models())}."
        )
        raise LapformerError(f"There is no model at {name}. {hint}")
    spec = _parse_spec((folder / SPEC).read_bytes(), folder / SPEC)
    try:
        weights = safetensors.numpy.load((folder / WEIGHTS).read_bytes())
    except (OSError, SafetensorError) as error:
        raise LapformerError(f"Cannot read {folder / WEIGHTS}: {error}") from error
    return Model(
        spec, weights, (folder / GRAPH).read_bytes() if (folder / GRAPH).exists() else None
    )


def _open_exported(path: Path) -> Model:
    import onnx
    from google.protobuf.message import DecodeError

    graph = path.read_bytes()
    try:
        metadata = {entry.key: entry.value for entry in onnx.load_from_string(graph).metadata_props}
        return Model(_parse_spec(metadata[METADATA_KEY], path), {}, graph)
    except (DecodeError, KeyError) as error:
        raise LapformerError(f"{path} is not a file written by `lapformer export`.") from error


def _parse_spec(text: str | bytes, origin: Path) -> ModelSpec:
    try:
        values = dict(json.loads(text))
    except (ValueError, TypeError) as error:
        raise LapformerError(f"{origin} is not a model's JSON: {error}.") from error
    if (version := values.get("format_version")) not in range(1, FORMAT_VERSION + 1):
        raise LapformerError(f"{origin} has format {version}; upgrade lapformer to open it.")
    return ModelSpec.checked(values, origin)
