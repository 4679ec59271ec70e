"""`lapformer compare`."""

from pathlib import Path

from lapformer.cli.evaluate import DEFAULTS, Scoring


def run(first: Path, second: Path, truth: Path, /, *, scoring: Scoring = DEFAULTS) -> None:
    """Compare two sets of predictions, case by case.

    ```
    lapformer compare old-masks new-masks data --out comparison
    ```

    Args:
        first: A folder of predicted masks: the baseline.
        second: Another. Differences are SECOND minus FIRST.
        truth: A folder of true masks, a data set or a manifest.
    """
    from lapformer.api.compare import compare

    scoring.show(compare(first, second, truth, **scoring.keywords()))
