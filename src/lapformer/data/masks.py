"""Masks without their images: the truth and the predictions of `evaluate` and `compare`."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lapformer.data import checks
from lapformer.data.codebook import Decoding, make_codebook
from lapformer.data.dataset import Case, Dataset
from lapformer.data.layouts import TABLE_SUFFIXES, finished, read_table
from lapformer.data.layouts.masks_alone import read_masks_alone
from lapformer.data.loading import decode, read_stored
from lapformer.data.names import split_named
from lapformer.data.options import DataOptions
from lapformer.data.pairing import pair
from lapformer.data.threads import read_each
from lapformer.errors import LapformerError
from lapformer.io import Source, read_channels
from lapformer.io.coding import Evidence, examine
from lapformer.io.image import Geometry, Mask
from lapformer.io.stored import StoredMask, count_ids
from lapformer.labels import EVERY_CLASS, Labels

_KEPT_BYTES = 2**28  # masks beyond this are read again, so memory does not grow with the cases


def find_masks(path: Path, options: DataOptions, predicted: bool = False) -> Dataset:
    """The cases of a data set, a manifest, a folder of masks or one file. No voxel is read.

    A case has images if the data set gives them, or `options.images`, or a folder beside the masks.
    """
    if not path.exists():
        raise LapformerError(f"{path} does not exist.")
    is_table = path.is_file() and path.suffix.lower() in TABLE_SUFFIXES
    dataset = None
    if not predicted and (is_table or path.is_dir()):
        dataset = _as_dataset(path, options)
    if dataset is None:
        alone = options.but(images=None, masks=None) if predicted else options
        dataset = finished(read_masks_alone(path, alone, with_images=not predicted), alone)
    if dataset.ambiguities:
        raise LapformerError(f"In {dataset.root}, {dataset.ambiguities[0]}")
    if not dataset.cases or (dataset.broken and not is_table):
        raise LapformerError(next(iter(dataset.broken), f"{path} holds no mask."))
    return dataset


def _as_dataset(path: Path, options: DataOptions) -> Dataset | None:
    """None if these are masks alone. Without --masks, a plain --images only adds their images."""
    is_pattern = any(sign in (options.images or "") for sign in "*{")
    if not options.masks and not is_pattern:
        options = options.but(images=None)
    dataset = read_table(path, options)
    return dataset if dataset.cases or path.is_file() else None


def pair_cases(
    predicted: Sequence[Case], truth: Sequence[Case]
) -> tuple[list[tuple[Case, Case]], list[Case], list[Case]]:
    """(pairs, only predicted, only true). A prediction is named after its case, image or mask."""

    def with_split(case: Case) -> str:
        """As the case is called in a data set whose other split has its name too."""
        folders = case.masks[0].source.location.absolute().parent.parts[-3:]
        split = case.split or next(filter(None, map(split_named, reversed(folders))), None)
        return f"{split}_{case.name}"

    def without_folders(case: Case) -> str:
        return case.name if "." in case.name else case.first_file.location.name.partition(".")[0]

    ways: list[Callable[[Case], str]] = [
        lambda case: case.name,
        lambda case: case.images[0].name if case.images else case.name,
        lambda case: case.masks[0].source.name,
        with_split,
        without_folders,
    ]
    pairs = []
    said = {_stand_in(case, case.name): case for case in predicted}
    meant = list(truth)
    for name_of in ways:
        stand_ins = {_stand_in(case, name_of(case)): case for case in meant}
        matched = pair(list(said), list(stand_ins))[0]
        pairs += [(said.pop(ours), stand_ins.pop(theirs)) for ours, theirs in matched]
        meant = list(stand_ins.values())
    return sorted(pairs, key=lambda both: both[0].name), list(said.values()), meant


def _stand_in(case: Case, name: str) -> Source:
    """A source of this name, that differs from every other case's."""
    files = (*(mask.source for mask in case.masks), *case.images)
    series_uid = next((file.series_uid for file in files if file.series_uid), "")
    return Source(name, (), case.name, series_uid=series_uid)


@dataclass(frozen=True, eq=False)
class MaskSet:
    """Masks in one set of ids, decoded as `train` decodes them.

    Attributes:
        has_class_table: The classes were stated as a whole, as in a `dataset.json` or in the header
            of a predicted mask, and not just seen, as ids and drawn segments are.
    """

    labels: Labels
    has_class_table: bool
    warnings: tuple[str, ...]
    _stored: Callable[[Case], StoredMask]
    _decodings: dict[str, Decoding]

    def read(self, case: Case) -> Mask:
        decoding = self._decodings[case.name]
        return decode(self._stored(case), decoding, self.labels, case.masks[0].source)


def open_masks(
    dataset: Dataset,
    cases: Sequence[Case],
    options: DataOptions,
    predicted: bool = False,
    grid_of: Callable[[Case], Geometry] | None = None,
) -> MaskSet:
    """Read these cases' masks once, to settle what their values mean.

    Args:
        predicted: Nothing about them is suspicious, and they are never sparse.
        grid_of: Where to fill the contours of a case that has no images.
    """
    stored = _Store(options, grid_of)
    errors: list[str] = []
    evidence = read_each(lambda c: examine(stored(c), c.masks[0].source), cases, errors)
    if errors:
        raise LapformerError(errors[0])
    if predicted:
        options = options.but(unlabelled_slices=None)
        if options.background and not _has_background(cases, evidence, stored, options.background):
            options = options.but(background=None)
    every_class = options.but(classes=(*(options.classes or ()), EVERY_CLASS))
    codebook = make_codebook(evidence, dataset.legend, every_class)
    decodings = {case.name: each for case, each in zip(cases, codebook.decodings, strict=True)}
    has_table = any(
        not (case.masks[0].is_drawn or case.masks[0].class_name)
        and (dataset.legend.labels.names or each.labels.names)
        for case, each in zip(cases, evidence, strict=True)
    )
    masks = MaskSet(codebook.labels, has_table, (), stored, decodings)
    if predicted:
        return masks
    evidence_of = {case.name: each for case, each in zip(cases, evidence, strict=True)}

    def facts_of(case: Case) -> checks.MaskFacts:
        ids = masks.read(case).array
        return checks.mask_facts(ids, count_ids(ids), masks.labels.ignore, evidence_of[case.name])

    facts = read_each(facts_of, cases, errors)
    if stops := [*errors, *checks.label_stops(facts, codebook, options)]:
        raise LapformerError(stops[0])
    return replace(masks, warnings=tuple(checks.solid_void(facts, codebook, options)))


def _has_background(
    cases: Sequence[Case],
    evidence: Sequence[Evidence],
    stored: Callable[[Case], StoredMask],
    background: int,
) -> bool:
    """Whether predictions use the truth's background: other tools write 0 whatever it was."""
    if any(each.labels.names for each in evidence):
        return False  # they state their own
    votes = Counter[bool]()
    for case in cases[:: max(1, len(cases) // 9)]:
        array = stored(case).array
        votes[bool((array != 0).mean() > 0.5)] += 1
    return votes[True] >= votes[False]


class _Store:
    """Reads each case's stored mask, and keeps the first ones in memory."""

    def __init__(self, options: DataOptions, grid_of: Callable[[Case], Geometry] | None) -> None:
        self._reading, self._grid_of = options.reading, grid_of
        self._kept: dict[str, StoredMask] = {}
        self._room, self._lock = _KEPT_BYTES, threading.Lock()

    def __call__(self, case: Case) -> StoredMask:
        if case.name in self._kept:
            return self._kept[case.name]
        stored = read_stored(case, self._reading, lambda: self._grid(case))
        with self._lock:
            if stored.array.nbytes <= self._room:
                self._room -= stored.array.nbytes
                self._kept[case.name] = stored
        return stored

    def _grid(self, case: Case) -> Geometry | None:
        if case.images:
            return read_channels(case.images, self._reading).geometry
        needs_grid = any(mask.source.needs_grid for mask in case.masks)
        return self._grid_of(case) if self._grid_of and needs_grid else None
