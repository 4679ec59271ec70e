"""Deriving the preprocessing from the training cases: intensities, plane and resolution."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from lapformer.data import presets
from lapformer.data.facts import CaseFacts
from lapformer.data.labelled import LabelledData
from lapformer.io.image import Modality
from lapformer.io.orientation import PLANES, Stacking, acquisition_plane
from lapformer.model.preprocess import BYTE_WINDOW, Slices
from lapformer.model.spec import Preprocessing, Window
from lapformer.training.settings import Settings

PAPER_SIDE = 224
MIN_SIDE = 64  # smaller slices are enlarged, since the network's first step halves them
MIN_WINDOW_HU = 400.0
MIN_BODY_MM = 150.0  # a narrower field of view is a crop already
THICKNESS_SHARE = 0.13  # of a picture's side: a class this thick suits the usual working size
MEASURED_CASES, MEASURED_PICTURES = 5, 40


def derive_preprocessing(data: LabelledData, settings: Settings, side: int) -> Preprocessing:
    """`side` is that of the largest square working slice that the budget affords."""
    facts = [data.survey.facts[case.name] for case in data.split.train]
    channels = range(max(each.channels for each in facts))
    modalities = tuple(_modality(data, facts, channel, settings) for channel in channels)
    windows = tuple(_window(facts, c, modalities[c], settings) for c in channels)
    volumes = facts[0].geometry.is_volume
    planes = Counter(acquisition_plane(each.geometry) for each in facts)
    axes = PLANES[settings.plane or planes.most_common(1)[0][0]]
    stackings = [Stacking.of(each.geometry, axes) for each in facts]
    shapes = np.array(
        [
            [each.geometry.shape[axis] for axis in stacking.axes] or [1, *each.geometry.shape]
            for each, stacking in zip(facts, stackings, strict=True)
        ]
    )
    draft = Preprocessing(
        windows=windows,
        modalities=modalities,
        volumes=volumes,
        axes=axes,
        converts_scale=True,
        size=(PAPER_SIDE, PAPER_SIDE),
        neighbours=settings.neighbours if np.median(shapes[:, 0]) > 1 else (0,),
    )
    if settings.method.whole_slices:
        size = (settings.working_size or PAPER_SIDE,) * 2
        repeats = 3 if len(windows) == 1 else 1  # the paper's network takes three channels
        return draft.but(size=size, stretch=True, neighbours=draft.neighbours * repeats)

    pixels = np.median(shapes[:, 1:], axis=0)
    if any(stacking.spacing_mm is None for stacking in stackings):
        native = _side(pixels)
        affordable = side if volumes else _picture_side(data, side)
        wanted = settings.working_size or min(affordable, max(native, MIN_SIDE))
        return draft.but(size=_rounded(pixels * wanted / native))

    spacing = np.median(np.array([stacking.spacing_mm for stacking in stackings]), axis=0)
    extent_mm = pixels * spacing[1:]
    crop_to_body = bool(extent_mm.min() > MIN_BODY_MM)
    if crop_to_body:
        extent_mm = _body_extent_mm(data, draft.but(crop_to_body=True))
    native = _side(extent_mm) / spacing[1:].min()
    wanted = settings.working_size or min(side, max(native, MIN_SIDE))
    spacing_mm = settings.spacing_mm or float(f"{_side(extent_mm) / wanted:.3g}")
    return draft.but(
        spacing_mm=spacing_mm,
        size=_rounded(extent_mm / spacing_mm),
        crop_to_body=crop_to_body,
        slice_mm=float(f"{max(spacing[0], spacing_mm):.3g}"),
    )


def _modality(
    data: LabelledData, facts: Sequence[CaseFacts], channel: int, settings: Settings
) -> Modality:
    declared = (*data.dataset.modalities[channel:], None)[0]
    stated = Counter(each.modality for each in facts).most_common(1)[0][0]
    preset: Modality | None = "CT" if settings.preset == "synapse" else None
    if known := settings.modality or preset or declared or stated:
        return known
    if not facts[0].geometry.is_volume:
        return "other"
    # Fat and air, at −100 and −1000 HU, fill much of any CT and are in no MR.
    negative = np.median([np.mean(each.sample[channel] < -50) for each in facts])
    highest = np.median([each.maximum[channel] for each in facts])
    return "CT" if negative > 0.03 and highest > 50 else "other"


def _window(
    facts: Sequence[CaseFacts], channel: int, modality: Modality, settings: Settings
) -> Window | None:
    if settings.window:
        return settings.window
    if settings.preset == "synapse":
        return presets.SYNAPSE_WINDOW_HU
    lowest = min(each.minimum.min() for each in facts)
    highest = max(each.maximum.max() for each in facts)
    if facts[0].geometry.affine is None and lowest >= 0 and highest <= 255 and modality != "MR":
        return BYTE_WINDOW
    if modality != "CT":
        return None
    inside = np.concatenate([each.foreground_sample[channel] for each in facts])
    low, high = np.percentile(inside, [1, 99.5]).tolist()
    # Borders are drawn against the tissue around a class, so the window takes that in too.
    margin = max(0.1 * (high - low), (MIN_WINDOW_HU - (high - low)) / 2)
    return float(round(low - margin)), float(round(high + margin))


def _body_extent_mm(data: LabelledData, draft: Preprocessing) -> np.ndarray:
    cases = data.split.train
    extents = []
    for case in cases[:: math.ceil(len(cases) / MEASURED_CASES)]:
        slices = Slices(data.load(case)[0], draft)
        assert slices.stacking.spacing_mm
        pixels = [side.stop - side.start for side in slices.box]
        extents.append(np.multiply(pixels, slices.stacking.spacing_mm[1:]))
    return np.median(extents, axis=0)


def _picture_side(data: LabelledData, side: int) -> float:
    """Coarse for thick classes, where seeing more pictures pays more than detail; fine for thin."""
    cases, thickness = data.split.train, defaultdict(list)
    for case in cases[:: math.ceil(len(cases) / MEASURED_PICTURES)]:
        labels = data.load(case)[1].array
        step = max(1, round(_side(np.array(labels.shape)) / (2 * side)))
        labels = labels[::step, ::step]
        for class_id in set(data.survey.facts[case.name].class_voxels) & set(data.classes):
            inside = np.pad(labels == class_id, 1)
            outline = sum(np.count_nonzero(np.diff(inside, axis=axis)) for axis in (0, 1))
            if outline:  # 4 × area / outline is the side of a square, and twice a line's width
                thickness[class_id].append(4 * inside.sum() / outline / math.sqrt(labels.size))
    if not thickness:
        return side
    thinnest = min(float(np.median(shares)) for shares in thickness.values())
    return float(np.clip(THICKNESS_SHARE / thinnest, 0.58, 2) * side)


def _side(size: np.ndarray) -> float:
    return math.sqrt(size.prod())


def _rounded(size: np.ndarray) -> tuple[int, int]:
    return max(1, round(size[0])), max(1, round(size[1]))
