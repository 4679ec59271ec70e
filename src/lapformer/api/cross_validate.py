"""One run for each fold, and one table over all of them."""

from typing import Unpack

from lapformer.api.train import resolve_settings, train
from lapformer.data.layouts import find_dataset
from lapformer.errors import LapformerError
from lapformer.files import Location, as_path
from lapformer.parallel import rank_and_world
from lapformer.report.evaluation import Evaluation
from lapformer.training.keywords import Keywords
from lapformer.training.run_folder import Run


def cross_validate(
    data: Location, out: Location, config: Location | None = None, **given: Unpack[Keywords]
) -> Evaluation:
    """Train `out`/fold0, fold1, …, each with the whole budget, and score every case once.

    It takes `train`'s settings, and resumes as `train` does.
    """
    out = as_path(out, "out")
    settings = resolve_settings(Run(out / "fold0"), config, dict(given))
    if settings.fold is not None or settings.no_validation:
        raise LapformerError("Cross-validation uses every fold; leave out fold and no_validation.")
    if rank_and_world()[1] > 1:
        raise LapformerError("Under torchrun, start `train --fold K` once for each fold.")
    folds = range(len(find_dataset(as_path(data, "data"), settings).folds) or settings.folds)
    runs = [train(data, out / f"fold{fold}", config, **given | {"fold": fold}) for fold in folds]
    results = [Evaluation.from_json(saved) for run in runs if (saved := run.result["validation"])]
    cases = sorted((case for fold in results for case in fold.cases), key=lambda case: case.name)
    evaluation = Evaluation(cases, results[0].class_names)
    evaluation.save(out / "validation", overwrite=True)
    return evaluation
