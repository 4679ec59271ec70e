"""Cases whose files are listed one by one, in a manifest or a `dataset.json`."""

import os
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from lapformer.data.dataset import Case, Dataset, MaskFile
from lapformer.data.layouts.annotations import Annotation, read_annotation
from lapformer.data.names import (
    SplitName,
    folded,
    identity,
    is_generic,
    shared_name,
    skeleton,
    tokens,
)
from lapformer.errors import LapformerError, listing
from lapformer.io import ReadOptions, Source, find_sources
from lapformer.io.discovery import as_source
from lapformer.io.source import split_suffix

PART_MARK = "#"  # `p1#p1_series3` is one series in a folder, and `all.json#a.jpg` one picture's


@dataclass(frozen=True)
class Row:
    """One listed case, with paths as they are written.

    Attributes:
        place: Where in the list, for messages.
        masks: (path, the class that all of it is, or "").
    """

    place: str
    images: tuple[str, ...]
    masks: tuple[tuple[str, str], ...]
    split: SplitName | None = None
    patient: str = ""
    name: str = ""
    channels: tuple[str, ...] = ()


def listed_path(file: Path, text: str) -> Path:
    """Paths start at the list's folder. Windows' slashes and macOS's accents are understood."""
    text = text.replace("\\", "/")
    spellings = (text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text))
    paths = [file.parent / spelling for spelling in dict.fromkeys(spellings)]
    return next(filter(os.path.exists, paths), paths[0])


def is_there(file: Path, text: str) -> bool:
    whole = text.rpartition(PART_MARK)[0]
    return any(os.path.exists(listed_path(file, each)) for each in (text, whole) if each)  # noqa: PTH110


def read_listed(file: Path, layout: str, rows: Sequence[Row], options: ReadOptions) -> Dataset:
    """Rows with the same images are one case, with the masks of them all."""
    opener = _Opener(file, options)
    cases: dict[tuple[Source, ...], Case] = {}
    broken, unpaired = [], []
    for row in rows:
        try:
            images = tuple(map(opener.source, row.images))
            masks = tuple(opener.mask(text, name, images) for text, name in row.masks)
            case = Case(row.name, images, masks, row.split, row.patient, row.channels)
            if images:
                cases[images] = _joined(cases[images], case) if images in cases else case
            else:
                unpaired += [mask.source for mask in masks]
        except LapformerError as error:
            broken.append(f"{file}, {row.place}: {error}")
    named = _with_names(_with_class_names(list(cases.values())))
    dataset = Dataset(file.parent, layout, unpaired=tuple(unpaired), broken=tuple(broken))
    return dataset.holding(named)


class _Opener:
    """Each file and folder is looked into once, however many rows name it."""

    def __init__(self, file: Path, options: ReadOptions) -> None:
        self.file, self.options = file, options
        self.source = cache(self._source)
        self._annotation = cache(read_annotation)

    def mask(self, text: str, class_name: str, images: Sequence[Source]) -> MaskFile:
        path, picture = self._parts(text)
        if path.suffix.lower() != ".json" or not path.is_file():
            return MaskFile(self.source(text), class_name)
        if not (found := self._annotation(path)):
            raise LapformerError(f"{path} is neither a COCO nor a labelme file.")
        source, annotation = found
        if source.format == "labelme":
            (picture,) = annotation
        elif picture not in annotation:
            picture = _picture_in(annotation, path, picture or images[0].location.name)
        name = picture if source.format == "coco" else source.name
        return MaskFile(replace(source, name=name), class_name, draw=annotation[picture])

    def _source(self, text: str) -> Source:
        path, part = self._parts(text)
        if not part:
            return as_source(path, self.options)
        found = find_sources([path], self.options).sources
        for source in found:
            if source.name == part:
                return source
        raise LapformerError(f"{path} holds no '{part}', only {listing(s.name for s in found)}.")

    def _parts(self, text: str) -> tuple[Path, str]:
        path = listed_path(self.file, text)
        whole, _, part = text.rpartition(PART_MARK)
        if whole and not path.exists() and listed_path(self.file, whole).exists():
            return listed_path(self.file, whole), part
        return path, ""


def _picture_in(annotation: Annotation, file: Path, name: str) -> str:
    found = [each for each in annotation if folded(each).split("/")[-1] == folded(name)]
    if len(found) != 1:
        raise LapformerError(f"{file} lists {len(found)} pictures called {name}.")
    return found[0]


def _joined(first: Case, second: Case) -> Case:
    for what in ("split", "patient"):
        if len({getattr(first, what), getattr(second, what)} - {None, ""}) > 1:
            raise LapformerError(f"an earlier row gives {first.images[0]} another {what}.")
    return replace(
        first,
        masks=tuple(dict.fromkeys((*first.masks, *second.masks))),
        split=first.split or second.split,
        patient=first.patient or second.patient,
    )


def _with_class_names(cases: list[Case]) -> list[Case]:
    """With a row for each organ, the masks' names say what they are: `liver`, or `a_liver`."""

    def class_in(mask: MaskFile, case: Case) -> str:
        theirs = {folded(token) for token in tokens(str(case.images[0].location))}
        path = mask.source.location
        for name in (split_suffix(path)[0], path.parent.name):
            own = [token for token in tokens(name) if folded(token) not in theirs]
            if own := [token for token in own if identity(token)]:
                return "_".join(own)
        return ""

    masks = [(mask, case) for case in cases for mask in case.masks]
    is_said = any(mask.class_name or mask.draw or mask.source.is_segmentation for mask, _ in masks)
    if is_said or all(len(case.masks) < 2 for case in cases):
        return cases
    names = Counter(class_in(mask, case) for mask, case in masks)
    recur = len(cases) == 1 or max(names.values()) > 1
    if "" in names or not recur or len(set(map(skeleton, names))) == 1:
        return cases  # instances
    return [
        replace(case, masks=tuple(replace(m, class_name=class_in(m, case)) for m in case.masks))
        for case in cases
    ]


def _with_names(cases: list[Case]) -> list[Case]:
    """After the image, or what its channels share; and its folders, where that is not enough."""

    def own_name(case: Case) -> str:
        return shared_name(image.name for image in case.images) or case.images[0].name

    def with_folders(case: Case, name: str, count: int) -> str:
        folders = case.images[0].location.absolute().parent.parts[-count:] if count else ()
        return "_".join([*folders, *([] if is_generic(name) else [name])])

    names = [case.name or own_name(case) for case in cases]
    final = list(names)
    for count in (1, 2, 3):
        taken = Counter(zip(final, (case.split for case in cases), strict=True))
        final = [
            with_folders(case, name, count) if taken[now, case.split] > 1 or not now else now
            for case, name, now in zip(cases, names, final, strict=True)
        ]
    return [replace(case, name=name) for case, name in zip(cases, final, strict=True)]
