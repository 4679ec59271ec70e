"""What the numbers in a mask mean."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from lapformer.errors import LapformerError, listing
from lapformer.groups import collected

IGNORED = 255  # the class number of voxels that were not labelled
MAX_CLASSES = 254
MAX_ID = 2**16 - 1
EVERY_CLASS = "all"

_WHITE = {1, 255, 65535}
_PLACEHOLDER = re.compile(r"(?:class|label|segment)?[ _-]?(\d+)|foreground", re.IGNORECASE)
_ID_OR_RANGE = re.compile(r"(\d{1,9})(?:\s*-\s*(\d{1,9}))?")
_SIDES = {"left": "left", "l": "left", "lt": "left", "right": "right", "r": "right", "rt": "right"}

Classes = str | Sequence[str | int] | Mapping[int, str] | None


def name_key(name: str) -> str:
    """Equal for "Left kidney", "kidney_left" and "Kidney_L", and for "gall bladder" in one word."""
    words = re.findall(r"[^\W_]+|[+]", name.casefold().replace("oesoph", "esoph"))
    sides = [_SIDES[word] for word in words if word in _SIDES]
    return "".join([*(word for word in words if word not in _SIDES), *sides]) or name


def is_placeholder(name: str) -> bool:
    """Names such as "class 3", "Segment_1" and "foreground" say nothing that the id does not."""
    return bool(_PLACEHOLDER.fullmatch(name))


def number_in(placeholder: str) -> int | None:
    """3 for "class 3"."""
    match = _PLACEHOLDER.fullmatch(placeholder)
    return int(match[1]) if match and match[1] and int(match[1]) <= MAX_ID else None


def is_background(name: str) -> bool:
    return name_key(name) in ("background", "bg", "clearlabel")


def is_ignored(name: str) -> bool:
    return name_key(name) == "ignore"


def are_one_class(ids: Collection[int]) -> bool:
    """1, 255 and 65,535 are all white: the one class of a binary mask, at three bit depths."""
    return bool(ids) and set(ids) <= _WHITE


@dataclass(frozen=True)
class Choice:
    """One item of `--classes`: `liver`, `6`, `6=liver`, `2+3=kidney`, `1-9=rib` or `all=cell`.

    Attributes:
        which: The part before the equals sign.
        name: The part after it, or "".
    """

    which: str
    name: str = ""

    @property
    def class_id(self) -> int | None:
        """The id, if just that was written."""
        return int(self.which) if re.fullmatch(r"\d{1,9}", self.which) else None

    def __str__(self) -> str:
        return f"{self.which}={self.name}" if self.name else self.which


def parse_classes(given: Classes) -> tuple[Choice, ...]:
    """Items, a comma-separated text of them, or {id: name}."""
    if isinstance(given, Mapping):
        return tuple(Choice(str(class_id), name) for class_id, name in given.items())
    entries = [given] if isinstance(given, str) else [str(entry) for entry in given or ()]
    items = (item.partition("=") for entry in entries for item in entry.split(","))
    return tuple(Choice(which.strip(), name.strip()) for which, _, name in items if which.strip())


@dataclass(frozen=True)
class Labels:
    """The one owner of ids, names, structures, the background and the ignore label.

    Masks hold *ids*, and in memory their background is always 0. The network works with *class
    numbers*: 0 for the background, then 1, 2, … in the order of `names`.

    Attributes:
        names: Foreground id to name.
        structures: Where structures overlap or nest, each one's name and the ids that make it up.
            Empty if every id is a structure by itself.
        background: The value of the background in the data's files. It changes places with 0 when
            a mask is read or written.
        ignore: The id of voxels that were not labelled.
    """

    names: dict[int, str]
    structures: dict[str, tuple[int, ...]] = field(default_factory=dict)
    background: int = 0
    ignore: int | None = None

    @classmethod
    def of_ids(
        cls, ids: Collection[int], names: Mapping[int, str] | None = None, background: int = 0
    ) -> Self:
        """These ids in order. One without a name is called after its value in the files."""
        labels = cls({}, background=background)
        is_binary = len(ids) == 1 and (are_one_class(ids) or background in ids)
        unnamed = "foreground" if is_binary else "class {}"
        known = {i: unnamed.format(labels.stored_id(i)) for i in ids} | dict(names or {})
        return replace(labels, names={i: known[i] for i in sorted(ids)})

    @classmethod
    def declared(cls, names: Mapping[int, str]) -> Self:
        """From a table that may also name the background and the ignore label."""
        backgrounds = [i for i, name in names.items() if is_background(name)]
        ignore = next((i for i, name in names.items() if is_ignored(name)), None)
        background = min(backgrounds, default=0)
        classes: dict[int, str] = {}
        for class_id, name in sorted(names.items()):
            if class_id not in (background, ignore):
                classes[class_id] = f"{name} ({class_id})" if name in classes.values() else name
        return cls(classes, background=background, ignore=ignore)

    @classmethod
    def of_regions(cls, regions: Mapping[str, Iterable[int]]) -> Self:
        """From names and their ids. An id that several share is named after all of them."""
        members = {name: tuple(sorted(set(ids))) for name, ids in regions.items()}
        owners = collected((class_id, name) for name, ids in members.items() for class_id in ids)
        names = {class_id: " + ".join(owners[class_id]) for class_id in sorted(owners)}
        is_flat = all(len(ids) == 1 and names[ids[0]] == name for name, ids in members.items())
        return cls(names, {} if is_flat else members)

    @property
    def regions(self) -> dict[str, tuple[int, ...]]:
        """What scores and volumes speak of: each structure, or else each class, with its ids."""
        return self.structures or {name: (class_id,) for class_id, name in self.names.items()}

    @property
    def is_named(self) -> bool:
        """Whether any name says more than its id."""
        return not all(map(is_placeholder, self.names.values()))

    def stored_id(self, class_id: int) -> int:
        """An id as the data's files have it, and the reverse."""
        return {0: self.background, self.background: 0}.get(class_id, class_id)

    def swapped(self) -> Self:
        """With the files' ids in place of those in memory, or the reverse."""
        structures = self.structures.items()
        return replace(
            self,
            names={self.stored_id(i): name for i, name in self.names.items()},
            structures={name: tuple(sorted(map(self.stored_id, ids))) for name, ids in structures},
        )

    def ids_of(self, name: str) -> tuple[int, ...]:
        """The ids of the structure or class of this name, however it is spelled; () if none."""
        regions = self.regions
        alike = (ids for own, ids in regions.items() if name_key(own) == name_key(name))
        return regions.get(name) or next(alike, ())

    def only(self, ids: Collection[int]) -> Self:
        """Without the classes and structures that have none of these ids."""
        structures = {
            name: kept
            for name, own in self.structures.items()
            if (kept := tuple(i for i in own if i in ids))
        }
        names = {i: name for i, name in self.names.items() if i in ids}
        return replace(self, names=names, structures=structures)

    def select(self, choices: Sequence[Choice], strict: bool = True) -> tuple[Self, dict[int, int]]:
        """Keep, rename and merge classes: (the result, the new id of each id that was merged).

        Choices that overlap become structures. Unless `strict`, a choice that names nothing is
        passed over.
        """
        chosen: dict[str, set[int]] = {}
        used: set[str] = set()
        for choice in choices:
            if choice == Choice(EVERY_CLASS):
                continue
            parts = self._parts(choice, strict)
            used.update(parts)
            if choice.name and parts:
                parts = {choice.name: tuple(i for ids in parts.values() for i in ids)}
            elif len(parts) > 1 and "+" in choice.which:
                parts = {choice.which: tuple(i for ids in parts.values() for i in ids)}
            for name, ids in parts.items():
                chosen.setdefault(name, set()).update(ids)
        if not choices or Choice(EVERY_CLASS) in choices:
            if not chosen:
                return self, {}
            for name, ids in self.regions.items():
                if name not in used:
                    chosen.setdefault(name, set()).update(ids)

        # Ids that belong to the same choices can no longer be told apart.
        first_with: dict[tuple[bool, ...], int] = {}
        new_id = {
            i: first_with.setdefault(tuple(i in ids for ids in chosen.values()), i)
            for i in sorted(set().union(*chosen.values()))
        }
        result = self.of_regions({name: [new_id[i] for i in ids] for name, ids in chosen.items()})
        merges = {old: new for old, new in new_id.items() if old != new}
        return replace(self, names=result.names, structures=result.structures), merges

    def _parts(self, choice: Choice, strict: bool) -> dict[str, tuple[int, ...]]:
        """The present name and the ids of all that a choice stands for."""
        if choice.which == EVERY_CLASS:
            return self.regions
        parts: dict[str, tuple[int, ...]] = {}
        is_one_name = choice.class_id is None and self.ids_of(choice.which)
        for term in [choice.which] if is_one_name else map(str.strip, choice.which.split("+")):
            found: dict[str, tuple[int, ...]] = {}
            if span := _ID_OR_RANGE.fullmatch(term):
                wanted = range(int(span[1]), int(span[2] or span[1]) + 1)
                found = {name: (i,) for i, name in self.names.items() if self._is_in(i, wanted)}
            if not found and (ids := self.ids_of(term)):
                found = {next(name for name, own in self.regions.items() if own == ids): ids}
            if strict and not found:
                there = self.structures or [
                    f"{self.stored_id(i)}={name}" for i, name in self.names.items()
                ]
                raise LapformerError(
                    f"--classes: there is no class {term!r}. There are {listing(there, 14)}."
                )
            parts |= found
        return parts

    def _is_in(self, class_id: int, wanted: range) -> bool:
        is_white = len(self.names) == len(wanted) == 1 and are_one_class({class_id, wanted[0]})
        return is_white or self.stored_id(class_id) in wanted

    def encode(self, ids: np.ndarray) -> np.ndarray:
        """Ids to uint8 class numbers. An id that is not a class is background."""
        highest = max(int(ids.max()), *self.names, self.ignore or 0)
        numbers = np.zeros(highest + 1, np.uint8)
        numbers[list(self.names)] = range(1, len(self.names) + 1)
        if self.ignore is not None:
            numbers[self.ignore] = IGNORED
        return look_up(numbers, ids)

    def decode(self, numbers: np.ndarray) -> np.ndarray:
        """Class numbers to ids, in the smallest type that holds them."""
        ids = [0, *self.names]
        if ids == list(range(len(ids))):
            return numbers
        return look_up(np.array(ids, np.min_scalar_type(max(ids))), numbers)


def renumber(ids: np.ndarray, moves: Mapping[int, int]) -> np.ndarray:
    """Give some ids new numbers; the others keep theirs."""
    if all(old == new for old, new in moves.items()):
        return ids
    table = np.arange(max(int(ids.max()), *moves) + 1)
    table[list(moves)] = list(moves.values())
    return look_up(table.astype(np.min_scalar_type(table.max())), ids)


def look_up(table: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """`table[indices]`, a slice at a time, since NumPy first widens the indices to 64 bits."""
    if indices.ndim < 3:
        return table.take(indices)
    if abs(indices.strides[0]) < abs(indices.strides[-1]):  # NIfTI's order: slices come last
        return look_up(table, indices.T).T
    result = np.empty(indices.shape, table.dtype)
    for position, plane in enumerate(indices):
        result[position] = table.take(plane)
    return result
