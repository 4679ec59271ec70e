"""`--images` and `--masks`: paths with fields, and the cases that equal fields make."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from unicodedata import normalize

from lapformer.data.layouts.entries import Entry, Match
from lapformer.data.names import folded, split_named
from lapformer.errors import LapformerError
from lapformer.groups import grouped

CASE_FIELDS = ("split", "patient", "case")
_FIELDS = {"images": (*CASE_FIELDS, "channel"), "masks": (*CASE_FIELDS, "class")}
_WILDCARD = re.compile(r"(\*\*/|\*+|\{[^{}]*\})")

Fields = Mapping[str, str]
Selection = dict[Entry, list[Fields]]  # each file with the ways in which a pattern reads it


class Pattern:
    """`*` matches within one name, `**/` any folders, and a field at least one character.

    A pattern that names a folder takes all that is in it, and the suffix may be left out.
    """

    def __init__(self, text: str, role: str, root: Path) -> None:
        self.text = text
        path = os.path.expanduser(text.replace("\\", "/"))  # noqa: PTH111 - keeps `*` and `{}`
        if Path(path).is_absolute():
            path = os.path.relpath(path, root)
        path = normalize("NFC", Path(os.path.normpath(path)).as_posix())
        self._pieces = _WILDCARD.split("*" if path == "." else path.removesuffix(".*"))
        self.fields = {piece[1:-1] for piece in self._pieces[1::2] if piece.startswith("{")}
        if unknown := sorted(self.fields - set(_FIELDS[role])):
            known = ", ".join(f"{{{field}}}" for field in _FIELDS[role])
            raise LapformerError(f"--{role} has no field {{{unknown[0]}}}. It takes {known}.")
        fixed = self._pieces[0] if len(self._pieces) == 1 else self._pieces[0].rpartition("/")[0]
        self.folder = root / fixed if (root / fixed).is_dir() else (root / fixed).parent
        self._expressions = [self._compile(greedy) for greedy in (True, False)]

    def readings(self, entry: Entry) -> list[Fields]:
        """The fields of a file: none if it does not match, and two if they can be cut two ways."""
        for path in _paths_of(entry):
            if longest := self._expressions[0].fullmatch(path):
                if len(self._pieces) <= 3:
                    return [longest.groupdict()]
                shortest = self._expressions[1].fullmatch(path) or longest
                readings: list[Fields] = [longest.groupdict(), shortest.groupdict()]
                return readings[:1] if readings[0] == readings[1] else readings
        return []

    def cut_after(self, entry: Entry, case: str) -> Fields | None:
        """The fields of a file if its {case} were this one."""
        expression = self._compile(greedy=True, case=case)
        found = next(filter(None, map(expression.fullmatch, _paths_of(entry))), None)
        return found.groupdict() if found else None

    def _compile(self, greedy: bool, case: str | None = None) -> re.Pattern[str]:
        parts, seen = [], set()
        for position, piece in enumerate(self._pieces):
            name = piece[1:-1]
            if position % 2 == 0:
                parts.append(re.escape(piece))
            elif piece == "**/":
                parts.append("(?:[^/]+/)*")
            elif piece.startswith("*"):
                parts.append("[^/]*")
            elif name in seen:
                parts.append(f"(?P={name})")
            else:
                seen.add(name)
                value = "[^/]+" if greedy else "[^/]+?"
                parts.append(f"(?P<{name}>{re.escape(case) if case and name == 'case' else value})")
        return re.compile("".join(parts), re.IGNORECASE)


def _paths_of(entry: Entry) -> Iterator[str]:
    """The ways to mean a file: by its name, without the suffix, or by a folder that holds it."""
    folder = normalize("NFC", "".join(f"{name}/" for name in entry.folders))
    yield folder + normalize("NFC", entry.stem)
    yield normalize("NFC", entry.path)
    if len(entry.source.paths) > 1 and entry.source.format != "dicom":  # the .img of a .hdr
        yield folder + normalize("NFC", entry.source.paths[1].name)
    elif len(entry.source.paths) > 1:
        inside = entry.source.paths[0].relative_to(entry.source.location).as_posix()
        yield normalize("NFC", f"{entry.path}/{inside}")
    while folder := folder.rpartition("/")[0]:
        yield folder


def select(entries: Iterable[Entry], pattern: Pattern) -> Selection:
    return {entry: readings for entry in entries if (readings := pattern.readings(entry))}


def with_fields(entry: Entry, fields: Fields) -> Entry:
    return replace(entry, fields=fields, tag=fields.get("channel") or fields.get("class") or "")


def match_by_fields(
    images: Selection, masks: Selection, patterns: tuple[Pattern, Pattern]
) -> tuple[list[Match], list[Entry]]:
    """(every case, with or without masks; the masks that have no image)."""
    common = [name for name in CASE_FIELDS if all(name in each.fields for each in patterns)]
    padded = bool(_keys(images, common, True) & _keys(masks, common, True))
    image_keys, mask_keys = _keys(images, common, padded), _keys(masks, common, padded)

    def settled(
        entry: Entry, readings: list[Fields], pattern: Pattern, others: set[tuple[str, ...]]
    ) -> Entry:
        """`c_1_left_kidney` is cut where the other side has a case."""
        candidates = _all_cuts(entry, readings, pattern)
        fitting = (each for each in candidates if _key(each, common, padded) in others)
        return with_fields(entry, next(fitting, readings[0]))

    groups = grouped(
        (settled(*item, patterns[0], mask_keys) for item in images.items()),
        lambda image: (image.split, *(folded(image.fields.get(name, "")) for name in CASE_FIELDS)),
    )
    settled_masks = (settled(*item, patterns[1], image_keys) for item in masks.items())
    shelves = grouped(settled_masks, lambda mask: _key(mask.fields, common, padded))

    matches, used = [], set()
    for group in groups.values():
        shelf = shelves.get(_key(group[0].fields, common, padded), [])
        in_split = [mask for mask in shelf if mask.split == group[0].split]
        shelf = in_split or [mask for mask in shelf if None in (mask.split, group[0].split)]
        for match in _by_folder(group, shelf):
            matches.append(match)
            used.update(match.masks)
    return matches, [mask for shelf in shelves.values() for mask in shelf if mask not in used]


def _all_cuts(entry: Entry, readings: list[Fields], pattern: Pattern) -> Iterator[Fields]:
    yield from readings
    if len(readings) > 1 and "case" in pattern.fields:
        longest = readings[0]["case"]
        for end in range(len(longest) - 1, len(readings[1]["case"]), -1):
            if not longest[end].isalnum() and (cut := pattern.cut_after(entry, longest[:end])):
                yield cut


def _by_folder(images: list[Entry], masks: list[Entry]) -> Iterator[Match]:
    """Sites and patients often number their cases from 1 again, under a `*`."""
    if len(images) == 1 and len(masks) <= 1:
        yield Match(images, masks)
        return
    folders_of_masks = frozenset(name for mask in masks for name in mask.place.context)
    folders_of_images = frozenset(name for image in images for name in image.place.context)

    shelves = grouped(masks, lambda mask: folders_of_images.intersection(mask.place.context))

    def nearest(image: Entry) -> list[Entry]:
        """The masks in the same folders as this image, of those that both sides have."""
        return shelves.get(folders_of_masks.intersection(image.place.context), [])

    homes = grouped(images, lambda image: image.place.context)
    has_namesakes = len({image.tag for image in images}) < len(images)
    everywhere = set.intersection(*map(set, homes))
    are_told_apart = not masks or (folders_of_images - everywhere) & folders_of_masks
    if has_namesakes and len(homes) > 1 and are_told_apart:
        yield from (Match(home, nearest(home[0])) for home in homes.values())
    else:
        are_classes = len({mask.tag for mask in masks}) == len(masks)
        yield Match(images, masks if are_classes else nearest(images[0]) or masks)


def _keys(files: Selection, names: Sequence[str], padded: bool) -> set[tuple[str, ...]]:
    return {_key(fields, names, padded) for readings in files.values() for fields in readings}


def _key(fields: Fields, names: Sequence[str], padded: bool) -> tuple[str, ...]:
    """Leading zeros count, unless nothing would match."""
    values = (
        split_named(fields[name]) or fields[name] if name == "split" else fields[name]
        for name in names
    )
    return tuple(folded(v) if padded else re.sub(r"(?<!\d)0+(?=\d)", "", folded(v)) for v in values)
