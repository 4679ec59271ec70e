"""Finding the label file or `dataset.json` that names the values of each mask."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from lapformer.data.dataset import Dataset, Legend, MaskFile
from lapformer.data.layouts.nnunet import DESCRIPTION, legend_in
from lapformer.data.names import says_mask, split_named, words
from lapformer.errors import LapformerError
from lapformer.files import read_text
from lapformer.io.label_files import LABEL_FILE_SUFFIXES, LabelEntry, read_label_file
from lapformer.labels import Labels, is_background, is_placeholder, number_in

_LABELME_NAMES = "label_names.txt"
_TELLING_WORDS = {"label", "labels", "labelmap", "color", "colour", "colors", "colours", "lut"}
_TELLING_WORDS |= {"class", "classes", "snap", "itksnap", "table", "ctbl"}
_FEW_FILES = 4


def with_legends(dataset: Dataset) -> Dataset:
    """Give the data set the legend that all its masks share, or else each mask its nearest."""
    root = dataset.root.absolute()
    masks = [mask for case in dataset.cases for mask in case.masks]
    if dataset.legend.labels.names:
        return dataset
    class_names = {mask.class_name for mask in masks if not mask.is_drawn}
    if class_names and "" not in class_names:  # no label map has ids of its own
        return replace(dataset, legend=Legend(numbered(sorted(class_names))))

    @cache
    def nearest(folder: Path, further: int = 2) -> Legend | None:
        """The search ends at the data set's folder, or just above masks that lie outside it."""
        if legend := _legend_in(folder):
            return legend
        if folder == root:  # a legend lies beside `masks` or `train`, as a rule
            is_part = says_mask(root.name) or split_named(root.name)
            return _legend_in(root.parent) if is_part else None
        if folder == folder.parent:
            return None
        if folder.is_relative_to(root):
            return nearest(folder.parent)
        return nearest(folder.parent, further - 1) if further else None

    @cache
    def of_folder(folder: Path) -> Legend | None:
        return nearest(folder.resolve() if ".." in folder.parts else folder.absolute())

    def legend_of(mask: MaskFile) -> Legend | None:
        return of_folder(mask.source.paths[0].parent)

    legends = list({id(legend): legend for legend in map(legend_of, masks)}.values())
    if all(legend == legends[0] for legend in legends):
        return replace(dataset, legend=next(iter(legends), None) or Legend())
    cases = [
        replace(case, masks=tuple(replace(mask, legend=legend_of(mask)) for mask in case.masks))
        for case in dataset.cases
    ]
    return replace(dataset, cases=tuple(cases))


def numbered(class_names: Sequence[str]) -> Labels:
    """Ids for the classes of one file each. A file called `class 200` or `3` keeps that id."""
    names: dict[int, str] = {}
    for name in class_names:
        if is_placeholder(name) and (number := number_in(name)) and number not in names:
            names[number] = name
    for name in class_names:
        if name not in names.values():
            names[max(names, default=0) + 1] = name
    return Labels(dict(sorted(names.items())))


def _legend_in(folder: Path) -> Legend | None:
    if (folder / DESCRIPTION).is_file():
        return legend_in(folder / DESCRIPTION)
    if (folder / _LABELME_NAMES).is_file():
        return _labelme_legend(folder / _LABELME_NAMES)
    suffixes = tuple(LABEL_FILE_SUFFIXES)
    files = sorted(
        file
        for file in folder.glob("[!.]*")
        if file.name.lower().endswith(suffixes) and file.is_file()
    )
    if len(files) > _FEW_FILES:  # such as a note for each picture
        files = [file for file in files if _TELLING_WORDS.intersection(words(file.name))]
    tables = {file: table for file in files[:_FEW_FILES] if (table := read_label_file(file))}
    legends = [_legend_of(table) for table in tables.values()]
    if any(legend.labels != legends[0].labels for legend in legends):
        first, second, *_ = tables
        raise LapformerError(f"{first} and {second} name the classes differently. Keep one.")
    return legends[0] if legends else None


def _legend_of(table: Sequence[LabelEntry]) -> Legend:
    """Where the ids are only line numbers, as in CVAT's, the background need not come first."""
    classes = [entry for entry in table if not is_background(entry.name)]
    ids = [entry.id for entry in classes]
    if len(classes) == len(table) and table[0].id == 0 and table[0].colour in (None, (0, 0, 0)):
        classes, ids = classes[1:], ids[1:]  # the background, under another name
    if 0 in ids:
        ids = list(range(1, len(classes) + 1))
    colours = {entry.colour: 0 for entry in table if entry.colour}
    colours |= {entry.colour: i for i, entry in zip(ids, classes, strict=True) if entry.colour}
    names = {i: entry.name for i, entry in zip(ids, classes, strict=True)}
    return Legend(Labels.declared(names), colours)


def _labelme_legend(file: Path) -> Legend:
    """One name on each line, from the background's on."""
    lines = read_text(file).splitlines()
    names = dict(enumerate(name.strip() for name in lines if name.strip()))
    return Legend(Labels.declared({i: name for i, name in names.items() if i > 0}))
