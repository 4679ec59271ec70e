"""`DataOptions` as a type checker sees them, in the portions that the verbs take."""

from collections.abc import Mapping
from typing import Any, TypedDict

from lapformer.data.options import OtherSplit, PresetName, UnlabelledSlices
from lapformer.errors import LapformerError
from lapformer.files import Location
from lapformer.labels import Classes


class CaseKeywords(TypedDict, total=False):
    masks: Location | None
    preset: PresetName | None
    fold: int | None
    folds: int
    other_split: OtherSplit | None
    skip_incomplete: bool
    allow_gaps: bool
    series: str | None


class InputKeywords(CaseKeywords, total=False):
    images: Location | None
    trust_grid: bool


class TruthKeywords(CaseKeywords, total=False):
    background: int | None
    unlabelled_slices: UnlabelledSlices | None


class DataKeywords(InputKeywords, TruthKeywords, total=False):
    classes: Classes
    ignore_label: int | None
    no_validation: bool


def check_keywords(given: Mapping[str, object], known: Any) -> None:
    """`known` is a TypedDict, which Python itself does not enforce."""
    if unknown := given.keys() - known.__optional_keys__:
        raise LapformerError(f"There is no option {min(unknown)!r}.")
