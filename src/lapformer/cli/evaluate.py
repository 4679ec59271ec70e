"""`lapformer evaluate`."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

if TYPE_CHECKING:
    from lapformer.report.comparison import Comparison
    from lapformer.report.evaluation import Evaluation


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Scoring:
    """The options that `evaluate` and `compare` share."""

    protocol: Literal["standard", "synapse", "isic"] = "standard"
    """The scoring rules. synapse and isic are those of the published tables."""
    out: Path | None = None
    """A folder to save the results in."""
    as_json: Annotated[bool, Parameter(name="--json")] = False
    """Print only JSON."""
    classes: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None
    """Score only these: liver,spleen or 6,1. Also names the truth's ids: 6=liver,1=spleen."""
    tolerance_mm: float = 2.0
    """Of the surface Dice."""
    ignore_label: int | None = None
    """The truth's id for voxels that count for nothing."""
    truth_ids: Literal["synapse", "transunet"] | None = None
    """How the truth numbers Synapse's organs, where its files do not say."""
    predicted_ids: Literal["synapse", "transunet"] | None = None
    """The same for the predictions."""
    trust_ids: bool = False
    """Match classes by id, whatever their names and their overlap say."""
    trust_grid: bool = False
    """Compare masks of one shape voxel by voxel, whatever their headers say."""

    def keywords(self) -> dict[str, Any]:
        keywords = {name: value for name, value in vars(self).items() if name != "as_json"}
        return keywords | {"classes": ",".join(self.classes or ())}

    def show(self, results: "Evaluation | Comparison") -> None:
        print(json.dumps(results.to_json(), indent=1) if self.as_json else results.table())


DEFAULTS = Scoring()


def run(
    predicted: Path,
    truth: Path,
    /,
    *,
    scoring: Scoring = DEFAULTS,
    images: Path | None = None,
    pictures: Annotated[bool, Parameter(negative="--no-pictures")] = True,
) -> None:
    """Score predicted masks against the truth.

    Args:
        predicted: A mask, or a folder of them.
        truth: A mask, a folder of them, or a data set.
        images: The images to draw on, if they are not beside the truth.
        pictures: With --out, also write overlays and the review page.
    """
    from lapformer.api.evaluate import evaluate

    scoring.show(evaluate(predicted, truth, images=images, pictures=pictures, **scoring.keywords()))
