"""The review page and the sheets of an evaluation."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from lapformer import io
from lapformer.errors import LapformerError
from lapformer.io.image import Image, Mask
from lapformer.report.overlays import class_sheet, outline_sheet
from lapformer.report.rendering import SliceView, nearest_indices, only_classes
from lapformer.report.review import ReviewWriter
from lapformer.report.score_tables import caveats, score_tables
from lapformer.report.tables import format_score
from lapformer.report.templating import PAGE_NAME
from lapformer.scoring.classes import counted_voxels
from lapformer.scoring.inputs import Pair
from lapformer.scoring.pairs import MaskPairs
from lapformer.scoring.results import Results

log = logging.getLogger(__name__)

SHEETS = ("classes.png", "outlines.png", "worst.png")
PICTURE_FILES = (PAGE_NAME, *SHEETS)
_CASES_A_SHEET = 6


def illustrate(results: Results, pairs: MaskPairs, out: Path, images: Mapping[str, Image]) -> Path:
    """Write the page and the sheets, with two cases in memory at a time. Returns the page.

    Args:
        images: By case, those that were given as objects.
    """
    ranking = sorted(results.cases, key=lambda case: 1 if case.dice is None else case.dice)
    worst = [case.name for case in ranking[:_CASES_A_SHEET]]
    # The middle case of each sixth of the ranking, best first: typical cases, not picked ones.
    typical = [ranking[i].name for i in nearest_indices(len(ranking), len(worst))[::-1]]

    def load(pair: Pair) -> tuple[Image | None, Mask, Mask, list[str]]:
        masks = counted_voxels(*pairs.read(pair), pairs.ignore_label)
        try:
            return _on_image(pair, *masks, images.get(pair.name), pairs.rules.data.reading)
        except LapformerError as error:
            log.warning("%s: Shown without its image. %s", pair.name, error)
            return None, *masks, [f"Shown without its image. {error}"]

    inputs, classes = pairs.inputs, results.class_names
    page = ReviewWriter(out, f"{inputs.predicted.title} against {inputs.truth.title}", classes)
    views: dict[tuple[str, bool], SliceView] = {}
    loaded = zip(inputs.pairs, results.cases, pairs.map(load, inputs.pairs), strict=True)
    any_image = False
    for pair, scores, (image, predicted, truth, remarks) in loaded:
        history, any_image = pair.history, any_image or image is not None
        failure = (
            [f"No prediction, so scored as missed. {history.failure}"] if history.failure else []
        )
        page.add(
            pair.name,
            image,
            predicted,
            truth,
            scores,
            history.confidence,
            list(dict.fromkeys([*failure, *history.warnings, *remarks])),
            cut=history.cut,
            trained_on=history.trained_on,
        )
        caption = f"{pair.name}, Dice {format_score('dice', scores.dice)}"
        caption += " (trained on)" if history.trained_on else ""
        for chosen, is_worst in ((typical, False), (worst, True)):
            if pair.name in chosen:
                drawn = (only_classes(mask, classes) for mask in (predicted, truth))
                views[pair.name, is_worst] = SliceView.of(caption, image, *drawn, worst=is_worst)
    if not any_image:
        log.warning("Found no images beside the truth, so masks are drawn alone. See --images.")

    classes_png, outlines_png, worst_png = (out / name for name in SHEETS)
    notes = caveats(results, names_cases=False)
    class_sheet([views[name, False] for name in typical], classes, classes_png, notes)
    outline_sheet([views[name, False] for name in typical], classes, outlines_png, notes)
    outline_sheet([views[name, True] for name in worst], classes, worst_png, notes)
    return page.finish(score_tables(results), notes)


def _on_image(
    pair: Pair, predicted: Mask, truth: Mask, image: Image | None, options: io.ReadOptions
) -> tuple[Image | None, Mask, Mask, list[str]]:
    """The truth's own image, or else the one that `predict` was given, with both masks on it."""
    segmented = pair.history.image
    if image is None and pair.truth.images:
        image = io.read_channels(pair.truth.images, options)
    elif image is None and isinstance(segmented, Image):
        image = segmented
    elif image is None and isinstance(segmented, Path) and segmented.exists():
        image = io.read_image(segmented, options)
    if image is None:
        return None, predicted, truth, []
    if image.geometry.affine is None and image.geometry.shape == truth.geometry.shape:
        image = replace(image, geometry=truth.geometry)
    names = (pair.truth.masks[0].source, "its image")
    predicted, truth = (
        io.align(mask, image.geometry, names, options) for mask in (predicted, truth)
    )
    return image, predicted, truth, list(image.notes)
