"""`lapformer compare`."""

from pathlib import Path

from lapformer.cli.evaluate import DEFAULTS, Scoring


def run(first: Path, second: Path, truth: Path, /, *, scoring: Scoring = DEFAULTS) -> None:
    """Compare two sets of predictions, case by case.

    Args:
        first: A folder of predicted masks: the baseline.
        second: Another. Differences are SECOND minus FIRST.
        truth: A folder of true masks, or a data set.
    """
    from lapformer.api.compare import compare

    scoring.show(compare(first, second, truth, **scoring.keywords()))
