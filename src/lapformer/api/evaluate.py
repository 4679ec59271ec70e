"""`evaluate`: from folders of masks to results."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from lapformer.errors import LapformerError
from lapformer.io import ReadOptions, Source
from lapformer.report.evaluation import Evaluation
from lapformer.scoring.classes import numbered
from lapformer.scoring.inputs import SHEETS, Inputs, find_images, find_inputs
from lapformer.scoring.pairs import MaskPairs, Rules
from lapformer.scoring.scorer import score_case

log = logging.getLogger(__name__)

Classes = str | Sequence[str | int] | Mapping[int, str] | None


def evaluate(
    predicted: Path | str,
    truth: Path | str,
    protocol: str = "standard",
    out: Path | str | None = None,
    classes: Classes = None,
    images: Path | str | None = None,
    tolerance_mm: float = 2.0,
    ignore_label: int | None = None,
    trust_grid: bool = False,
    *,
    predicted_ids: str | None = None,
    truth_ids: str | None = None,
    trust_ids: bool = False,
    pictures: bool = True,
) -> Evaluation:
    """Score predicted masks against the truth.

    Args:
        predicted: A mask, or a folder of them.
        truth: A mask, a folder of them, or a data set.
        protocol: "standard", "synapse" or "isic".
        out: A folder for the tables, the sheets and the review page.
        classes: The classes to score: names or the truth's ids, or {id: name} to name them too.
        images: Where the images are, if not beside the truth. Only pictures need them.
        tolerance_mm: Of the surface Dice.
        ignore_label: The truth's id for voxels that count for nothing.
        trust_grid: Compare masks of one shape voxel by voxel, whatever their headers say.
        predicted_ids, truth_ids: "synapse" or "transunet", to name the organs of that side.
        trust_ids: Match classes by id, whatever their names and their overlap say.
        pictures: False writes the tables alone.
    """
    predicted, truth, out = Path(predicted), Path(truth), out_folder(out)
    reading = ReadOptions(trust_grid=trust_grid)
    naming = (predicted_ids, truth_ids, trust_ids)
    rules = Rules(protocol, listed_classes(classes), tolerance_mm, ignore_label, *naming, reading)
    inputs = find_inputs(predicted, truth, reading)
    scans = {}
    if out and pictures:
        scans = find_images(inputs, truth, Path(images) if images else None, reading)
        if not any(scans.values()):
            log.warning("Found no images beside the truth, so masks are drawn alone. See --images.")
    if out:
        _spare_inputs(out, truth, inputs, [s for sources in scans.values() for s in sources])

    pairs = MaskPairs(inputs, rules)
    evaluation = score_pairs(pairs, rules)
    if out:
        evaluation.save(out)
    if out and pictures:
        from lapformer.report.evaluation_page import illustrate  # matplotlib is slow to import

        log.info("Drawing the cases.")
        title = f"{predicted.resolve().name} against {truth.resolve().name}"
        log.info("Open %s", illustrate(evaluation, pairs, scans, out, title, reading))
    return evaluation


def score_pairs(pairs: MaskPairs, rules: Rules) -> Evaluation:
    settings = (pairs.classes, rules.protocol, rules.tolerance_mm, pairs.ignore_label)
    cases = [score_case(files.name, said, meant, *settings) for files, said, meant in pairs]
    unpaired = pairs.inputs.without_prediction, pairs.inputs.without_truth
    return Evaluation(cases, numbered(pairs.classes), rules.protocol, *unpaired)


def listed_classes(classes: Classes) -> list[str]:
    if isinstance(classes, Mapping):
        return [f"{class_id}={name}" for class_id, name in classes.items()]
    items = classes.split(",") if isinstance(classes, str) else map(str, classes or ())
    return [item.strip() for item in items if item.strip()]


def out_folder(out: Path | str | None) -> Path | None:
    if out is not None and Path(out).is_file():
        raise LapformerError(f"{out} is a file. Give --out a folder.")
    if out is not None and (Path(out) / "plan.json").exists():
        raise LapformerError(f"{out} is a run, whose page would be replaced. Choose another --out.")
    return None if out is None else Path(out)


def __getattr__(name: str) -> object:
    if name != "compare":
        raise AttributeError(name)
    from lapformer.api.compare import compare

    return compare


def _spare_inputs(out: Path, truth: Path, inputs: Inputs, images: Sequence[Source]) -> None:
    written = {(out / name).resolve() for name in (*SHEETS, "scores.csv", "scores.json")}
    masks = [source for case in inputs.cases for source in (case.predicted, case.truth)]
    for path in (truth, *(source.paths[0] for source in (*masks, *images))):
        if path.resolve() in written:
            raise LapformerError(f"{path} is an input, and would be overwritten. Change --out.")
