"""Choosing the working grid: the plane, the crop and the resolution."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from lapformer.data.labelled import LabelledData
from lapformer.errors import LapformerError
from lapformer.io.orientation import PLANES, Plane, acquisition_plane, slice_axis
from lapformer.model.body import TISSUE_LEVEL, body_box
from lapformer.model.spec import Preprocessing
from lapformer.training.intensities import choose_modalities, choose_windows
from lapformer.training.settings import Settings
from lapformer.training.traits import SHRINKS, Traits

PAPER_SIDE = 224
MIN_SIDE = 64  # smaller slices are enlarged, since the network's first step halves them
MIN_BODY_MM = 150.0  # a narrower field of view is a crop already
KEPT_DICE = 0.997  # what shrinking must leave of the labels, on average over the classes
NEARLY_NATIVE = 0.9  # shrinking less than this would blur, and save little
FINE_MARGIN, MAX_ENLARGED_SIDE = 1.3, 1024


def choose_preprocessing(data: LabelledData, settings: Settings, side: float) -> Preprocessing:
    """`side` is that of a square working slice which suits the budget, unless labels need more."""
    geometries = [data.facts[case.name].geometry for case in data.split.train]
    traits: list[Traits] = [data.measured[case.name] for case in data.split.train]
    has_spacing = all(geometry.spacing_mm for geometry in geometries)
    has_depth = bool(np.median([each.shape[0] for each in traits]) > 1)
    _refuse_what_cannot_apply(settings, has_spacing, has_depth)

    modalities = choose_modalities(data, settings)
    windows, converts_scale = choose_windows(data, settings, modalities)
    planes = Counter(acquisition_plane(each) for each in geometries if slice_axis(each) is not None)
    draft = Preprocessing(
        windows=windows,
        modalities=modalities,
        converts_scale=converts_scale,
        volumes=geometries[0].is_volume,
        axes=PLANES[settings.plane or _usual_plane(planes, len(geometries))],
        own_plane=settings.plane is None,
        size=(settings.working_size or PAPER_SIDE,) * 2,
        neighbours=settings.neighbours if has_depth else (0,),
    )
    if settings.method.whole_slices:
        repeats = 3 if len(windows) == 1 else 1  # the paper's network takes three channels
        return draft.but(stretch=True, neighbours=draft.neighbours * repeats)
    if has_spacing:
        return _in_millimetres(draft, data, traits, settings, side)

    pixels = np.median([each.shape[1:] for each in traits], axis=0)
    wanted = settings.working_size or _picture_side(traits, data, _side(pixels), side)
    zoom = wanted / _side(pixels)
    are_tiles = _are_tiles(traits) if settings.tiles is None else settings.tiles
    return draft.but(
        size=_rounded(pixels * zoom),
        zoom=float(f"{zoom:.3g}") if are_tiles else None,
        rounds_size=wanted < 1.5 * side,
    )


def _refuse_what_cannot_apply(settings: Settings, has_spacing: bool, has_depth: bool) -> None:
    if not has_spacing and (settings.spacing_mm or settings.plane):
        option = "--spacing-mm" if settings.spacing_mm else "--plane"
        raise LapformerError(
            f"{option} needs scans with a spacing and an orientation, and these images have "
            "none. --working-size sets their resolution."
        )
    if has_spacing and settings.tiles is not None:
        raise LapformerError("--tiles is for pictures. Scans keep their scale by their spacing.")
    usual = (0,), Settings.model_fields["neighbours"].default
    if not has_depth and settings.neighbours not in usual:
        raise LapformerError("--neighbours needs volumes, and these images are single slices.")


def _usual_plane(thick_planes: Counter[Plane], cases: int) -> Plane:
    """Scans of cubic voxels can be cut any way, so the others decide, unless they are few."""
    return thick_planes.most_common(1)[0][0] if thick_planes.total() > cases / 4 else "axial"


def _in_millimetres(
    draft: Preprocessing,
    data: LabelledData,
    traits: Sequence[Traits],
    settings: Settings,
    side: float,
) -> Preprocessing:
    spacings, extents = [], []
    for case in data.split.train:
        geometry = data.facts[case.name].geometry
        stacking = draft.stacking(geometry)
        assert stacking.spacing_mm
        spacings.append(stacking.spacing_mm)
        extents.append(
            [geometry.shape[a] * mm for a, mm in zip(stacking.axes, spacings[-1], strict=True)]
        )
    spacing, whole_mm = np.median(spacings, axis=0), np.median(extents, axis=0)[1:]
    body_mm = _body_extent_mm(draft, data, traits) if whole_mm.min() > MIN_BODY_MM else None
    extent_mm = whole_mm if body_mm is None else body_mm

    native_mm = spacing[1:].min()
    share = _side(extent_mm) / _side(whole_mm)
    needed = share * _side_for_labels(traits, data, _side(whole_mm) / native_mm, side / share)
    wanted = settings.working_size or max(needed, MIN_SIDE)
    spacing_mm = settings.spacing_mm or float(f"{_side(extent_mm) / wanted:.3g}")
    return draft.but(
        spacing_mm=spacing_mm,
        size=_rounded(extent_mm / spacing_mm),
        crop_to_body=body_mm is not None,
        slice_mm=float(f"{max(spacing[0], spacing_mm):.3g}"),
    )


def _body_extent_mm(
    draft: Preprocessing, data: LabelledData, traits: Sequence[Traits]
) -> np.ndarray | None:
    """The body's typical height and width; None if cropping to it could cut a label off."""
    extents = []
    for case, each in zip(data.split.train, traits, strict=True):
        if each.stacking.axes != draft.stacking(data.facts[case.name].geometry).axes:
            return None  # it was measured in another plane
        assert each.tissue is not None and each.stacking.spacing_mm
        low, high = draft.windows[0] or each.window
        body = body_box(each.tissue > low + TISSUE_LEVEL * (high - low), each.shape[1:])
        for class_id in each.classes.keys() & data.classes.keys():
            for label, side in zip(each.classes[class_id].box, body, strict=True):
                if label.start < side.start or label.stop > side.stop:
                    return None
        pixels = [side.stop - side.start for side in body]
        extents.append(np.multiply(pixels, each.stacking.spacing_mm[1:]))
    return np.median(extents, axis=0)


def _picture_side(
    traits: Sequence[Traits], data: LabelledData, native: float, side: float
) -> float:
    """The network draws fine structures better with some more pixels than just hold them."""
    needed = _side_for_labels(traits, data, native, side)
    if needed < 2 * side:
        return needed
    return min(FINE_MARGIN * needed, max(native, MAX_ENLARGED_SIDE))


def _side_for_labels(
    traits: Sequence[Traits], data: LabelledData, native: float, side: float
) -> float:
    """The least side, from `side` up to `native`, at which the labels lose almost nothing."""
    if native * NEARLY_NATIVE <= side:
        return max(native, MIN_SIDE)
    candidates = np.geomspace(side, native, 24)
    by_class: dict[int, list[np.ndarray]] = {}
    for each in traits:
        shrinks = _side(np.array(each.shape[1:])) / candidates
        for class_id in each.classes.keys() & data.classes.keys():
            if (kept := each.classes[class_id].kept) is not None:
                by_class.setdefault(class_id, []).append(np.interp(shrinks, SHRINKS, kept))
    if not by_class:
        return side
    kept = np.mean([np.mean(cases, axis=0) for cases in by_class.values()], axis=0)
    enough = candidates[kept >= KEPT_DICE]
    return float(enough[0]) if enough.size and enough[0] < NEARLY_NATIVE * native else native


def _are_tiles(traits: Sequence[Traits]) -> bool:
    """A photo is framed around its subject. A tile's labels go on, into every edge and corner."""
    coverage = np.mean([each.coverage for each in traits], axis=0)
    corners = coverage[[0, 0, -1, -1], [0, -1, 0, -1]]
    edges = coverage[0], coverage[-1], coverage[:, 0], coverage[:, -1]
    return bool(min(part.mean() for part in (corners, *edges)) > 0.4 * coverage.mean())


def _side(size: np.ndarray) -> float:
    return math.sqrt(size.prod())


def _rounded(size: np.ndarray) -> tuple[int, int]:
    return max(1, round(size[0])), max(1, round(size[1]))
