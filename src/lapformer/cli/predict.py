"""`lapformer predict`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Group, Parameter

if TYPE_CHECKING:
    from lapformer.outputs.outcome import Outcome

_INPUTS, _OUTPUTS, _LOOP, _SPLIT, _MACHINE = (
    Parameter(group=Group(name, sort_key=position))
    for position, name in enumerate(
        ("Inputs", "Outputs", "Labelling", "With --split: as given to train", "Machine")
    )
)


def run(
    inputs: list[Path],
    /,
    *,
    model: list[str],
    out: Path,
    report: bool = False,
    split: Literal["train", "val", "test", "unlabelled"] | None = None,
    format: Literal["seg.nrrd", "dicom-seg", "rtstruct", "per-class"] | None = None,
    only: Annotated[Path | None, _INPUTS] = None,
    images: Annotated[str | None, _INPUTS] = None,
    masks: Annotated[str | None, _INPUTS] = None,
    series: Annotated[str | None, _INPUTS] = None,
    allow_gaps: Annotated[bool, _INPUTS] = False,
    trust_grid: Annotated[bool, _INPUTS] = False,
    probabilities: Annotated[bool, _OUTPUTS] = False,
    uncertainty: Annotated[bool, _OUTPUTS] = False,
    no_clean: Annotated[bool, _OUTPUTS] = False,
    largest_part: Annotated[bool, _OUTPUTS] = False,
    largest_part_of: Annotated[list[str] | None, _OUTPUTS] = None,
    overwrite: Annotated[bool, _OUTPUTS] = False,
    next: Annotated[int | None, _LOOP] = None,
    review: Annotated[Path | None, _LOOP] = None,
    accepted_to: Annotated[Path | None, _LOOP] = None,
    preset: Annotated[Literal["synapse", "isic"] | None, _SPLIT] = None,
    fold: Annotated[int | None, _SPLIT] = None,
    folds: Annotated[int, _SPLIT] = 5,
    other_split: Annotated[Literal["train", "val", "test", "skip"] | None, _SPLIT] = None,
    skip_incomplete: Annotated[bool, _SPLIT] = False,
    device: Annotated[Literal["auto", "cpu", "cuda", "mps"], _MACHINE] = "auto",
    precision: Annotated[Literal["auto", "float32", "bf16"], _MACHINE] = "auto",
) -> int:
    """Segment scans or photos. If it is stopped, the same command goes on.

    ```
    lapformer predict scan.nii.gz --model abdomen-ct --out mask.nii.gz
    lapformer predict data --split test --model my-run --out masks --report
    ```

    Args:
        inputs: Files, DICOM folders, folders of either, a data set or a manifest.
        model: A run, a model folder, an ONNX file, abdomen-ct or skin-lesion. Repeat to average.
        out: A folder; or, for one input, a file name.
        report: Also write a page for reviewing the masks.
        split: Take only these cases of a data set.
        format: Of the masks. Default: the input's own, NIfTI for DICOM, and PNG for photos.
        only: A text file that names the inputs to take, such as a run's test_images.txt.
        images: Where a data set's images are, as a pattern.
        masks: Where its masks are. They are never inputs.
        series: Read only the DICOM series with this number, UID or description.
        allow_gaps: Accept DICOM series with missing slices or uneven steps.
        trust_grid: Join a case's channels voxel by voxel, whatever their headers say.
        probabilities: Also write each class's probability.
        uncertainty: Also write one minus the winning probability.
        no_clean: Keep the network's own mask, with its doubtful stray parts and holes.
        largest_part: Keep only each class's largest part. This deletes a second lesion.
        largest_part_of: Keep only the largest part of this class. Repeat for more classes.
        overwrite: Replace outputs of other models or inputs. Inputs are never replaced.
        next: Name this many cases to correct next. Default: 5 with --split unlabelled.
        review: The decisions saved from the review page. Default: review.csv in --out.
        accepted_to: Copy the masks that were accepted there into this folder of labels.
        preset: A public data set's own split.
        fold: The part of the patients that was validated on. The first is 0.
        folds: The number of parts.
        other_split: The split of cases that have none, where the others have one.
        skip_incomplete: Leave out the labelled cases that lack a channel.
        device: Where the network runs.
        precision: auto is bf16 where the hardware is faster at it.
    """
    options = dict(locals())
    from lapformer.api.predict import predict

    options["clean"] = not options.pop("no_clean")
    options["largest_part"] = options.pop("largest_part_of") or largest_part
    outcome = predict(**options)
    for message in outcome.errors:
        print(f"error: {message}", file=sys.stderr)
    _print(outcome, out)
    if accepted_to:
        print(f"Accepted masks copied to {accepted_to}: {len(outcome.accepted)}")
    return 2 if outcome.errors else 0


def _print(outcome: "Outcome", out: Path) -> None:
    from lapformer.errors import listing
    from lapformer.outputs.next_cases import NEXT
    from lapformer.report.prediction import volume_table
    from lapformer.report.tables import printable

    cases = list(outcome.cases.values())
    if len(cases) == 1:
        if len(cases[0].frames) == 1:
            print(volume_table(cases[0].frames[0].volumes, cases[0].frames[0].confidence).text())
        print(f"Mask: {outcome.masks[cases[0].case]}")
    elif cases:
        print(f"Masks: {len(cases)} in {out}")
        flagged = {
            "With warnings": [case.case for case in cases if case.warnings],
            "With a class cut by the image's edge": [case.case for case in cases if case.cut],
            "Trained on, so no test of the model": [case.case for case in cases if case.trained_on],
        }
        for title, names in flagged.items():
            if names:
                print(printable(f"{title}: {len(names)} ({listing(names, 3)})"))
    if outcome.report:
        print(f"Page: {outcome.report}")
    if outcome.next:
        print(f"Correct these next, which are doubtful and unlike each other ({out / NEXT}):")
    for each in outcome.next:
        reason = f"; {each.reason}" if each.reason else ""
        print(printable(f"  {each.case}: confidence {each.confidence:.2f}{reason}"))
