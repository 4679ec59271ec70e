"""`import`: a checkpoint of the paper's authors as a model folder."""

import re
from collections.abc import Sequence
from pathlib import Path

import torch

from lapformer import __version__, files
from lapformer.data.presets import SYNAPSE_WINDOW_HU, TRANSUNET_CLASSES
from lapformer.errors import LapformerError
from lapformer.files import Location, as_path
from lapformer.model.onnx_graph import weightless_graph
from lapformer.model.preprocess import BYTE_WINDOW
from lapformer.model.spec import ModelSpec, Preprocessing
from lapformer.model.store import Model
from lapformer.nn.released import from_released

RELEASED_SIZE = (224, 224)


def import_checkpoint(
    checkpoint: Location,
    out: Location,
    pyramid_levels: int | None = None,
    slice_axes: str = "LA",
    classes: Sequence[str] | None = None,
    photos: bool = False,
) -> Path:
    """Convert a released checkpoint, without running any code that it holds.

    Args:
        pyramid_levels: Required, since the checkpoint does not say.
        slice_axes: Where the rows and the columns of the training slices ran in the patient.
        classes: The names of classes 1, 2, …. Default: Synapse's, if there are eight.
        photos: It was trained on colour photos, and not on windowed CT.
    """
    checkpoint, out = as_path(checkpoint, "checkpoint"), as_path(out, "out")
    if pyramid_levels is None or not 1 <= pyramid_levels <= 8:
        raise LapformerError(
            "Give --pyramid-levels, which a checkpoint does not record: 3 for the published "
            "weights, as the authors' test script has it; 4 for a run of their training script's "
            "defaults."
        )
    if not re.fullmatch("[LR][AP]|[AP][LR]", slice_axes):
        raise LapformerError("--slice-axes takes one of L and R and one of A and P, such as LA.")
    if out.is_file() or (out.is_dir() and any(out.iterdir())):
        raise LapformerError(f"{out} exists and is not empty. Choose another --out.")
    try:
        network = from_released(_read(checkpoint), pyramid_levels)
    except LapformerError as error:
        raise LapformerError(f"Cannot import {checkpoint}: {error}.") from error

    count = network.architecture.classes - 1
    if count < 1 or (classes and len(classes) != count):
        raise LapformerError(f"{checkpoint} has {count} classes besides the background.")
    names = dict(enumerate(classes or (f"class {n + 1}" for n in range(count)), start=1))
    spec = ModelSpec(
        architecture=network.architecture,
        preprocessing=Preprocessing(
            windows=(BYTE_WINDOW,) * 3 if photos else (SYNAPSE_WINDOW_HU,),
            modalities=("other",) * 3 if photos else ("CT",),
            volumes=not photos,
            converts_scale=True,
            axes=f"S{slice_axes}",
            size=RELEASED_SIZE,
            stretch=True,
            neighbours=(0,) if photos else (0, 0, 0),
        ),
        classes=TRANSUNET_CLASSES if count == 8 and not (classes or photos) else names,
        provenance={"lapformer": __version__, "imported_from": checkpoint.name},
    )
    with files.atomic(out) as scratch:
        graph = weightless_graph(spec.architecture)
        Model(spec, Model.of(spec, network).weights, graph).save(scratch)
    return out


def _read(checkpoint: Path) -> dict[str, torch.Tensor]:
    if not checkpoint.is_file():
        raise LapformerError("there is no such file")
    try:
        stored = torch.load(checkpoint, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged pickle can raise anything
        raise LapformerError(
            "it is damaged, or holds more than tensors and numbers; pickled code is never run"
        ) from error
    tensors = stored.get("model", stored) if isinstance(stored, dict) else None
    if not isinstance(tensors, dict) or not all(isinstance(name, str) for name in tensors):
        raise LapformerError("it holds no state dict")
    return tensors
