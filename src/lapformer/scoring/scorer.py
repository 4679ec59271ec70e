"""From masks to scores: the one path behind validation, `evaluate` and `compare`."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from lapformer.data.presets import PROTOCOLS
from lapformer.errors import LapformerError
from lapformer.io.image import Mask, memory_order
from lapformer.labels import Labels
from lapformer.parallel import cores
from lapformer.scoring.classes import (
    Members,
    counted_voxels,
    layers,
    members_in,
    numbered,
    to_numbers,
)
from lapformer.scoring.overlap import Confusion, confusions, foreground_box
from lapformer.scoring.protocols import apply_rules, check_rules
from lapformer.scoring.results import CaseScores
from lapformer.scoring.surface import SurfaceDistances, surfaces


def score_case(
    name: str,
    predicted: Mask,
    truth: Mask,
    classes: Labels | Mapping[int, str],
    protocol: str = "standard",
    tolerance_mm: float = 2.0,
    ignore_label: int | None = None,
) -> CaseScores:
    """Score two masks that share a grid. Ids outside `classes` count as background.

    Voxels whose truth is `ignore_label` count for nothing. Without spacing, distances and the
    tolerance are in pixels.
    """
    check_rules(protocol, tolerance_mm)
    said, meant, total = predicted.array, truth.array, truth.array.size
    if said.shape != meant.shape:
        raise LapformerError(f"{name}: the prediction is {said.shape} and the truth {meant.shape}.")
    if ignore_label is not None:
        total = int(np.count_nonzero(meant != ignore_label))
        said, meant = (mask.array for mask in counted_voxels(predicted, truth, ignore_label))

    rules = PROTOCOLS[protocol]
    if rules.forgives or truth.geometry.affine is None:
        steps, unit = np.eye(meant.ndim), "voxels" if rules.forgives else "pixels"
    else:
        steps, unit = truth.geometry.affine[:3, :3].T, "mm"
    diagonal = float(np.linalg.norm(np.linalg.norm(steps, axis=1) * meant.shape))
    said, meant, steps = _compact(said, meant, steps)

    names = numbered(classes)
    sides = members_in(predicted, names), members_in(truth, names)
    counts: dict[int, Confusion] = {}
    distances: dict[int, SurfaceDistances] = {}
    for layer in layers(*sides):
        ours = _layer(said, {number: sides[0][number] for number in layer})
        theirs = _layer(meant, {number: sides[1][number] for number in layer})
        counts |= confusions(ours, theirs, layer, total)
        on_both = [number for number in layer if counts[number].predicted and counts[number].truth]
        distances |= _surface_distances(ours, theirs, on_both, steps)

    voxel_ml, scores = truth.geometry.voxel_ml, {}
    for number, class_name in names.items():
        count = counts[number]
        scores[class_name] = {
            **apply_rules(rules, count, distances.get(number), diagonal, tolerance_mm),
            "predicted_ml": voxel_ml and voxel_ml * count.predicted,
            "truth_ml": voxel_ml and voxel_ml * count.truth,
        }
    return CaseScores(name, scores, {names[i]: counts[i] for i in names}, unit, tolerance_mm)


def _layer(ids: np.ndarray, members: Members) -> np.ndarray:
    """Ids that are their classes' numbers already are left alone; other ids do no harm."""
    is_plain = all(own == (number,) for number, own in members.items())
    return ids if is_plain or not ids.size else to_numbers(ids, members)


def _compact(
    said: np.ndarray, meant: np.ndarray, steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Crop to the foreground, with the axes in memory order; no score depends on either.

    An axis of length 1 is dropped: a single slice has an outline, and is not surface all over.
    """
    axes = memory_order(meant)
    kept = [axis for axis in axes if meant.shape[axis] > 1] or [0]
    shape = [meant.shape[axis] for axis in kept]
    said, meant = said.transpose(axes).reshape(shape), meant.transpose(axes).reshape(shape)
    box = foreground_box(said, meant)
    return np.ascontiguousarray(said[box]), np.ascontiguousarray(meant[box]), steps[kept]


def _surface_distances(
    said: np.ndarray, meant: np.ndarray, ids: list[int], steps: np.ndarray
) -> dict[int, SurfaceDistances]:
    if not ids:
        return {}
    # NumPy and the tree release the GIL, so threads use every core without copying a mask.
    with ThreadPoolExecutor(min(8, cores())) as pool:
        ours, theirs = pool.map(surfaces, (said, meant), (ids, ids))
        jobs = {
            i: pool.submit(SurfaceDistances.between, ours[i], theirs[i], meant.shape, steps)
            for i in sorted(ids, key=lambda i: -len(theirs[i]))
        }
        return {class_id: job.result() for class_id, job in jobs.items()}
