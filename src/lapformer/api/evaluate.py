"""`evaluate`: from predicted and true masks to scores."""

import logging
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Unpack

from lapformer.errors import LapformerError
from lapformer.files import Location, as_path
from lapformer.labels import Classes
from lapformer.outputs.record import read_record
from lapformer.report.evaluation import SCORE_FILES, Evaluation
from lapformer.report.ownership import check_replaceable, replacing
from lapformer.scoring.inputs import History, Inputs, find_predictions, find_truth, pair_up
from lapformer.scoring.objects import Images, Masks, images_by_case
from lapformer.scoring.pairs import MaskPairs
from lapformer.scoring.rules import Keywords, Rules

log = logging.getLogger(__name__)


def evaluate(
    predicted: Masks,
    truth: Masks,
    protocol: str = "standard",
    out: Location | None = None,
    classes: Classes = None,
    images: Images | None = None,
    tolerance_mm: float = 2.0,
    ignore_label: int | None = None,
    trust_grid: bool = False,
    *,
    pictures: bool = True,
    overwrite: bool = False,
    **options: Unpack[Keywords],
) -> Evaluation:
    """Score predicted masks against the truth.

    Args:
        predicted: A mask or a folder of them. In memory: a `Prediction`, an array, a nibabel,
            SimpleITK or Pillow image, or a list or a dict by case name of those.
        truth: The same, or a data set or manifest.
        protocol: "standard", "synapse" or "isic".
        out: A folder for the tables, the sheets and the review page.
        classes: The classes to score: names or the truth's ids, or {id: name} to name them too.
        images: The images to draw on: a folder, a file, a pattern within `truth`, or objects.
        tolerance_mm: Of the surface Dice.
        ignore_label: The truth's id for voxels that count for nothing.
        trust_grid: Compare masks of one shape voxel by voxel, whatever their headers say.
        predicted_ids, truth_ids: "synapse" or "transunet", to name the organs of that side.
        trust_ids: Match classes by id, whatever their names and their overlap say.
        pictures: False writes the tables alone.
        split: Take only this split of the truth.
        preset, fold, folds, other_split, skip_incomplete: As `train` splits a data set.
        masks, background, unlabelled_slices, allow_gaps, series: As `train` reads a data set.
        spacing_mm: The step along each axis, for volumes that have no geometry.
        overwrite: Replace files in `out` that are not this function's, or that were edited.
    """
    image_objects = None if isinstance(images, str | PathLike) else images
    rules = Rules.checked(
        protocol,
        classes,
        tolerance_mm,
        options,
        images=images if image_objects is None else None,
        ignore_label=ignore_label,
        trust_grid=trust_grid,
    )
    folder = out_folder(out)
    predictions = find_predictions(predicted, rules.data, histories_at)
    inputs = pair_up(predictions, find_truth(truth, rules.data, rules.split))
    if folder is None:
        return MaskPairs(inputs, rules).score(Evaluation)

    from lapformer.report.evaluation_page import PICTURE_FILES, illustrate  # slow to import

    names = (*SCORE_FILES, *PICTURE_FILES) if pictures else SCORE_FILES
    _spare_inputs(folder, names, inputs)
    check_replaceable(folder, names, overwrite)
    given_images = images_by_case(image_objects, [pair.name for pair in inputs.pairs])
    pairs = MaskPairs(inputs, rules)
    evaluation = pairs.score(Evaluation)
    evaluation.save(folder, overwrite)
    if pictures:
        log.info("Drawing the cases.")
        with replacing(folder, PICTURE_FILES, overwrite):
            log.info("Open %s", illustrate(evaluation, pairs, folder, given_images))
    return evaluation


def histories_at(path: Path) -> dict[str, History]:
    """What `predict` recorded of the masks in a folder, or of one of them."""
    records = read_record(path.parent if path.is_file() else path).values()
    return {
        record.case: History(
            record.labels,
            record.class_choices,
            record.error,
            record.trained_on,
            record.confidence,
            record.warnings,
            record.cut,
            Path(record.input),
        )
        for record in records
        if not path.is_file() or record.mask == path.name
    }


def out_folder(out: Location | None) -> Path | None:
    if out is None:
        return None
    folder = as_path(out, "out")
    if (folder / "plan.json").exists():
        raise LapformerError(f"{out} is a run, whose page would be replaced. Choose another --out.")
    return folder


def _spare_inputs(out: Path, names: Sequence[str], inputs: Inputs) -> None:
    """Not even `overwrite` replaces a file that is being scored or drawn."""
    present = {(out / name).resolve() for name in names if (out / name).exists()}
    if not present:
        return
    cases = [case for pair in inputs.pairs for case in (pair.predicted, pair.truth)]
    sources = [
        source for case in cases for source in (*case.images, *(m.source for m in case.masks))
    ]
    for path in (inputs.truth.path, *(source.paths[0] for source in sources)):
        if path and path.resolve() in present:
            raise LapformerError(f"{path} is an input, and would be overwritten. Change --out.")
