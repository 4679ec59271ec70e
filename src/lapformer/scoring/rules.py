"""The options that `evaluate` and `compare` share, checked. `lapformer.evaluate` explains them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

from lapformer.data.keywords import TruthKeywords, check_keywords
from lapformer.data.names import SplitName
from lapformer.data.options import DataOptions, Numbering
from lapformer.data.presets import NUMBERINGS
from lapformer.errors import LapformerError
from lapformer.labels import Choice, Classes, parse_classes
from lapformer.scoring.protocols import check_rules


class Keywords(TruthKeywords, total=False):
    """The less common options."""

    split: SplitName | None
    predicted_ids: Numbering | None
    truth_ids: Numbering | None
    trust_ids: bool
    spacing_mm: Sequence[float] | None


@dataclass(frozen=True)
class Rules:
    """How to read, match and score."""

    data: DataOptions
    protocol: str
    classes: Sequence[Choice]
    tolerance_mm: float
    split: SplitName | None = None
    predicted_ids: str | None = None
    truth_ids: str | None = None
    trust_ids: bool = False
    spacing_mm: Sequence[float] | None = None

    @classmethod
    def checked(
        cls,
        protocol: str,
        classes: Classes,
        tolerance_mm: float,
        keywords: Keywords,
        **reading: Any,
    ) -> Self:
        """`reading` holds fields of `DataOptions`."""
        check_rules(protocol, tolerance_mm)
        check_keywords(keywords, Keywords)
        if not isinstance(classes, str | Sequence | Mapping | None):
            raise LapformerError(f"classes must be a text, a list or a dict, not {classes!r}.")
        for numbering in (keywords.get("predicted_ids"), keywords.get("truth_ids")):
            if numbering not in (None, *NUMBERINGS):
                choices = " or ".join(NUMBERINGS)
                raise LapformerError(f"There is no numbering {numbering!r}. Choose {choices}.")

        given: dict[str, Any] = {**keywords, **reading}
        if isinstance(images := given.get("images"), str | PathLike):
            # A path that exists is meant from the working folder, and a pattern from the truth's.
            given["images"] = str(Path(images).absolute() if Path(images).exists() else images)
        data = {name: given.pop(name) for name in DataOptions.model_fields if name in given}
        options = DataOptions.checked(data, "Bad option")
        return cls(options, protocol, parse_classes(classes), tolerance_mm, **given)
