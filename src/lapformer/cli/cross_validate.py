"""`lapformer cross-validate`."""

from pathlib import Path

from lapformer.cli.train import NONE_GIVEN, Flags


def run(data: Path, /, *, out: Path, config: Path | None = None, flags: Flags = NONE_GIVEN) -> None:
    """Train on every fold, each with the whole budget, and give one table over all of them.

    ```
    lapformer cross-validate data --out folds --folds 5 --minutes 3
    ```

    Args:
        data: A data set's folder, or a CSV manifest.
        out: The folder for the runs fold0, fold1, … and the table.
        config: A TOML file of settings. Flags override it.
    """
    from lapformer.api.cross_validate import cross_validate

    print(cross_validate(data, out, config, **vars(flags)).table())
