"""Finding each prediction's truth and image, before any of them is read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lapformer.data.dataset import Dataset
from lapformer.data.layouts import find_dataset
from lapformer.data.layouts.folders import match_cases
from lapformer.data.pairing import IMAGE_WORDS, MASK_WORDS, pair, split_named, words
from lapformer.errors import LapformerError, listing
from lapformer.io import ReadOptions, Source, find_sources

SHEETS = ("classes.png", "outlines.png", "worst.png")
_NOT_MASKS = {"probabilities", "uncertainty"}  # folders that `predict` writes beside its masks


@dataclass(frozen=True)
class CaseFiles:
    name: str
    predicted: Source
    truth: Source


@dataclass(frozen=True)
class Inputs:
    """The paired files, the names left over, and the truth's data set if it has one."""

    cases: tuple[CaseFiles, ...]
    without_prediction: tuple[str, ...]
    without_truth: tuple[str, ...]
    dataset: Dataset | None


def find_inputs(predicted: Path, truth: Path, options: ReadOptions) -> Inputs:
    said = _masks_in(predicted, options)
    dataset = _as_dataset(truth, options)
    if dataset:
        meant = [replace(case.mask, name=case.name) for case in dataset.cases]
    else:
        meant = _masks_in(truth, options)
        home = _mask_folder(truth)
        if home and (home.parent / "dataset.json").is_file():
            dataset = find_dataset(home.parent, options)

    pairs, only_said, only_meant = pair(said, meant)
    if predicted.is_file() and truth.is_file() and len(meant) == 1:
        pairs, only_said, only_meant = [(said[0], meant[0])], [], []
    if not pairs:
        raise LapformerError(
            f"No name in {predicted} ({listing([s.name for s in said], 2)}) matches one in {truth} "
            f"({listing([s.name for s in meant], 2)}). Name each mask after its case."
        )
    return Inputs(
        tuple(CaseFiles(ours.name, ours, theirs) for ours, theirs in pairs),
        tuple(sorted(source.name for source in only_meant)),
        tuple(sorted(source.name for source in only_said)),
        dataset,
    )


def find_images(
    inputs: Inputs, truth: Path, images: Path | None, options: ReadOptions
) -> dict[str, tuple[Source, ...]]:
    """Each case's image files: from `images`, or the data set, or the folder beside the truth."""
    if images is None and inputs.dataset:
        by_mask = {case.mask.location.resolve(): case.images for case in inputs.dataset.cases}
        return {c.name: by_mask.get(c.truth.location.resolve(), ()) for c in inputs.cases}
    found = find_sources([images] if images else _image_folders(truth), options)
    if images and len(found.sources) == len(inputs.cases) == 1:
        return {inputs.cases[0].name: found.sources}
    masks = [replace(case.truth, name=case.name) for case in inputs.cases]
    matched = {case.mask.name: case.images for case in match_cases(found.sources, masks, None)[0]}
    if images and not matched:
        raise LapformerError(
            found.errors[0] if found.errors else f"No image in {images} is named like a case."
        )
    # TransUNet's files hold the image with its label.
    return {c.name: (c.truth,) for c in inputs.cases if c.truth.format == "arrays"} | matched


def _masks_in(path: Path, options: ReadOptions) -> list[Source]:
    found = find_sources([path], options, segmentations=True)
    if found.errors:
        raise LapformerError(found.errors[0])

    def is_mask(file: Path) -> bool:
        is_our_sheet = file.name in SHEETS and file.with_name("scores.json").exists()
        return not (is_our_sheet or _NOT_MASKS.intersection(file.relative_to(path).parts[:1]))

    masks = [source for source in found.sources if path.is_file() or is_mask(source.paths[0])]
    if not masks:
        raise LapformerError(f"{path} holds no mask.")
    return masks


def _as_dataset(truth: Path, options: ReadOptions) -> Dataset | None:
    if truth.suffix.lower() in (".csv", ".tsv", ".json") or (truth / "dataset.json").is_file():
        return find_dataset(truth, options)
    try:
        return find_dataset(truth, options) if truth.is_dir() else None
    except LapformerError:
        return None  # masks with no images among them


def _mask_folder(truth: Path) -> Path | None:
    """The folder named like `labels` that the truth is, or lies in (as in `masks/test`)."""
    folder = truth.absolute() if truth.is_dir() else truth.absolute().parent
    return next(
        (f for f in (folder, folder.parent) if MASK_WORDS.intersection(words(f.name))), None
    )


def _image_folders(truth: Path) -> Sequence[Path]:
    """Only siblings named like `images` are searched: the parent may be a whole home folder."""
    home = _mask_folder(truth)
    if home is None:
        return []
    below = (truth if truth.is_dir() else truth.parent).absolute().relative_to(home)
    return [
        sibling / below
        for sibling in sorted(home.parent.glob("*/"))
        if IMAGE_WORDS.intersection(terms := words(sibling.name))
        and not MASK_WORDS.intersection(terms)
        and split_named(sibling.name) == split_named(home.name)
    ]
