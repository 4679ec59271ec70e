"""One case packed for the review page's viewer, within a fixed number of bytes.

Intensities go as one JPEG a slice; masks go losslessly. A case that would not fit is thinned,
along its finest axes first, and the viewer says so.
"""

import json
import zlib
from base64 import b64encode
from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from lapformer.io.image import Image, Mask
from lapformer.io.orientation import Stacking, slice_axis
from lapformer.report.rendering import (
    SIDES,
    display_slice,
    display_window,
    nearest_indices,
    patient_sides,
    resize_labels,
)
from lapformer.scoring.classes import members_in, outside_in

MAX_BYTES = 4_700_000
MAX_VOXELS = 42_000_000
MAX_PIXELS = 1_500_000
_QUALITIES = (88, 78, 66, 54)


def jpeg(picture: np.ndarray, quality: int = _QUALITIES[0]) -> str:
    """uint8 (rows, columns, 1 or 3) as base64."""
    encoded = cv2.imencode(".jpg", picture[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return b64encode(encoded.tobytes()).decode()


def pack_case(
    image: Image | None,
    predicted: Mask,
    truth: Mask | None,
    uncertainty: np.ndarray | None,
    classes: Mapping[int, str],
) -> str:
    """JSON of arrays as axial (slices, rows, columns).

    A mask's values are positions in "members", whose items list positions in `classes`.
    """
    geometry = predicted.geometry
    stacking, across = Stacking.of(geometry), slice_axis(geometry)
    full = stacking.to_stack(predicted.array).shape
    spacing = stacking.spacing_mm or (1.0, 1.0, 1.0)
    window = display_window(image) if image else (0, 255)
    voxels = min(predicted.array.size, MAX_VOXELS if geometry.is_volume else MAX_PIXELS)
    masks = {"predicted": predicted, "truth": truth} if truth else {"predicted": predicted}
    members, values = _memberships(masks, classes)
    while True:
        shape = _thinned(full, spacing, voxels)
        case: dict[str, Any] = {
            "shape": shape,
            "fullShape": full,
            "members": members,
            "extent": np.multiply(full, spacing).tolist(),
            "flipped": stacking.flipped,
            "hasSpacing": bool(stacking.spacing_mm),
            "sides": list(SIDES.values()) if patient_sides(geometry, stacking) else None,
            "plane": 0 if across is None else stacking.axes.index(across),
            "colour": bool(image and len(image.array) == 3 and not geometry.is_volume),
        }
        for key, mask in masks.items():
            case[key] = _deflated(stacking.to_stack(mask.array), shape, values[key])
        if uncertainty is not None:
            doubt = _slices(Image(uncertainty[None], geometry), stacking, (0, 255), shape, full[0])
            case["uncertainty"] = [jpeg(picture, _QUALITIES[-1]) for picture in doubt]
        if image:
            pictures = _slices(image, stacking, window, shape, full[0])
            quality = _best_quality(pictures, MAX_BYTES - len(json.dumps(case)))
            case["image"] = [jpeg(picture, quality) for picture in pictures]
        packed = json.dumps(case)
        if len(packed) <= MAX_BYTES:
            return packed
        voxels = int(voxels * 0.7 * MAX_BYTES / len(packed))


def _memberships(
    masks: Mapping[str, Mask], classes: Mapping[int, str]
) -> tuple[list[tuple[int, ...]], dict[str, np.ndarray]]:
    """The sets of classes that a voxel can be in, and for each mask a table from its ids to those.

    A table's last entry is 0, and stands for all higher ids.
    """
    positions = {number: position for position, number in enumerate(classes)}
    sides = {key: members_in(mask, classes) for key, mask in masks.items()}
    order = outside_in(sides["predicted"])
    value_of: dict[tuple[int, ...], int] = {(): 0}
    tables = {}
    for key, members in sides.items():
        owners: dict[int, tuple[int, ...]] = {}
        for number in order:
            owners |= {i: (*owners.get(i, ()), positions[number]) for i in members[number]}
        tables[key] = [
            value_of.setdefault(owners.get(i, ()), len(value_of))
            for i in range(max(owners, default=0) + 2)
        ]
    dtype = np.dtype(np.uint8 if len(value_of) <= 256 else "<u2")
    return list(value_of), {key: np.array(table, dtype) for key, table in tables.items()}


def _thinned(shape: tuple[int, ...], spacing: Sequence[float], voxels: int) -> tuple[int, ...]:
    """The finest grid of at most `voxels` that has no step finer than one common limit."""
    step, counts = min(spacing), np.array(shape)
    while counts.prod() > voxels:
        step *= 1.02
        counts = np.clip(np.multiply(shape, spacing) // step, 1, shape).astype(int)
    return tuple(counts.tolist())


def _slices(
    image: Image, stacking: Stacking, window: tuple[float, float], shape: Sequence[int], depth: int
) -> list[np.ndarray]:
    indices = nearest_indices(depth, shape[0])
    return [display_slice(image, stacking, i, window, (shape[1], shape[2])) for i in indices]


def _best_quality(pictures: list[np.ndarray], room: int) -> int:
    sample = pictures[:: max(1, len(pictures) // 12)]
    for quality in _QUALITIES:
        if np.mean([len(jpeg(p, quality)) for p in sample]) * len(pictures) < 0.95 * room:
            break
    return quality


def _deflated(stack: np.ndarray, shape: Sequence[int], values: np.ndarray) -> str:
    stream = zlib.compressobj(strategy=zlib.Z_RLE)
    parts = []
    for index in nearest_indices(len(stack), shape[0]):
        labels = resize_labels(stack[index], tuple(shape[1:]))
        parts.append(stream.compress(values.take(labels, mode="clip").tobytes()))
    return b64encode(b"".join([*parts, stream.flush()])).decode()
