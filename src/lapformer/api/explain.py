"""`explain`: figures for one class and one slice of one image."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lapformer import files, io
from lapformer.errors import LapformerError, listing
from lapformer.files import Location, as_path
from lapformer.io.discovery import as_source
from lapformer.io.image import Mask
from lapformer.io.orientation import plane_of
from lapformer.labels import Labels
from lapformer.model.inference import NetworkInputs
from lapformer.model.logits import SliceScores
from lapformer.model.preprocess import Slices
from lapformer.model.scaling import to_network_range
from lapformer.model.segmentation import Segmentation
from lapformer.model.segmenter import Segmenter, load, model_names
from lapformer.model.tiles import Tile, cover
from lapformer.nn.probes import BlockResponse, block_responses, grad_cam
from lapformer.report import explanation as figures
from lapformer.report.rendering import SliceView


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
    out, segmenters = as_path(out, "out"), _named_models(model)
    segmenter = next(iter(segmenters.values()))
    source = as_source(input)
    image = io.read_image(source)
    segmentation = segmenter.segment(image)
    segmentation.clean(segmenter.spec.cleaning)
    slices = segmentation.slices

    name, ids = _chosen_class(segmenter, segmentation, class_name)
    numbers = [segmentation.number_of(class_id) for class_id in ids]
    inside = np.isin(segmentation.numbers, numbers)
    areas = np.count_nonzero(inside, axis=(1, 2))
    in_file_order = np.arange(len(areas))[:: -1 if 0 in slices.stacking.flipped else 1]
    if slice is not None and not (0 <= slice < len(areas) and areas[in_file_order[slice]]):
        shown = in_file_order[areas > 0]
        raise LapformerError(
            f"Slice {slice} does not show {name}, which is predicted "
            f"between slices {shown.min()} and {shown.max()}."
        )
    index = int(areas.argmax() if slice is None else in_file_order[slice])
    labelled = None
    if truth:
        mask = io.align(io.read_mask(truth), image.geometry, (truth, source))
        true_ids = [truth_id] if truth_id else Labels(mask.names, mask.structures).ids_of(name)
        labelled = Mask(np.isin(mask.array, true_ids or ids).view(np.uint8), image.geometry)

    heat = _grad_cam(segmenter, slices, numbers, np.flatnonzero(areas))
    on_grid = slices.stacking.to_grid(heat)
    io.write_map(on_grid[None], image.geometry, out / f"gradcam{io.map_suffix(source)}")

    results: dict[str, Any] = {"class": name, "slice": int(in_file_order[index])}
    title = f"{source.name}: {name}"
    title += f", slice {results['slice']}" if image.geometry.is_volume else ""
    predicted = Mask(slices.stacking.to_grid(inside.view(np.uint8)), image.geometry)
    plane = plane_of(slices.preprocessing.axes)
    view = SliceView.of(
        title, image, predicted, labelled, index=index, plane=plane, stacking=slices.stacking
    )
    figures.draw_grad_cam(view, heat[index], out / "gradcam.png")

    responses = {
        label: responses_at(each, Slices(image, each.spec.preprocessing), index)
        for label, each in segmenters.items()
    }
    figures.draw_spectra(responses, out / "spectra.png")
    if (first := next(iter(responses.values())))[0].bands:
        figures.draw_bands(first, out / "bands.png")
    results["models"] = {
        label: {
            block.name: {
                "high_frequency_share": block.high_frequency_share,
                "frequency_attention_share": block.frequency_share,
            }
            for block in blocks
        }
        for label, blocks in responses.items()
    }
    files.write_text(out / "explain.json", json.dumps(results, indent=1) + "\n")
    return results


def responses_at(segmenter: Segmenter, slices: Slices, index: int) -> list[BlockResponse]:
    """To one slice or, if that is cut into tiles, to the middle one."""
    working, tiles = min(index // slices.group, slices.count - 1), cover(slices.size)
    tile = tiles[len(tiles) // 2]
    image = _tensor(NetworkInputs(slices, tile.size), working, tile)
    return block_responses(segmenter.network, image)


def _named_models(given: Location | Sequence[Location]) -> dict[str, Segmenter]:
    """By their last names, where those tell them apart."""
    models = model_names(given)
    if len(models) > 2:
        raise LapformerError("explain takes one model, or two to compare.")
    segmenters = [load(model, "cpu", "float32") for model in models]
    names = [Path(model).name for model in models]
    if len(set(names)) < len(names) or not all(names):
        names = [str(Path(model)) for model in models]
    return dict(zip(names, segmenters, strict=True))


def _chosen_class(
    segmenter: Segmenter, segmentation: Segmentation, wanted: str | int | None
) -> tuple[str, tuple[int, ...]]:
    voxels, regions = segmentation.voxels(), segmentation.labels.regions
    sizes = {name: sum(voxels[class_id] for class_id in ids) for name, ids in regions.items()}
    if not segmentation.numbers.any():
        raise LapformerError("The model finds none of its classes in this image.")
    name, ids = segmenter.region_named(
        max(sizes, key=sizes.__getitem__) if wanted is None else wanted
    )
    if not sizes[name]:
        found = listing((other for other in sizes if sizes[other]), 20)
        raise LapformerError(f"The model finds no {name} in this image, only: {found}.")
    return name, ids


def _grad_cam(
    segmenter: Segmenter, slices: Slices, numbers: Sequence[int], shown_in: np.ndarray
) -> np.ndarray:
    """(slices, rows, columns) in 0..1. For several classes, the highest of theirs."""
    tiles, heat = cover(slices.size), np.zeros(slices.stack.shape[1:], np.float32)
    inputs = NetworkInputs(slices, tiles[0].size)
    for working in np.unique(shown_in // slices.group).tolist():
        cam = np.zeros(slices.size, np.float32)
        for tile in tiles:
            image = _tensor(inputs, working, tile)
            maps = [grad_cam(segmenter.network, image, number) for number in numbers]
            tile.add(np.max(maps, axis=0)[inputs.content], cam)
        placed = SliceScores(cam[None], slices.box, slices.stack.shape[2:]).placed(cam)
        heat[working * slices.group : (working + 1) * slices.group] = placed
    heat /= max(float(heat.max()), 1e-30)
    return heat


def _tensor(inputs: NetworkInputs, working: int, tile: Tile) -> torch.Tensor:
    return torch.from_numpy(to_network_range(inputs.batch([working], tile.region)))
