"""Cases whose files are listed one by one, in a manifest or a `dataset.json`."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lapformer.data.dataset import Case, Dataset, SplitName
from lapformer.data.pairing import patient_of
from lapformer.errors import LapformerError
from lapformer.io import ReadOptions, Source
from lapformer.io.discovery import as_source


@dataclass(frozen=True)
class Row:
    """One listed case. `place` says where in the list, for messages; paths are as written."""

    place: str
    images: tuple[str, ...]
    mask: str
    split: SplitName | None = None
    patient: str = ""


def listed_path(file: Path, text: str) -> Path:
    """Paths start at the list's folder. Windows' slashes and macOS's accents are understood."""
    text = text.replace("\\", "/")
    spellings = (text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text))
    paths = [file.parent / spelling for spelling in spellings]
    return next(filter(Path.exists, paths), paths[0])


def read_listed(file: Path, layout: str, rows: Sequence[Row], options: ReadOptions) -> Dataset:
    def source(text: str) -> Source:
        return as_source(listed_path(file, text), options)

    listed, errors = [], []
    unpaired: list[Source] = []
    for row in rows:
        try:
            images = tuple(map(source, row.images))
            if images and row.mask:
                listed.append((row, images, source(row.mask)))
            else:
                unpaired += images or [source(row.mask)]
        except LapformerError as error:
            errors.append(f"{file}, {row.place}: {error}")

    counts = Counter(images[0].name for _, images, _ in listed)
    cases = []
    for row, images, mask in listed:
        name = images[0].name
        if counts[name] > 1:
            name = f"{images[0].location.parent.name}_{name}"
        cases.append(Case(name, images, mask, row.split, row.patient or patient_of(name)))
    return Dataset(
        file.parent, layout, tuple(cases), unpaired=tuple(unpaired), errors=tuple(errors)
    )
