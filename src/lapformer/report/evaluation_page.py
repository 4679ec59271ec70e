"""The review page and the sheets of an evaluation."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from lapformer.errors import LapformerError
from lapformer.io import ReadOptions, Source, align, read_channels
from lapformer.io.image import Mask
from lapformer.report.overlays import class_sheet, outline_sheet
from lapformer.report.rendering import SliceView, nearest_indices, only_classes
from lapformer.report.review import ReviewWriter
from lapformer.report.score_tables import caveats, score_tables
from lapformer.report.tables import format_score
from lapformer.scoring.inputs import SHEETS
from lapformer.scoring.pairs import MaskPairs
from lapformer.scoring.results import Results

log = logging.getLogger(__name__)

_CASES_A_SHEET = 6


def illustrate(
    evaluation: Results,
    pairs: MaskPairs,
    images: Mapping[str, Sequence[Source]],
    out: Path,
    title: str,
    options: ReadOptions,
) -> Path:
    """Write the page and the sheets, holding one case in memory at a time. Returns the page."""
    ranking = sorted(evaluation.cases, key=lambda case: 1 if case.dice is None else case.dice)
    worst = [case.name for case in ranking[:_CASES_A_SHEET]]
    # The middle case of each sixth of the ranking, best first: typical cases, not picked ones.
    typical = [ranking[i].name for i in nearest_indices(len(ranking), len(worst))[::-1]]

    page = ReviewWriter(out, title, evaluation.class_names)
    views: dict[tuple[str, bool], SliceView] = {}
    for (files, said, meant), scores in zip(pairs, evaluation.cases, strict=True):
        predicted, truth = _as_scored(said, meant, pairs)
        image, warnings = None, []
        if sources := images.get(files.name):
            try:
                found = read_channels(sources, options)
                predicted, truth = (
                    align(mask, found.geometry, (files.truth, sources[0]), options)
                    for mask in (predicted, truth)
                )
                image, warnings = found, [*warnings, *found.notes]
            except LapformerError as error:
                warnings.append(f"Shown without its image. {error}")
                log.warning("%s: %s", files.name, warnings[-1])
        page.add(files.name, image, predicted, truth, scores, warnings=warnings)
        caption = f"{files.name}, Dice {format_score('dice', scores.dice)}"
        for chosen, is_worst in ((typical, False), (worst, True)):
            if files.name in chosen:
                view = SliceView.of(caption, image, predicted, truth, worst=is_worst)
                views[files.name, is_worst] = view

    classes_png, outlines_png, worst_png = (out / name for name in SHEETS)
    classes, notes = evaluation.class_names, caveats(evaluation, names_cases=False)
    class_sheet([views[name, False] for name in typical], classes, classes_png, notes)
    outline_sheet([views[name, False] for name in typical], classes, outlines_png, notes)
    outline_sheet([views[name, True] for name in worst], classes, worst_png, notes)
    return page.finish(score_tables(evaluation), notes)


def _as_scored(predicted: Mask, truth: Mask, pairs: MaskPairs) -> tuple[Mask, Mask]:
    """Without the classes and voxels that do not count, so that no error is drawn for them."""
    if pairs.ignore_label is not None:
        predicted = Mask(predicted.array * (truth.array != pairs.ignore_label), predicted.geometry)
    return only_classes(predicted, pairs.classes), only_classes(truth, pairs.classes)
