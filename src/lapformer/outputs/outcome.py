"""What a call of `predict` did."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lapformer import io
from lapformer.errors import LapformerError, listing
from lapformer.files import Location, as_path
from lapformer.outputs.next_cases import Suggestion
from lapformer.outputs.record import CaseRecord
from lapformer.outputs.volumes import volume_rows
from lapformer.report.tables import Table

SHOWN_CASES = 20


@dataclass(repr=False)
class Outcome:
    """The masks by case, and a message for each input that failed.

    Attributes:
        cases: The record of each case in `masks`: its confidence, warnings and more.
        skipped: Those of them that an earlier call had finished.
        next: The cases to correct next, if they were asked for.
        accepted: The cases whose masks were copied among the labels.
    """

    masks: dict[str, Path] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    report: Path | None = None
    cases: dict[str, CaseRecord] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)
    next: list[Suggestion] = field(default_factory=list)
    accepted: list[str] = field(default_factory=list)

    def volumes(self) -> list[dict[str, Any]]:
        """These cases' rows of `volumes.csv`, as `pandas.DataFrame` takes them."""
        return [row for case in self.cases.values() for row in volume_rows(case)]

    def show(self, case: str | None = None, path: Location | None = None) -> None:
        """Draw a case, by default the most doubtful, as `Prediction.show` does."""
        from lapformer.report.notebook import show_mask

        name = case or next((each.case for each in self._by_doubt()), "")
        if name not in self.cases:
            raise LapformerError(f"There is no mask of {name!r}. There are: {listing(self.cases)}.")
        if self.masks[name].is_dir():
            raise LapformerError("A file for each class cannot be shown. Predict with report=True.")
        record, image = self.cases[name], None
        mask = io.read_mask(self.masks[name])
        if record.input:
            image = io.read_image(record.input)
            mask = io.align(mask, image.geometry, (self.masks[name], record.input))
        show_mask(image, mask, name, None if path is None else as_path(path, "path"))

    def table(self) -> Table:
        """The most doubtful cases."""
        rows = [
            (case.case, f"{case.confidence:.2f}", listing(case.cut), "; ".join(case.warnings))
            for case in self._by_doubt()[:SHOWN_CASES]
        ]
        header = ("Case", "Confidence", "Cut by the edge", "Warnings")
        return Table(header, rows, [repr(self), *self.errors[:SHOWN_CASES]])

    def _repr_html_(self) -> str:
        return self.table().html()

    def __repr__(self) -> str:
        return f"Outcome(masks={len(self.masks)}, errors={len(self.errors)})"

    def _by_doubt(self) -> list[CaseRecord]:
        return sorted(self.cases.values(), key=lambda case: case.confidence or 0)
