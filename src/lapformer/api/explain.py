"""`explain`: figures for one class and one slice of one image."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lapformer import files, io
from lapformer.errors import LapformerError
from lapformer.files import Location, locations
from lapformer.io.discovery import as_source
from lapformer.io.image import Image, Mask
from lapformer.io.orientation import Stacking, plane_of
from lapformer.model.inference import NetworkInputs
from lapformer.model.logits import SliceScores
from lapformer.model.preprocess import Slices
from lapformer.model.segmenter import Prediction, Segmenter, load
from lapformer.nn.probes import BlockResponse, block_responses, grad_cam
from lapformer.report import explanation as figures
from lapformer.report.rendering import SliceView
from lapformer.scoring.matching import name_key


def explain(
    input: Location,
    model: Location | Sequence[Location],
    out: Location,
    class_name: str | int | None = None,
    slice: int | None = None,
    truth: Location | None = None,
    truth_id: int | None = None,
) -> dict[str, Any]:
    """Write Grad-CAM, spectra and bands to `out`, and return the numbers of `explain.json`.

    Args:
        model: One model, or two; the second's spectra are drawn beside the first's.
        class_name: A name or id. Default: the largest predicted class.
        slice: Counted from 0, in the file's own order. Default: where the class is largest.
        truth: A mask to show beside the prediction.
        truth_id: The class's id in it, if that is not the model's and the mask has no names.
    """
    out, names = Path(out), locations(model)
    if len(names) > 2:
        raise LapformerError("explain takes one model, or two to compare.")
    distinct = len({Path(name).name for name in names}) == len(names)
    segmenters = {
        (distinct and Path(name).name) or str(Path(name)): load(name, "cpu", "float32")
        for name in names
    }
    segmenter = next(iter(segmenters.values()))
    network, source = segmenter.network, as_source(Path(input))
    image = io.read_image(source)
    prediction = segmenter.predict(image)
    class_id = _chosen_class(prediction, class_name)
    predicted = Mask((prediction.array == class_id).view(np.uint8), image.geometry)

    slices = Slices(image, segmenter.spec.preprocessing)
    areas = np.count_nonzero(slices.stacking.to_stack(predicted.array), axis=(1, 2))
    in_file_order = np.arange(len(areas))[:: -1 if 0 in slices.stacking.flipped else 1]
    if slice is not None and not (0 <= slice < len(areas) and areas[in_file_order[slice]]):
        shown = in_file_order[areas > 0]
        raise LapformerError(
            f"Slice {slice} does not show {segmenter.classes[class_id]}, which is predicted "
            f"between slices {shown.min()} and {shown.max()}."
        )
    index = int(areas.argmax() if slice is None else in_file_order[slice])
    labelled = (
        _true_class(Path(truth), source, image, prediction, class_id, truth_id) if truth else None
    )

    inputs, number = NetworkInputs(slices), list(segmenter.classes).index(class_id) + 1
    heat = np.zeros(slices.stack.shape[1:], np.float32)
    for working in np.unique(np.flatnonzero(areas) // slices.group).tolist():
        cam = grad_cam(network, _tensor(inputs, working), number)[inputs.content]
        placed = SliceScores(cam[None], slices.box, slices.stack.shape[2:]).placed(cam)
        heat[working * slices.group : (working + 1) * slices.group] = placed
    heat /= max(float(heat.max()), 1e-30)
    on_grid = slices.stacking.to_grid(heat)
    io.write_map(on_grid[None], image.geometry, out / f"gradcam{io.map_suffix(source)}")

    numbers: dict[str, Any] = {
        "class": segmenter.classes[class_id],
        "slice": int(in_file_order[index]),
    }
    title = f"{source.name}: {numbers['class']}"
    title += f", slice {numbers['slice']}" if image.geometry.is_volume else ""
    plane = plane_of(slices.preprocessing.axes)
    view = SliceView.of(title, image, predicted, labelled, index=index, plane=plane)
    viewed = Stacking.of(image.geometry, plane).to_stack(on_grid)[index]
    figures.draw_grad_cam(view, viewed, out / "gradcam.png")

    responses = {name: responses_at(each, image, index) for name, each in segmenters.items()}
    figures.draw_spectra(responses, out / "spectra.png")
    if (first := next(iter(responses.values())))[0].bands:
        figures.draw_bands(first, out / "bands.png")
    numbers["models"] = {
        name: {
            block.name: {
                "high_frequency_share": block.high_frequency_share,
                "frequency_attention_share": block.frequency_share,
            }
            for block in blocks
        }
        for name, blocks in responses.items()
    }
    files.write_text(out / "explain.json", json.dumps(numbers, indent=1) + "\n")
    return numbers


def responses_at(segmenter: Segmenter, image: Image, index: int) -> list[BlockResponse]:
    slices = Slices(image, segmenter.spec.preprocessing)
    working = min(index // slices.group, slices.count - 1)
    return block_responses(segmenter.network, _tensor(NetworkInputs(slices), working))


def _tensor(inputs: NetworkInputs, working: int) -> torch.Tensor:
    return torch.from_numpy(inputs.batch(range(working, working + 1))) * 2 - 1


def _chosen_class(prediction: Prediction, wanted: str | int | None) -> int:
    names = prediction.names
    sizes = {class_id: int(np.count_nonzero(prediction.array == class_id)) for class_id in names}
    if not any(sizes.values()):
        raise LapformerError("The model finds none of its classes in this image.")
    if wanted is None:
        return max(sizes, key=sizes.__getitem__)
    for class_id, name in names.items():
        if name_key(str(wanted)) in (str(class_id), name_key(name)):
            if not sizes[class_id]:
                found = ", ".join(names[other] for other in names if sizes[other])
                raise LapformerError(f"The model finds no {name} in this image, only: {found}.")
            return class_id
    raise LapformerError(f"The model has no class {wanted!r}. It has: {', '.join(names.values())}.")


def _true_class(
    path: Path, source: io.Source, image: Image, prediction: Mask, class_id: int, given: int | None
) -> Mask:
    mask = io.align(io.read_mask(path), image.geometry, (path, source))
    by_name = {name_key(name): true_id for true_id, name in mask.names.items()}
    true_id = given or by_name.get(name_key(prediction.names[class_id]), class_id)
    return Mask((mask.array == true_id).view(np.uint8), image.geometry)
