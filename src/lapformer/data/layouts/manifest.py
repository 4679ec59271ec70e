"""A CSV file of image and mask paths, as a spreadsheet saves it and as `check` writes it."""

import csv
import io
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from lapformer.data.dataset import Case, Dataset, MaskFile
from lapformer.data.layouts.listed import PART_MARK, Row, is_there, read_listed
from lapformer.data.names import IMAGE_WORDS, MASK_WORDS, is_modality, split_named, tokens, words
from lapformer.errors import LapformerError, listing
from lapformer.files import csv_text, write_csv
from lapformer.groups import collected
from lapformer.io import ReadOptions, Source, find_sources
from lapformer.io.source import split_suffix

_PATH_WORDS = {"path", "paths", "file", "filename", "filepath", "name", "ground"}
_ID_WORDS = {"id", "code", "number", "no", "nr", "name", "key", "uid", "identifier"}
_WORDS_OF_COLUMN = {
    "split": ({"split", "set", "subset", "partition"}, {"data", "name"}),
    "patient": ({"patient", "patientid", "subject", "subjectid", "participant", "pid"}, _ID_WORDS),
    "class": ({"class", "organ", "structure"}, {"name"}),
    "name": ({"name"}, {"case"}),
}
_UNKNOWN = {"", "n/a", "na", "#n/a", "nan", "none", "null", "unknown", "-", "?"}
_ROWS_TRIED = 20


@dataclass(frozen=True)
class _Table:
    """The rows under the header, with their line numbers, and the columns that matter.

    `images` and `masks` give the channel or class that each such column's title names, or "".
    """

    header: list[str]
    line: int
    rows: list[tuple[int, list[str]]]
    images: dict[int, str]
    masks: dict[int, str]


def is_manifest(file: Path) -> bool:
    """Whether a table lying in a data folder lists its files, and not, say, their diagnoses."""
    try:
        table = _read_table(file)
    except LapformerError:
        return False
    return any(_lists_files(file, table.rows, column) for column in table.masks)


def read_manifest(file: Path, options: ReadOptions) -> Dataset:
    table = _read_table(file)
    if len([name for name in table.masks.values() if not name]) > 1:
        titles = listing(table.header[column] for column in table.masks)
        raise LapformerError(
            f"{file} has several mask columns ({titles}). Keep one, or call each after its class, "
            "as in mask_liver."
        )
    columns = {kind: _column(file, table.header, kind) for kind in _WORDS_OF_COLUMN}
    if any(table.masks.values()) or not _has_row_for_each_class(table, columns["class"]):
        columns["class"] = None
    rows = [_row(file, line, cells, table, columns) for line, cells in table.rows]
    dataset = read_listed(file, "CSV manifest", [r for r in rows if r.images or r.masks], options)

    used = {*table.images, *table.masks, *columns.values()}
    ignored = [title for index, title in enumerate(table.header) if title and index not in used]
    notes = (
        (f"Columns of {file.name} that are ignored: {listing(ignored, 20)}.",) if ignored else ()
    )
    channels = tuple(table.images.values())
    return replace(dataset, notes=notes, channel_names=channels if all(channels) else ())


def write_manifest(path: Path, cases: Sequence[Case], channels: Sequence[str]) -> None:
    """One row for each case, and further ones where it has several masks of one class."""
    count = max(len(case.images) for case in cases)
    if len(channels) != count:  # those of one file with a fourth axis
        channels = [f"{number:04}" for number in range(count)] if count > 1 else [""]
    classes = sorted({mask.class_name for case in cases for mask in case.masks}) or [""]
    header = [
        "name",
        *(_title("image", channel) for channel in channels),
        *(_title("mask", name) for name in classes),
        "split",
        "patient",
    ]
    speller = _Speller(path.parent)

    def rows(case: Case) -> Iterator[list[str]]:
        files = dict(zip(case.channels or channels, map(speller.image, case.images), strict=False))
        images = [files.get(channel, "") for channel in channels]
        masks = collected((mask.class_name, speller.mask(mask)) for mask in case.masks)
        for rank in range(max(map(len, masks.values()), default=1)):
            cells = ["".join(masks.get(name, [])[rank : rank + 1]) for name in classes]
            yield [case.name, *images, *cells, case.split or "", case.patient]

    write_csv(path, header, (row for case in cases for row in rows(case)))


class _Speller:
    """Paths as seen from the manifest's folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = cache(lambda parent: os.path.relpath(parent.resolve(), folder.resolve()))
        self._series_in = cache(lambda location: find_sources([location]).sources)

    def image(self, source: Source) -> str:
        text = self._path(source.location)
        if source.format == "dicom" and len(there := self._series_in(source.location)) > 1:
            name = next(each.name for each in there if each.frames == source.frames)
            return f"{text}{PART_MARK}{name}"
        return text

    def mask(self, mask: MaskFile) -> str:
        if mask.source.format == "coco":
            return f"{self._path(mask.source.location)}{PART_MARK}{mask.source.name}"
        return self.image(mask.source)

    def _path(self, path: Path) -> str:
        text = f"{self._folder(path.parent)}/{path.name}".replace(os.sep, "/")
        return f"./{text}" if text[0].isspace() else text


def _title(role: str, name: str) -> str:
    """After a colon, a name is taken to the letter."""
    if not name:
        return role
    return f"{role}_{name}" if _named(f"{role}_{name}", {role}) == name else f"{role}:{name}"


def _row(
    file: Path, line: int, cells: list[str], table: _Table, columns: Mapping[str, int | None]
) -> Row:
    if any(cells[len(table.header) :]):
        raise LapformerError(
            f"{file}, line {line} has more cells than the header. Put quotes around a path that "
            "holds the separator."
        )
    said = {kind: "" if column is None else cells[column] for kind, column in columns.items()}
    split = said["split"]
    if split.casefold() not in _UNKNOWN | {"unlabelled", "unlabeled"} and not split_named(split):
        raise LapformerError(f"{file}, line {line}: the split '{split}' is not train, val or test.")
    images = {column: cells[column] for column in table.images if cells[column]}
    masks = [
        (cells[column], name or said["class"])
        for column, name in table.masks.items()
        if cells[column].casefold() not in _UNKNOWN
    ]
    return Row(
        f"line {line}",
        tuple(images.values()),
        tuple(masks),
        split_named(split),
        "" if said["patient"].casefold() in _UNKNOWN else said["patient"],
        re.sub(r"[/\\:]", "_", said["name"]).lstrip("."),  # masks are saved under it
        tuple(table.images[column] for column in images if all(table.images.values())),
    )


def _has_row_for_each_class(table: _Table, column: int | None) -> bool:
    """Otherwise a column called `class` is more likely a diagnosis."""
    images = [tuple(cells[each] for each in table.images) for _, cells in table.rows]
    return column is not None and len(set(images)) < len(images)


def _read_table(file: Path) -> _Table:
    """The header is the first line that names an image column, under any separator."""
    try:
        text = file.read_text(encoding="utf-8-sig")
        tables = [table for mark in ",;\t|" if (table := _table_in(file, text, mark))]
    except (UnicodeDecodeError, csv.Error) as error:
        raise LapformerError(f"Cannot read {file}: {error}. Save it as CSV UTF-8.") from error
    if not tables:
        raise LapformerError(f"{file} needs a header line with the columns image and mask.")
    return max(tables, key=lambda table: (bool(table.masks), -table.line, len(table.header)))


def _table_in(file: Path, text: str, delimiter: str) -> _Table | None:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    lines = [
        (reader.line_num, [csv_text(c.strip()) for c in cells]) for cells in reader if any(cells)
    ]
    found = []
    for position, (line, header) in enumerate(lines[:_ROWS_TRIED]):
        images, masks = _titled(header, IMAGE_WORDS), _titled(header, MASK_WORDS)
        images = {column: name for column, name in images.items() if column not in masks}
        if not images and masks:  # t1,t2,seg
            images = {column: title for column, title in enumerate(header) if is_modality(title)}
        if not images or any(split_suffix(Path(cell))[1] for cell in header):
            continue
        padding = [""] * len(header)
        rows = [(n, cells + padding) for n, cells in lines[position + 1 :] if cells != header]
        found.append(
            _Table(header, line, rows, *(_real(file, rows, each) for each in (images, masks)))
        )
        if masks:
            return found[-1]
    return found[-1] if found else None


def _real(file: Path, rows: list[tuple[int, list[str]]], columns: dict[int, str]) -> dict[int, str]:
    """`image_t1` lists files, and `image_width` does not."""
    if len(columns) < 2:
        return columns
    real = {column: name for column, name in columns.items() if _lists_files(file, rows, column)}
    # A channel whose files are all missing must be reported, but `image_id` may repeat a name.
    for column, name in columns.items():
        cells = [cells[column] for _, cells in rows if cells[column]][:1]
        if name and name.casefold() not in _ID_WORDS and cells and split_suffix(Path(cells[0]))[1]:
            real[column] = name
    return dict(sorted(real.items())) or {min(columns, key=lambda c: len(columns[c])): ""}


def _lists_files(file: Path, rows: list[tuple[int, list[str]]], column: int) -> bool:
    cells = [cells[column] for _, cells in rows if cells[column]]
    return any(is_there(file, cell) for cell in cells[:_ROWS_TRIED])


def _titled(header: Sequence[str], roles: frozenset[str]) -> dict[int, str]:
    names = {column: _named(title, roles) for column, title in enumerate(header)}
    return {column: name for column, name in names.items() if name is not None}


def _named(title: str, roles: frozenset[str] | set[str]) -> str | None:
    """`t1` for `image_t1`, "" for `image_path`, and None if the title is not of this role."""
    role, colon, literal = title.partition(":")
    if colon and role.casefold() in ("image", "mask"):
        return literal if role.casefold() in roles else None
    if roles.isdisjoint(words(title)):
        return None
    rest = []
    for token in tokens(title):
        terms = [word for word in words(token) if word not in roles and word not in _PATH_WORDS]
        rest += [token] if len(terms) == len(words(token)) else ["".join(terms)] if terms else []
    name = "_".join(rest)
    return "" if name.isdigit() and "mask" in roles else name


def _column(file: Path, header: Sequence[str], kind: str) -> int | None:
    names, extras = _WORDS_OF_COLUMN[kind]
    titles = [set(words(title)) for title in header]
    found = [i for i, title in enumerate(titles) if title & names and title <= names | extras]
    if len(found) > 1 and kind == "patient":  # an id is surer than a name
        found = [i for i in found if "name" not in titles[i]]
    if len(found) > 1 and kind in ("split", "patient"):
        raise LapformerError(f"{file} has {len(found)} {kind} columns. Keep one.")
    return found[0] if found else None
