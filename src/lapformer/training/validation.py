"""Scoring held-back cases with the real predictor and scorer, and writing a run's page."""

from collections.abc import Iterable

from lapformer.data.dataset import Case
from lapformer.data.labelled import LabelledData
from lapformer.io.image import Image, Mask
from lapformer.model.segmenter import Segmenter
from lapformer.report.evaluation import Evaluation
from lapformer.scoring.scorer import distinct_names, score_case
from lapformer.training.run_folder import Run
from lapformer.training.settings import Settings


def validate(segmenter: Segmenter, data: LabelledData) -> Evaluation | None:
    ignored = data.dataset.ignore_label
    cases = [
        score_case(name, predicted, truth, data.classes, ignore_label=ignored)
        for name, _, predicted, truth in _predicted(segmenter, data, data.split.val)
    ]
    return Evaluation(cases, distinct_names(data.classes)) if cases else None


def write_report(
    run: Run,
    settings: Settings,
    segmenter: Segmenter,
    data: LabelledData,
    scores: Evaluation | None,
) -> None:
    from lapformer.report import run_page

    run_page.draw_curves(run.curves, run.folder / run_page.CURVES_PICTURE)
    each = 1 if segmenter.spec.preprocessing.volumes else 3
    shown = run_page.best_and_worst(scores, each) if scores else []
    examples = _predicted(segmenter, data, (c for c in data.split.val if c.name in shown))
    run_page.write_run_page(run.folder, run.plan.describe(settings), scores, examples)


def _predicted(
    segmenter: Segmenter, data: LabelledData, cases: Iterable[Case]
) -> Iterable[tuple[str, Image, Mask, Mask]]:
    for case in cases:
        image, truth = data.load(case)
        yield case.name, image, segmenter.predict(image), truth
