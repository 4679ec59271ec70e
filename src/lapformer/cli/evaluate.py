"""`lapformer evaluate`."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

from lapformer.cli.flags import flags_of, given
from lapformer.data.options import SPLITTING, DataOptions, Numbering, ProtocolName

if TYPE_CHECKING:
    from lapformer.report.comparison import Comparison
    from lapformer.report.evaluation import Evaluation

_SCORES = Parameter(group=Group("Scores and classes", sort_key=1))
_TRUTH = Group("Reading the truth", sort_key=2)
_AS_IN_TRAIN = Group("With --split: as given to train", sort_key=3)
_LABELS = ("masks", "background", "ignore_label", "unlabelled_slices")
_FILES = ("trust_grid", "allow_gaps", "series")
Flags: Any = flags_of(DataOptions, {_TRUTH: _LABELS + _FILES, _AS_IN_TRAIN: SPLITTING})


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
    protocol: Annotated[ProtocolName, _SCORES] = "standard"
    """The scoring rules: ours, or those of a data set's published tables."""
    tolerance_mm: Annotated[float, _SCORES] = 2.0
    """Of the surface Dice."""
    truth_ids: Annotated[Numbering | None, _SCORES] = None
    """How the truth numbers its organs, where its files do not say."""
    predicted_ids: Annotated[Numbering | None, _SCORES] = None
    """The same for the predictions."""
    trust_ids: Annotated[bool, _SCORES] = False
    """Match classes by id, whatever their names and their overlap say."""
    images: Annotated[str | None, Parameter(group=_TRUTH)] = None
    """Where the images are: a folder, or a pattern within TRUTH, as for train."""
    data: Flags = field(default_factory=Flags)

    def keywords(self) -> dict[str, Any]:
        own = {name: value for name, value in vars(self).items() if name not in ("as_json", "data")}
        return own | given(self.data)

    def show(self, results: Evaluation | Comparison) -> None:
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
