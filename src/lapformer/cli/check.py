from pathlib import Path


def run(
    data: Path,
    /,
    *,
    out: Path | None = None,
    ignore_label: int | None = None,
    trust_grid: bool = False,
    allow_gaps: bool = False,
    series: str | None = None,
) -> None:
    """Report what a data set holds and what is wrong with it.

    Args:
        data: A folder of images and masks, or a CSV file that lists them.
        out: The folder for the contact sheet of overlays. A temporary one by default.
        ignore_label: The id of voxels that were not labelled.
        trust_grid: Lay a mask on an image of the same shape, whatever their headers say.
        allow_gaps: Accept DICOM series with missing slices or uneven steps.
        series: Read only the DICOM series with this number, UID or description.
    """
    from lapformer.api.check import check
    from lapformer.errors import LapformerError
    from lapformer.io import ReadOptions

    options = ReadOptions(trust_grid, allow_gaps, series)
    checkup = check(data, out, ignore_label=ignore_label, options=options)
    print(checkup.text())
    if checkup.errors:
        raise LapformerError(f"{data} has {len(checkup.errors)} error(s). {checkup.errors[0]}")
