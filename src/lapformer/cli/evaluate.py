"""`lapformer evaluate`."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

if TYPE_CHECKING:
    from lapformer.report.comparison import Comparison
    from lapformer.report.evaluation import Evaluation

_SCORES = Parameter(group=Group("Scores and classes", sort_key=1))
_TRUTH = Parameter(group=Group("Reading the truth", sort_key=2))
Numbering = Literal["synapse", "transunet"] | None


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Scoring:
    """The options that `evaluate` and `compare` share."""

    out: Path | None = None
    """A folder to save the results in."""
    overwrite: bool = False
    """Replace files in --out that this command did not write, or that were edited."""
    as_json: Annotated[bool, Parameter(name="--json")] = False
    """Print only JSON."""
    classes: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None
    """Score only these, by name or by the truth's id. 6=liver names an id; 2+3=kidney merges."""
    split: Literal["train", "val", "test"] | None = None
    """Take only this split of the truth."""
    protocol: Annotated[Literal["standard", "synapse", "isic"], _SCORES] = "standard"
    """The scoring rules. synapse and isic are those of the published tables."""
    tolerance_mm: Annotated[float, _SCORES] = 2.0
    """Of the surface Dice."""
    truth_ids: Annotated[Numbering, _SCORES] = None
    """How the truth numbers Synapse's organs, where its files do not say."""
    predicted_ids: Annotated[Numbering, _SCORES] = None
    """The same for the predictions."""
    trust_ids: Annotated[bool, _SCORES] = False
    """Match classes by id, whatever their names and their overlap say."""
    images: Annotated[str | None, _TRUTH] = None
    """Where the images are: a folder, or a pattern within TRUTH, as for train."""
    masks: Annotated[str | None, _TRUTH] = None
    """Where the true masks are within TRUTH, such as {case}/*_seg.nii.gz."""
    preset: Annotated[Literal["synapse", "isic"] | None, _TRUTH] = None
    """For --split: that of a public data set."""
    fold: Annotated[int | None, _TRUTH] = None
    """For --split: the fold that train held back."""
    folds: Annotated[int, _TRUTH] = 5
    """For --split: the number of folds."""
    other_split: Annotated[Literal["train", "val", "test", "skip"] | None, _TRUTH] = None
    """For --split: that of the cases which have none, where the others have one."""
    skip_incomplete: Annotated[bool, _TRUTH] = False
    """Leave out the cases that lack a channel."""
    background: Annotated[int | None, _TRUTH] = None
    """The masks' background, where it is not 0."""
    ignore_label: Annotated[int | None, _TRUTH] = None
    """The truth's id for voxels that count for nothing."""
    unlabelled_slices: Annotated[Literal["ignore", "background"] | None, _TRUTH] = None
    """What the slices without any label are, where only some were drawn."""
    trust_grid: Annotated[bool, _TRUTH] = False
    """Compare masks of one shape voxel by voxel, whatever their headers say."""
    allow_gaps: Annotated[bool, _TRUTH] = False
    """Accept DICOM series with missing slices or uneven steps."""
    series: Annotated[str | None, _TRUTH] = None
    """Read only DICOM series of this number or name."""

    def keywords(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "as_json"}

    def show(self, results: "Evaluation | Comparison") -> None:
        print(json.dumps(results.to_json(), indent=1) if self.as_json else results.table())


DEFAULTS = Scoring()


def run(
    predicted: Path,
    truth: Path,
    /,
    *,
    scoring: Scoring = DEFAULTS,
    pictures: Annotated[bool, Parameter(negative="--no-pictures")] = True,
) -> None:
    """Score predicted masks against the truth.

    ```
    lapformer evaluate predictions data --out scores
    ```

    Args:
        predicted: A mask, or a folder of them.
        truth: A mask, a folder of them, a data set or a manifest.
        pictures: With --out, also write overlays and the review page.
    """
    from lapformer.api.evaluate import evaluate

    scoring.show(evaluate(predicted, truth, pictures=pictures, **scoring.keywords()))
