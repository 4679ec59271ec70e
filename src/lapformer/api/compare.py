"""`compare`: two sets of predictions against one truth."""

from dataclasses import replace
from pathlib import Path

from lapformer.api.evaluate import Classes, listed_classes, out_folder, score_pairs
from lapformer.io import ReadOptions
from lapformer.report.comparison import Comparison
from lapformer.scoring.inputs import find_inputs
from lapformer.scoring.pairs import MaskPairs, Rules


def compare(
    first: Path | str,
    second: Path | str,
    truth: Path | str,
    protocol: str = "standard",
    out: Path | str | None = None,
    classes: Classes = None,
    tolerance_mm: float = 2.0,
    ignore_label: int | None = None,
    trust_grid: bool = False,
    *,
    predicted_ids: str | None = None,
    truth_ids: str | None = None,
    trust_ids: bool = False,
) -> Comparison:
    """Score two sets of predictions on the cases they share, and test `second` minus `first`.

    The options are those of `evaluate`.
    """
    sides, out = [Path(first), Path(second)], out_folder(out)
    reading = ReadOptions(trust_grid=trust_grid)
    naming = (predicted_ids, truth_ids, trust_ids)
    rules = Rules(protocol, listed_classes(classes), tolerance_mm, ignore_label, *naming, reading)
    evaluations = []
    for inputs in [find_inputs(side, Path(truth), reading) for side in sides]:
        # The two sets may name a case differently; its truth has one name.
        cases = tuple(replace(case, name=case.truth.name) for case in inputs.cases)
        evaluations.append(score_pairs(MaskPairs(replace(inputs, cases=cases), rules), rules))
    one, other = (side.resolve().name for side in sides)
    names = (one, other) if one != other else (str(first), str(second))
    comparison = Comparison(evaluations[0], evaluations[1], names)
    if out:
        comparison.save(out)
    return comparison
