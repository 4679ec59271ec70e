"""The review page: a table of cases and a viewer, opened from disk with no server."""

from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from lapformer.files import write_text
from lapformer.io.image import Image, Mask
from lapformer.report.packing import pack_case
from lapformer.report.rendering import PREDICTION_COLOUR, TRUTH_COLOUR, class_colours
from lapformer.report.tables import Table
from lapformer.report.templating import write_page
from lapformer.scoring.overlap import foreground_box
from lapformer.scoring.results import CaseScores

ASSETS = "report_files"


class ReviewWriter:
    """Writes each case to disk as it is added, and the page that lists them at the end.

    Cases are scripts, which are all that a page opened from disk may load on demand.
    """

    def __init__(self, folder: Path, title: str, classes: dict[int, str]) -> None:
        self._folder, self._title = Path(folder), title
        self._classes = dict(sorted(classes.items()))
        self._cases: list[dict[str, Any]] = []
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
    ) -> None:
        """Add a case whose arrays share one grid. `uncertainty` is uint8, 255 the most unsure."""
        packed = pack_case(image, predicted, truth, uncertainty, list(self._classes))
        # Named by content, so that a page from an earlier run can never show another case's scan.
        key = sha256(packed.encode()).hexdigest()[:20]
        write_text(self._folder / ASSETS / f"case-{key}.js", f'receiveCase("{key}",{packed})\n')

        case: dict[str, Any] = {
            "name": name,
            "key": key,
            "confidence": _finite(confidence),
            "warnings": list(warnings),
            "sizeUnit": "mL" if predicted.geometry.voxel_ml else "px",
            "predicted": self._sizes(predicted),
            "truth": truth and self._sizes(truth),
        }
        if scores:
            self._distance_unit = scores.distance_unit
            case |= {score: scores.mean.get(score) for score in ("dice", "hd95")}
            case["scores"] = [[s["dice"], s["hd95"]] for s in scores.classes.values()]
        self._cases.append(case)

    def add_failure(self, name: str, message: str) -> None:
        self._cases.append({"name": name, "failure": message, "warnings": []})

    def finish(self, summary: Sequence[Table] = ()) -> Path:
        """Write the page, with any tables of overall results, and return its path."""
        colours = class_colours(self._classes)
        review = {
            "assets": ASSETS,
            "classes": [{"name": n, "colour": colours[i]} for i, n in self._classes.items()],
            "colours": {"truth": TRUTH_COLOUR, "predicted": PREDICTION_COLOUR},
            "distanceUnit": self._distance_unit,
            "cases": self._cases,
        }
        page = write_page(
            self._folder, "review.html", title=self._title, review=review, summary=summary
        )
        in_use = {f"case-{case.get('key')}.js" for case in self._cases}
        for file in (self._folder / ASSETS).glob("case-*.js"):
            if file.name not in in_use:
                file.unlink()
        return page

    def _sizes(self, mask: Mask) -> list[float]:
        """Each class in mL, or in pixels where there is no spacing."""
        crop = mask.array[foreground_box(mask.array)].ravel(order="K")
        return [
            round(int(np.count_nonzero(crop == class_id)) * (mask.geometry.voxel_ml or 1), 4)
            for class_id in self._classes
        ]


def _finite(value: float | None) -> float | None:
    return float(value) if value is not None and np.isfinite(value) else None
