"""`lapformer check`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Group, Parameter

_MORE = Group.create_ordered("Settling a stop")
_SPLIT = Group.create_ordered("As in train")


def run(
    data: Path,
    /,
    *,
    images: str | None = None,
    masks: str | None = None,
    out: Path | None = None,
    json: bool = False,
    classes: Annotated[list[str] | None, Parameter(group=_MORE, consume_multiple=True)] = None,
    background: Annotated[int | None, Parameter(group=_MORE)] = None,
    ignore_label: Annotated[int | None, Parameter(group=_MORE)] = None,
    unlabelled_slices: Annotated[
        Literal["ignore", "background"] | None, Parameter(group=_MORE)
    ] = None,
    other_split: Annotated[
        Literal["train", "val", "test", "skip"] | None, Parameter(group=_MORE)
    ] = None,
    skip_incomplete: Annotated[bool, Parameter(group=_MORE)] = False,
    trust_grid: Annotated[bool, Parameter(group=_MORE)] = False,
    allow_gaps: Annotated[bool, Parameter(group=_MORE)] = False,
    series: Annotated[str | None, Parameter(group=_MORE)] = None,
    preset: Annotated[Literal["synapse", "isic"] | None, Parameter(group=_SPLIT)] = None,
    fold: Annotated[int | None, Parameter(group=_SPLIT)] = None,
    folds: Annotated[int, Parameter(group=_SPLIT)] = 5,
    no_validation: Annotated[bool, Parameter(group=_SPLIT)] = False,
) -> None:
    """Report what a data set holds and what is wrong with it.

    ```
    lapformer check data --out checked
    lapformer check data --images "{case}/ct.nii.gz" --masks "{case}/seg.nii.gz"
    ```

    Args:
        data: A folder of images and masks, or a CSV file that lists them.
        images: Where the images are in DATA: a folder, or a pattern with * and the fields {case},
            {patient}, {split} and {channel}. Default: found by their names.
        masks: Where the masks are, likewise. {class} stands for a class's name.
        out: A folder for the overlays, and for cases.csv: the table of cases, which you can
            correct and give to any verb.
        json: Print only JSON.
        classes: Use only these classes, by name or id. 6=liver names a class. 2+3=kidney merges
            two, and all=cell merges them all. Add the word all to keep the others too.
        background: The masks' background, where it is not 0.
        ignore_label: The id of voxels that were not labelled.
        unlabelled_slices: What the slices without any label are, where only some were drawn.
        other_split: The split of cases that have none, where the others have one.
        skip_incomplete: Leave out the cases that lack a channel.
        trust_grid: Lay a mask on an image of the same shape, whatever their headers say.
        allow_gaps: Accept DICOM series with missing slices or uneven steps.
        series: Read only the DICOM series with this number, UID or description.
        preset: A public data set's split and classes.
        fold: Cut the patients into --folds parts, and validate on this one. The first is 0.
        folds: The number of parts.
        no_validation: Train on the validation cases too.
    """
    given = {name: value for name, value in locals().items() if name != "json"}
    from json import dumps

    from lapformer.api.check import check
    from lapformer.errors import LapformerError, counted

    try:
        checkup = check(**given, pictures=out is not None or not json)
    except LapformerError as error:
        if json:
            print(dumps({"cases": [], "classes": {}, "errors": [str(error)], "warnings": []}))
        raise
    print(dumps(checkup.to_json(), indent=1) if json else checkup.text())
    if checkup.errors:
        raise LapformerError(
            f"{data} has {counted(len(checkup.errors), 'error')}. {checkup.errors[0]}"
        )
