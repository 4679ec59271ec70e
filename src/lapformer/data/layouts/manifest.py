"""A CSV file of image and mask paths, as a spreadsheet saves it."""

import csv
import io
from dataclasses import dataclass
from pathlib import Path

from lapformer.data.dataset import Dataset
from lapformer.data.layouts.listed import Row, listed_path, read_listed
from lapformer.data.pairing import IMAGE_WORDS, MASK_WORDS, split_named, words
from lapformer.errors import LapformerError
from lapformer.io import ReadOptions

_PATH_WORDS = {"path", "paths", "file", "filename", "filepath", "name", "ground"}
_SPLIT_WORDS = {"split", "set", "subset", "partition"}
_PATIENT_WORDS = {"patient", "patientid", "subject", "subjectid"}
# `image_t1` is a channel; `image_id` and `image_width` are not.
_CHANNEL_WORDS = {"t", "c", "ce", "w", "flair", "adc", "dwi", "ct", "pet", "mr", "channel"}


@dataclass(frozen=True)
class _Table:
    """The rows under the header, with their line numbers, and the columns that matter."""

    rows: list[tuple[int, list[str]]]
    width: int
    images: list[int]
    masks: list[int]
    splits: list[int]
    patients: list[int]


def is_manifest(file: Path) -> bool:
    """Whether a table lying in a data folder lists its files, and not, say, their diagnoses."""
    try:
        table = _read_table(file)
    except LapformerError:
        return False
    masks = (cells[table.masks[0]] for _, cells in table.rows)
    return any(mask and listed_path(file, mask).is_file() for mask in masks)


def read_manifest(file: Path, options: ReadOptions) -> Dataset:
    table = _read_table(file)
    single = {"mask": table.masks, "split": table.splits, "patient": table.patients}
    for kind, columns in single.items():
        if len(columns) > 1:
            raise LapformerError(f"{file} has {len(columns)} {kind} columns. Keep one.")
    rows = []
    for line, cells in table.rows:
        if any(cells[table.width :]):
            raise LapformerError(
                f"{file}, line {line} has more cells than the header. Put quotes around a path "
                "that holds the separator."
            )
        split, patient = (
            "".join(cells[i] for i in each) for each in (table.splits, table.patients)
        )
        if split and split_named(split) is None:
            raise LapformerError(
                f"{file}, line {line}: the split '{split}' is not train, val or test."
            )
        images = tuple(cells[column] for column in table.images if cells[column])
        if images or cells[table.masks[0]]:
            rows.append(
                Row(f"line {line}", images, cells[table.masks[0]], split_named(split), patient)
            )
    return read_listed(file, "CSV manifest", rows, options)


def _read_table(file: Path) -> _Table:
    """The header is the first line that names an image and a mask column, under any separator."""
    try:
        text = file.read_text(encoding="utf-8-sig")
        for delimiter in ",;\t|":
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            for header in reader:
                titles = [{w for w in words(c) if not w.isdigit()} - _PATH_WORDS for c in header]
                images = _columns(titles, IMAGE_WORDS, _CHANNEL_WORDS)
                masks = _columns(titles, MASK_WORDS)
                if images and masks:
                    padding = [""] * len(header)
                    rows = [
                        (reader.line_num, [cell.strip() for cell in cells] + padding)
                        for cells in reader
                        if cells != header
                    ]
                    splits = _columns(titles, _SPLIT_WORDS, {"data"})
                    patients = _columns(titles, _PATIENT_WORDS, {"id", "number", "no"})
                    return _Table(rows, len(header), images, masks, splits, patients)
    except (UnicodeDecodeError, csv.Error) as error:
        raise LapformerError(f"Cannot read {file}: {error}. Save it as CSV UTF-8.") from error
    raise LapformerError(f"{file} needs a header line with the columns image and mask.")


def _columns(
    titles: list[set[str]], names: frozenset[str] | set[str], extras: set[str] | None = None
) -> list[int]:
    allowed = {*names, *(extras or ())}
    return [index for index, title in enumerate(titles) if title & names and title <= allowed]
