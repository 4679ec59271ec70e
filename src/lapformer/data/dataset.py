"""The table of cases: all that a layout gives, before any image is read."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from lapformer.data.names import SplitName, folded
from lapformer.errors import counted
from lapformer.io import Source
from lapformer.io.anatomy import Colour
from lapformer.io.stored import StoredMask
from lapformer.labels import Labels

GUESSED = "found by names"  # the layout of folders that nothing describes


@dataclass(frozen=True)
class Legend:
    """What a `dataset.json` or a label file says of the masks' values, in the files' own ids."""

    labels: Labels = field(default_factory=lambda: Labels({}))
    colours: Mapping[Colour, int] = field(default_factory=dict)


@dataclass(frozen=True)
class MaskFile:
    """One of the files that make up a case's mask.

    Attributes:
        class_name: All of its foreground is this class.
        legend: That of a label file which speaks of this mask, but not of all the others.
        draw: Fills in its outlines, where the file is an annotation and holds no pixels.
    """

    source: Source
    class_name: str = ""
    legend: Legend | None = field(default=None, compare=False, repr=False)
    draw: Callable[[], StoredMask] | None = field(default=None, compare=False, repr=False)

    @property
    def is_drawn(self) -> bool:
        """Its format names what was drawn in it, and no class besides."""
        return not self.class_name and bool(self.draw or self.source.names_segments)


@dataclass(frozen=True)
class Case:
    """One image, in one file per channel or all in one, and its masks: none if it is unlabelled.

    `channels` names the image files, where they have names.
    """

    name: str
    images: tuple[Source, ...]
    masks: tuple[MaskFile, ...] = ()
    split: SplitName | None = None
    patient: str = ""
    channels: tuple[str, ...] = ()

    @property
    def first_file(self) -> Source:
        """Its first image or, among masks alone, its first mask."""
        return self.images[0] if self.images else self.masks[0].source


@dataclass(frozen=True)
class Fold:
    """A given fold. Without `train`, all other cases are trained on."""

    val: tuple[str, ...]
    train: tuple[str, ...] = ()


@dataclass(frozen=True)
class Dataset:
    """The cases, sorted by name, and what the layout declares about them.

    Attributes:
        cases: Those with masks.
        unlabelled: Those without.
        patterns: Works out the options that say this layout; "" if none do.
        channel_names: Empty if the channels have none.
        windowed: The files come with the preset's window applied, as 0..1.
        patients_from: Such as "the folders".
        unpaired: Masks without an image.
        passed_over: The number of files of each kind that is not read.
        notes: What the user may like to know, such as that a localizer was skipped.
        doubts: What may be wrong.
        ambiguities: Where the layout has several readings, a message that shows them.
        broken: A message for each file that is broken or missing.
        errors: Faults of the table that would make training wrong.
    """

    root: Path
    layout: str
    cases: tuple[Case, ...] = ()
    unlabelled: tuple[Case, ...] = ()
    patterns: Callable[[], str] = field(default=str, compare=False, repr=False)
    legend: Legend = field(default_factory=Legend)
    channel_names: tuple[str, ...] = ()
    windowed: bool = False
    folds: tuple[Fold, ...] = ()
    patients_from: str = ""
    unpaired: tuple[Source, ...] = ()
    passed_over: Mapping[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    ambiguities: tuple[str, ...] = ()
    broken: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()

    @property
    def patients(self) -> str:
        """Such as "12 patients, taken from the folders"."""
        count = len({case.patient for case in self.cases})
        return f"{counted(count, 'patient')}, taken from {self.patients_from}"

    def holding(self, cases: Collection[Case]) -> Self:
        """With these cases, labelled or not, in place of its own."""
        labelled = tuple(case for case in cases if case.masks)
        return replace(self, cases=labelled, unlabelled=tuple(c for c in cases if not c.masks))

    def describe_layout(self) -> str:
        """The layout's name, with its patterns where it has any."""
        return ": ".join(filter(None, (self.layout, self.patterns())))


def with_distinct_names(cases: Sequence[Case]) -> list[Case]:
    """Splits and sites often number their cases from 1 again."""
    counts = Counter(folded(case.name) for case in cases)
    named: dict[str, Case] = {}
    for case in sorted(cases, key=lambda case: (case.name, not case.masks)):
        name = case.name
        if counts[folded(name)] > 1:
            name = f"{case.split or case.first_file.location.absolute().parent.name}_{name}"
        while folded(name) in named:
            name += "_"
        named[folded(name)] = case if name == case.name else replace(case, name=name)
    return sorted(named.values(), key=lambda case: case.name)
