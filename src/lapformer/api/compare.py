"""`compare`: two sets of predictions against one truth."""

from dataclasses import replace
from typing import Unpack

from lapformer.api.evaluate import histories_at, out_folder
from lapformer.files import Location
from lapformer.labels import Classes
from lapformer.report.comparison import COMPARISON_FILES, Comparison
from lapformer.report.evaluation import Evaluation
from lapformer.report.ownership import check_replaceable
from lapformer.scoring.inputs import find_predictions, find_truth, pair_up
from lapformer.scoring.objects import Masks
from lapformer.scoring.pairs import MaskPairs
from lapformer.scoring.rules import Keywords, Rules


def compare(
    first: Masks,
    second: Masks,
    truth: Masks,
    protocol: str = "standard",
    out: Location | None = None,
    classes: Classes = None,
    tolerance_mm: float = 2.0,
    ignore_label: int | None = None,
    trust_grid: bool = False,
    *,
    images: Location | None = None,
    overwrite: bool = False,
    **options: Unpack[Keywords],
) -> Comparison:
    """Score two sets of predictions on the cases they share, and test `second` minus `first`.

    The options are those of `evaluate`.
    """
    reading = {"images": images, "ignore_label": ignore_label, "trust_grid": trust_grid}
    rules = Rules.checked(protocol, classes, tolerance_mm, options, **reading)
    if folder := out_folder(out):
        check_replaceable(folder, COMPARISON_FILES, overwrite)
    true_side = find_truth(truth, rules.data, rules.split)
    one, other = (find_predictions(side, rules.data, histories_at) for side in (first, second))
    evaluations = []
    for inputs in [pair_up(side, true_side) for side in (one, other)]:
        # The two sets may name a case differently; its truth has one name.
        pairs = tuple(replace(pair, name=pair.truth.name) for pair in inputs.pairs)
        evaluations.append(MaskPairs(replace(inputs, pairs=pairs), rules).score(Evaluation))

    names = ("first", "second")
    if one.path and other.path:
        names = (one.title, other.title) if one.title != other.title else (str(first), str(second))
    comparison = Comparison(evaluations[0], evaluations[1], names)
    if folder:
        comparison.save(folder, overwrite)
    return comparison
