"""`lapformer check`."""

from pathlib import Path
from typing import Any

from cyclopts import Group

from lapformer.cli import MOST_USED
from lapformer.cli.flags import flags_of, given
from lapformer.data.options import DataOptions

_LAYOUT, _SPLIT = ("images", "masks"), ("preset", "fold", "folds", "no_validation")
_OTHERS = [name for name in DataOptions.model_fields if name not in _LAYOUT + _SPLIT]
_STOPS, _AS_IN_TRAIN = map(Group.create_ordered, ("Settling a stop", "As in train"))
Flags: Any = flags_of(DataOptions, {MOST_USED: _LAYOUT, _STOPS: _OTHERS, _AS_IN_TRAIN: _SPLIT})
NONE_GIVEN = Flags()


def run(
    data: Path, /, *, flags: Flags = NONE_GIVEN, out: Path | None = None, json: bool = False
) -> None:
    """Report what a data set holds and what is wrong with it.

    ```
    lapformer check data --out checked
    lapformer check data --images "{case}/ct.nii.gz" --masks "{case}/seg.nii.gz"
    ```

    Args:
        data: A folder of images and masks, or a CSV file that lists them.
        out: A folder for the overlays, and for cases.csv: the table of cases, which you can
            correct and give to any verb.
        json: Print only JSON.
    """
    from json import dumps

    from lapformer.api.check import check
    from lapformer.errors import LapformerError, counted

    try:
        checkup = check(data, out, pictures=out is not None or not json, **given(flags))
    except LapformerError as error:
        if json:
            print(dumps({"cases": [], "classes": {}, "errors": [str(error)], "warnings": []}))
        raise
    print(dumps(checkup.to_json(), indent=1) if json else checkup.text())
    if checkup.errors:
        raise LapformerError(
            f"{data} has {counted(len(checkup.errors), 'error')}. {checkup.errors[0]}"
        )
