"""`lapformer predict`."""

import sys
from pathlib import Path
from typing import Literal


def run(
    inputs: list[Path],
    /,
    *,
    model: list[str],
    out: Path,
    only: Path | None = None,
    format: Literal["dicom-seg"] | None = None,
    report: bool = False,
    probabilities: bool = False,
    uncertainty: bool = False,
    overwrite: bool = False,
    series: str | None = None,
    allow_gaps: bool = False,
    trust_grid: bool = False,
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto",
    precision: Literal["auto", "float32", "bf16"] = "auto",
) -> int:
    """Segment scans or photos.

    Args:
        inputs: Files, DICOM folders, or folders of either.
        model: A run, a model folder, an ONNX file, abdomen-ct or skin-lesion. Repeat to average.
        out: A folder; or, for one input, a file name.
        only: A text file that names the inputs to take, such as a run's test_images.txt.
        format: Write DICOM SEG, for DICOM inputs.
        report: Also write a page for reviewing the masks.
        probabilities: Also write each class's probability.
        uncertainty: Also write one minus the winning probability.
        overwrite: Replace earlier outputs. Inputs are never replaced.
        series: Read only the DICOM series with this number, UID or description.
        allow_gaps: Accept DICOM series with missing slices or uneven steps.
        trust_grid: Join a case's channels voxel by voxel, whatever their headers say.
        device: Where the network runs.
        precision: auto is bf16 where the hardware is faster at it.
    """
    options = dict(locals())
    from lapformer.api.predict import predict

    outcome = predict(**options)
    for message in outcome.errors:
        print(f"error: {message}", file=sys.stderr)
    if outcome.masks:
        masks = list(outcome.masks.values())
        print(f"Masks: {len(masks)} in {out}" if masks[1:] else f"Mask: {masks[0]}")
    if outcome.report:
        print(f"Page: {outcome.report}")
    return 2 if outcome.errors else 0
