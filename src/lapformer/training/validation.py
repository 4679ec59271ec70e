"""One pass over the held-back cases, with the real predictor and scorer, and a run's page."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self

from lapformer.data.dataset import Case
from lapformer.data.labelled import LabelledData
from lapformer.io.image import Image, Mask
from lapformer.model.segmenter import Segmenter
from lapformer.model.spec import ModelSpec
from lapformer.parallel import cores, ordered_map
from lapformer.report import run_page
from lapformer.report.evaluation import Evaluation
from lapformer.scoring.classes import counted_voxels, numbered
from lapformer.scoring.results import CaseScores
from lapformer.scoring.scorer import score_case
from lapformer.training.calibration import Calibration
from lapformer.training.run_folder import Run

Scored = tuple[CaseScores, Image, Mask, Mask]  # with the prediction, then the truth


@dataclass(frozen=True)
class Validation:
    """What the validation cases showed.

    Attributes:
        spec: The model's, as it is to be saved.
        evaluation: None if no case was held back.
    """

    spec: ModelSpec
    evaluation: Evaluation | None
    examples: run_page.Examples

    @classmethod
    def of(cls, segmenter: Segmenter, data: LabelledData) -> Self:
        """The network sees each case once."""
        labels, volumes = data.labels, segmenter.spec.preprocessing.volumes
        classes, calibration = numbered(labels), Calibration(segmenter, data)
        examples = run_page.Examples(classes, each=1 if volumes else 3)

        def score(name: str, image: Image, predicted: Mask, truth: Mask) -> Scored:
            predicted, truth = (
                Mask(mask.array, mask.geometry, structures=labels.structures)
                for mask in (predicted, truth)
            )
            scores = score_case(name, predicted, truth, classes, ignore_label=labels.ignore)
            return scores, image, *counted_voxels(predicted, truth, labels.ignore)

        def predict(case: Case) -> Scored:
            image, truth = data.load(case)
            return score(case.name, image, calibration.predict(case.name, image, truth), truth)

        # A second volume fills the cores while the first is read or scored; more would fill memory.
        workers = min(2, cores()) if volumes else cores()
        cases = {}
        with ThreadPoolExecutor(workers) as pool:
            for scored in ordered_map(pool, predict, data.split.val, ahead=workers - 1):
                cases[scored[0].name] = scored[0]
                examples.offer(*scored)
        for case in data.split.val:
            if revised := calibration.revised(case.name):  # a cleaning rule was dropped
                image, truth = data.load(case)
                scored = score(case.name, image, revised, truth)
                cases[case.name] = scored[0]
                examples.offer(*scored)
        evaluation = Evaluation(list(cases.values()), classes) if cases else None
        return cls(calibration.spec(), evaluation, examples)

    def write(self, run: Run, plan: Mapping[str, str]) -> None:
        """The run's validation/, curves.png and report.html."""
        if self.evaluation:
            self.evaluation.save(run.folder / "validation", overwrite=True)
        run_page.draw_curves(run.curves, run.folder / run_page.CURVES_PICTURE)
        run_page.write_run_page(run.folder, plan, self.evaluation, self.examples)
