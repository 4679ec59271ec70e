"""The review page: a table of cases and a viewer, opened from disk with no server."""

from collections.abc import Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from lapformer.errors import listing
from lapformer.files import Location, write_text
from lapformer.io.image import Image, Mask
from lapformer.io.stored import count_ids
from lapformer.labels import Labels
from lapformer.report.packing import pack_case
from lapformer.report.rendering import (
    PREDICTION_COLOUR,
    TRUTH_COLOUR,
    WRONG_CLASS_COLOUR,
    class_colours,
)
from lapformer.report.tables import Table
from lapformer.report.templating import write_page
from lapformer.scoring.classes import members_in, numbered
from lapformer.scoring.overlap import foreground_box
from lapformer.scoring.results import CaseScores

ASSETS = "report_files"
POOR_DICE = 0.5  # below this, a class is pointed out as failed
_FAILURES = {
    "missed": "Missed",
    "invented": "Predicted, but not in the truth",
    "found": f"Dice under {POOR_DICE}",
}

Entry = dict[str, Any]  # a case's row in the page, as JSON


class ReviewWriter:
    """Writes each case to disk as it is added, and the page that lists them at the end.

    Cases are scripts, which are all that a page opened from disk may load on demand.

    Args:
        classes: Id to name, or the `Labels` of masks whose structures overlap.
    """

    def __init__(self, folder: Location, title: str, classes: Labels | Mapping[int, str]) -> None:
        self._folder, self._title = Path(folder), title
        self._classes = numbered(classes)
        self._cases: list[Entry] = []
        self._distance_unit = ""

    def add(
        self,
        name: str,
        image: Image | None,
        predicted: Mask,
        truth: Mask | None = None,
        scores: CaseScores | None = None,
        confidence: float | None = None,
        warnings: Sequence[str] = (),
        uncertainty: np.ndarray | None = None,
        *,
        cut: Sequence[str] = (),
        notes: Sequence[str] = (),
        trained_on: bool | None = None,
    ) -> Entry:
        """Add a case whose arrays share one grid. It opens on the first class that a warning names.

        Args:
            uncertainty: 255 × (1 − the winning probability), as uint8.
            cut: The classes that the scan's edge cuts.
            notes: Remarks that are no warnings.
        """
        packed = pack_case(image, predicted, truth, uncertainty, self._classes)
        # Named by content, so that a page from an earlier run can never show another case's scan.
        key = sha256(packed.encode()).hexdigest()[:20]
        write_text(self._case_file(key), f'receiveCase("{key}",{packed})\n')

        has_confidence = confidence is not None and np.isfinite(confidence)
        entry: Entry = {
            "name": name,
            "key": key,
            "confidence": float(confidence or 0) if has_confidence else None,
            "warnings": [*_failed_classes(scores), *warnings] if scores else list(warnings),
            "notes": list(notes),
            "trainedOn": bool(trained_on),
            "cut": [position for position, own in enumerate(self._classes.values()) if own in cut],
            "sizeUnit": "mL" if predicted.geometry.voxel_ml else "px",
            "predicted": self._sizes(predicted),
            "truth": truth and self._sizes(truth),
        }
        if scores:
            self._distance_unit = scores.distance_unit
            entry |= {score: scores.mean.get(score) for score in ("dice", "hd95")}
            entry["scores"] = [_class_entry(scores, class_name) for class_name in scores.classes]
        self._cases.append(entry)
        return entry

    def add_entry(self, entry: Entry) -> bool:
        """List what `add` returned in an earlier call. False if its file is gone, and it is not."""
        is_there = self._case_file(entry["key"]).is_file()
        if is_there:
            self._cases.append(entry)
        return is_there

    def add_failure(self, name: str, message: str) -> None:
        self._cases.append({"name": name, "failure": message, "warnings": []})

    def finish(self, summary: Sequence[Table] = (), caveats: Sequence[str] = ()) -> Path:
        """Write the page and return its path. `caveats` stay in view; `summary` takes a click."""
        colours = class_colours(self._classes)
        review = {
            "assets": ASSETS,
            "classes": [{"name": name, "colour": colours[i]} for i, name in self._classes.items()],
            "colours": {
                "truth": TRUTH_COLOUR,
                "predicted": PREDICTION_COLOUR,
                "wrongClass": WRONG_CLASS_COLOUR,
            },
            "distanceUnit": self._distance_unit,
            "cases": self._cases,
        }
        values = {"title": self._title, "review": review, "summary": summary, "caveats": caveats}
        page = write_page(self._folder, "review.html", **values)
        in_use = {self._case_file(case["key"]) for case in self._cases if "key" in case}
        for file in set((self._folder / ASSETS).glob(f"case-{'[0-9a-f]' * 20}.js")) - in_use:
            file.unlink()
        return page

    def _case_file(self, key: str) -> Path:
        return self._folder / ASSETS / f"case-{key}.js"

    def _sizes(self, mask: Mask) -> list[float]:
        """Each class in mL, or in pixels where there is no spacing."""
        crop = mask.array[foreground_box(mask.array)]
        counts = count_ids(crop) if crop.size else {}
        voxel = mask.geometry.voxel_ml or 1
        members = members_in(mask, self._classes).values()
        return [float(f"{voxel * sum(counts.get(i, 0) for i in ids):.9g}") for ids in members]


def _class_entry(scores: CaseScores, name: str) -> dict[str, Any]:
    own, outcome = scores.classes[name], scores.outcome(name)
    failed = _has_failed(scores, name)
    return {"dice": own["dice"], "hd95": own["hd95"], "outcome": outcome, "failed": failed}


def _has_failed(scores: CaseScores, name: str) -> bool:
    dice = scores.counts[name].scores()["dice"]  # the protocol's own may reward a failure
    return dice is not None and dice < POOR_DICE


def _failed_classes(scores: CaseScores) -> list[str]:
    """A warning for each kind of failure, with the worst class first."""
    failed = [name for name in scores.classes if _has_failed(scores, name)]
    failed.sort(key=lambda name: scores.classes[name]["dice"] or 0)
    warnings = []
    for outcome, title in _FAILURES.items():
        if names := [name for name in failed if scores.outcome(name) == outcome]:
            warnings.append(f"{title}: {listing(names, 8)}.")
    return warnings
