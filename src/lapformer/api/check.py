"""What a data set holds and what is wrong with it, before any time is spent on training."""

import logging
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from lapformer.data.dataset import Case, Dataset
from lapformer.data.facts import CaseFacts
from lapformer.data.keywords import DataKeywords
from lapformer.data.labelled import choose_labels
from lapformer.data.layouts import find_dataset
from lapformer.data.layouts.manifest import write_manifest
from lapformer.data.names import SplitName
from lapformer.data.options import DataOptions
from lapformer.data.splits import Split, split_cases
from lapformer.data.survey import Survey, survey
from lapformer.errors import LapformerError, counted, listing
from lapformer.files import Location, as_path
from lapformer.io.image import Image, Mask
from lapformer.labels import Labels
from lapformer.report.tables import Table, printable

log = logging.getLogger(__name__)

_SHEET_CASES = 12
_MOST_LISTED = 20
_MOST_CLASSES = 130
_TEXTS = (".txt", ".md", ".json", ".csv", ".label", ".ctbl")  # may have been read, or need not be


@dataclass(frozen=True, eq=False)
class Checkup:
    """The outcome of `check`. Training stops on `errors`, and goes on after `warnings`.

    Attributes:
        cases: The labelled ones, each with the split that training would give it.
        labels: The classes that training would learn, or else all that there are.
        doubts: The warnings that may mean a mistake.
        table: The manifest that was written.
    """

    dataset: Dataset
    survey: Survey
    split: Split
    cases: tuple[Case, ...]
    labels: Labels
    errors: tuple[str, ...]
    doubts: tuple[str, ...]
    notes: tuple[str, ...]
    contact_sheet: Path | None
    table: Path | None

    @property
    def warnings(self) -> tuple[str, ...]:
        return (*self.doubts, *self.notes)

    def text(self) -> str:
        facts = list(self.survey.facts.values())
        rows = [*self._table_rows(), *(_image_rows(facts, self.dataset) if facts else ())]
        files = {"Overlays": self.contact_sheet, "Table": self.table}
        rows += [(title, str(path)) for title, path in files.items() if path]
        blocks = ["\n".join(f"{label:<12} {printable(value)}" for label, value in rows)]
        if self.labels.names:
            blocks.append(self._class_table().text().rstrip())
        splits = {case.name: f" ({case.split})" if case.split else "" for case in self.cases}
        sections = {
            "Duplicates": [
                listing((name + splits[name] for name in group), 8).replace(", ", " = ")
                for group in self.survey.duplicates
            ],
            "Unpaired": [str(source) for source in self.dataset.unpaired],
            "Notes": self.notes,
            "Warnings": self.doubts,
            "Errors": self.errors,
        }
        blocks += [_section(title, lines) for title, lines in sections.items() if lines]
        if self.errors:
            verdict = "Training would stop on these errors."
        elif self.doubts:
            verdict = "Training would start, but look into the warnings first."
        else:
            verdict = "Ready to train."
        return "\n\n".join([*blocks, verdict])

    def to_json(self) -> dict[str, Any]:
        def entry(case: Case) -> dict[str, Any]:
            return {
                "name": case.name,
                "images": [str(image.location) for image in case.images],
                "masks": [str(mask.source.location) for mask in case.masks],
                "split": case.split,
                "patient": case.patient or None,
            }

        classes = {}
        for name, ids in self.labels.regions.items():
            cases, voxels = self._count(ids)
            stored = [self.labels.stored_id(i) for i in ids]
            classes[name] = {"id": stored[0], "ids": stored, "voxels": voxels, "cases": cases}
        return {
            "layout": self.dataset.layout,
            "patterns": self.dataset.patterns(),
            "cases": [entry(case) for case in self.cases],
            "unlabelled": [entry(case) for case in self.dataset.unlabelled],
            "patients": len({case.patient for case in self.cases}),
            "patients_from": self.dataset.patients_from,
            "channels": list(self.dataset.channel_names),
            "classes": classes,
            "duplicates": [list(group) for group in self.survey.duplicates],
            "errors": list(self.errors),
            "warnings": list(self.warnings),
            "ready": not self.errors and not self.doubts,
        }

    def _count(self, ids: Sequence[int]) -> tuple[int, int]:
        """The cases and the voxels that have any of these ids."""
        facts = self.survey.facts.values()
        counts = [sum(each.class_voxels.get(i, 0) for i in ids) for each in facts]
        return int(np.count_nonzero(counts)), sum(counts)

    def _table_rows(self) -> Iterator[tuple[str, str]]:
        dataset = self.dataset
        yield "Data set", f"{dataset.root} ({dataset.layout})"
        if patterns := dataset.patterns():
            yield "Layout", patterns
        sizes = Counter(case.split for case in self.cases)
        parts = [f"{sizes[split]} {split}" for split in ("train", "val", "test") if sizes[split]]
        details = "; ".join(filter(None, (", ".join(parts), self.split.origin)))
        yield "Cases", f"{len(self.cases)} ({details})"
        if dataset.unlabelled:
            names = listing((case.name for case in dataset.unlabelled), 3)
            yield "Unlabelled", f"{len(dataset.unlabelled)} ({names})"
        yield "Patients", dataset.patients
        kinds = [f"{n} {kind}" for kind, n in dataset.passed_over.items() if kind not in _TEXTS]
        if kinds:
            yield "Not read", listing(kinds)

    def _class_table(self) -> Table:
        labels = self.labels
        total = sum(sum(each.class_voxels.values()) for each in self.survey.facts.values())
        regions = [("background", (0,)), *list(labels.regions.items())[:_MOST_CLASSES]]
        if labels.ignore is not None:
            regions.append(("ignored", (labels.ignore,)))
        rows = []
        for name, ids in regions:
            cases, voxels = self._count(ids)
            shown = listing(map(labels.stored_id, ids))
            rows.append((name, shown, str(cases), f"{voxels / max(total, 1):.3%}"))
        return Table(("Class", "Id", "Cases", "Voxels"), rows)


def check(
    data: Location,
    out: Location | None = None,
    *,
    pictures: bool = True,
    **options: Unpack[DataKeywords],
) -> Checkup:
    """Read every case of a data set, and draw some of them with their masks.

    Args:
        data: A folder, a `dataset.json` or a CSV manifest.
        out: The folder for `cases.csv` and the contact sheet. Without it, only the sheet is
            written, to a new temporary folder.
        pictures: False draws no sheet.

    The other keywords are `train`'s.
    """
    settings = DataOptions.checked(options, "Bad option")
    folder = _out_folder(out, as_path(data, "data"))
    dataset = find_dataset(data, settings)
    log.info("Reading %s", counted(len(dataset.cases), "case"))
    found = survey(dataset, settings)

    errors, labels = list(found.errors), found.codebook.labels
    split = Split((), (), ())
    try:
        split = split_cases(dataset, settings, found.duplicates)
        if found.facts:
            labels = choose_labels(dataset, found, split, settings)
    except LapformerError as error:
        errors.append(str(error))
    # A case that stops training for want of a split must not get one by way of the table.
    sides = {} if dataset.errors or settings.no_validation else split.by_name()
    default: SplitName | None = "train" if sides else None
    cases = tuple(replace(c, split=sides.get(c.name, c.split or default)) for c in dataset.cases)

    sheet = table = None
    if folder:
        table = folder / "cases.csv"
        write_manifest(table, [*cases, *dataset.unlabelled], dataset.channel_names)
    if found.facts and pictures:
        from lapformer.report.overlays import contact_sheet

        sheet = (folder or Path(tempfile.mkdtemp(prefix="lapformer-check-"))) / "contact_sheet.png"
        contact_sheet(_examples(dataset, found), sheet)
    doubts, notes = (*found.doubts, *split.doubts), (*found.notes, *split.notes)
    return Checkup(dataset, found, split, cases, labels, tuple(errors), doubts, notes, sheet, table)


def _out_folder(out: Location | None, data: Path) -> Path | None:
    if out is None:
        return None
    folder = as_path(out, "out")
    if folder.resolve().is_relative_to(data.resolve()):
        raise LapformerError(f"{out} is inside the data set. Choose a folder outside {data}.")
    return folder


def _examples(dataset: Dataset, found: Survey) -> Iterator[tuple[str, Image, Mask]]:
    cases = [case for case in dataset.cases if case.name in found.facts]
    for index in np.linspace(0, len(cases) - 1, min(len(cases), _SHEET_CASES)).astype(int):
        yield cases[index].name, *found.load(cases[index])


def _image_rows(facts: Sequence[CaseFacts], dataset: Dataset) -> Iterator[tuple[str, str]]:
    kinds = Counter(
        ("volume" if each.geometry.is_volume else "picture", each.channels) for each in facts
    )
    images = (f"{counted(n, kind)} of {counted(k, 'channel')}" for (kind, k), n in kinds.items())
    yield "Images", ", ".join(images)
    for axes in sorted({len(each.geometry.shape) for each in facts}):
        shapes = [each.geometry.shape for each in facts if len(each.geometry.shape) == axes]
        yield "Size", _spans(shapes, "d")
    if spacings := [spacing for each in facts if (spacing := each.geometry.spacing_mm)]:
        yield "Spacing", f"{_spans(spacings, '.3g')} mm"
    channels = max(each.channels for each in facts)
    names = dataset.channel_names if len(dataset.channel_names) == channels else ()
    for channel in range(channels):
        having = [each for each in facts if each.channels > channel]
        low = min(each.minimum[channel] for each in having)
        high = max(each.maximum[channel] for each in having)
        text = f"{names[channel]}: " if names else ""
        text += f"{low:.5g} to {high:.5g}"
        labelled = np.concatenate([each.foreground_sample[channel] for each in having])
        if labelled.size:
            first, last = np.percentile(labelled, [0.5, 99.5])
            text += f"; 99% of the labelled voxels in {first:.5g} to {last:.5g}"
        yield "Intensities" if channels == 1 else f"Channel {channel}", text


def _spans(rows: Sequence[Sequence[float]], style: str) -> str:
    """`256 × 256 × 85–198`: the range along each axis."""
    ends = zip(np.min(rows, axis=0), np.max(rows, axis=0), strict=True)
    return " × ".join("–".join(dict.fromkeys(format(end, style) for end in e)) for e in ends)


def _section(title: str, lines: Sequence[str]) -> str:
    rest = [f"… and {len(lines) - _MOST_LISTED} more"] if len(lines) > _MOST_LISTED else []
    shown = (f"  {printable(line)}" for line in (*lines[:_MOST_LISTED], *rest))
    return "\n".join([f"{title} ({len(lines)})", *shown])
