"""`lapformer predict`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

from lapformer.cli.flags import flags_of, given
from lapformer.config import Device, Precision
from lapformer.data.options import SPLITTING, DataOptions

if TYPE_CHECKING:
    from lapformer.outputs.outcome import Outcome

_TITLES = ("Inputs", "Outputs", "Labelling", "With --split: as given to train", "Machine")
_INPUTS, _OUTPUTS, _LOOP, _SPLIT, _MACHINE = map(Group.create_ordered, _TITLES)
_READING = ("images", "masks", "series", "allow_gaps", "trust_grid")
Flags: Any = flags_of(DataOptions, {_INPUTS: _READING, _SPLIT: SPLITTING})
NONE_GIVEN = Flags()


def run(
    inputs: list[Path],
    /,
    *,
    model: list[str],
    out: Path,
    report: bool = False,
    split: Literal["train", "val", "test", "unlabelled"] | None = None,
    format: Literal["seg.nrrd", "dicom-seg", "rtstruct", "per-class"] | None = None,
    only: Annotated[Path | None, Parameter(group=_INPUTS)] = None,
    flags: Flags = NONE_GIVEN,
    probabilities: Annotated[bool, Parameter(group=_OUTPUTS)] = False,
    uncertainty: Annotated[bool, Parameter(group=_OUTPUTS)] = False,
    no_clean: Annotated[bool, Parameter(group=_OUTPUTS)] = False,
    largest_part: Annotated[bool, Parameter(group=_OUTPUTS)] = False,
    largest_part_of: Annotated[list[str] | None, Parameter(group=_OUTPUTS)] = None,
    overwrite: Annotated[bool, Parameter(group=_OUTPUTS)] = False,
    next: Annotated[int | None, Parameter(group=_LOOP)] = None,
    review: Annotated[Path | None, Parameter(group=_LOOP)] = None,
    accepted_to: Annotated[Path | None, Parameter(group=_LOOP)] = None,
    device: Annotated[Device, Parameter(group=_MACHINE)] = "auto",
    precision: Annotated[Precision, Parameter(group=_MACHINE)] = "auto",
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
        probabilities: Also write each class's probability.
        uncertainty: Also write one minus the winning probability.
        no_clean: Keep the network's own mask, with its doubtful stray parts and holes.
        largest_part: Keep only each class's largest part. This deletes a second lesion.
        largest_part_of: Keep only the largest part of this class. Repeat for more classes.
        overwrite: Replace outputs of other models or inputs. Inputs are never replaced.
        next: Name this many cases to correct next. Default: 5 with --split unlabelled.
        review: The decisions saved from the review page. Default: review.csv in --out.
        accepted_to: Copy the masks that were accepted there into this folder of labels.
        device: Where the network runs.
        precision: auto is bf16 where the hardware is faster at it.
    """
    options = dict(locals())
    from lapformer.api.predict import predict

    options |= given(options.pop("flags"))
    options["clean"] = not options.pop("no_clean")
    options["largest_part"] = options.pop("largest_part_of") or largest_part
    outcome = predict(**options)
    for message in outcome.errors:
        print(f"error: {message}", file=sys.stderr)
    _print(outcome, out)
    if accepted_to:
        print(f"Accepted masks copied to {accepted_to}: {len(outcome.accepted)}")
    return 2 if outcome.errors else 0


def _print(outcome: Outcome, out: Path) -> None:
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
