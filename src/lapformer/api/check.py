"""What a data set holds and what is wrong with it, before any time is spent on training."""

import logging
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lapformer.data.dataset import Dataset
from lapformer.data.facts import CaseFacts
from lapformer.data.layouts import find_dataset
from lapformer.data.loading import load_case
from lapformer.data.splits import split_cases
from lapformer.data.survey import Survey, survey
from lapformer.errors import LapformerError
from lapformer.io import ReadOptions
from lapformer.io.image import Image, Mask
from lapformer.io.source import DEFAULTS
from lapformer.report.overlays import contact_sheet
from lapformer.report.tables import Table, printable

log = logging.getLogger(__name__)

_SHEET_CASES = 12
_MOST_LISTED = 50


@dataclass(frozen=True, eq=False)
class Checkup:
    """The outcome of `check`. Training stops on `errors`, and goes on after `warnings`."""

    dataset: Dataset
    survey: Survey
    errors: tuple[str, ...]
    warnings: tuple[str, ...]
    contact_sheet: Path | None

    def text(self) -> str:
        facts = list(self.survey.facts.values())
        rows = [*_dataset_rows(self.dataset), *(_image_rows(facts) if facts else ())]
        if self.contact_sheet:
            rows.append(("Overlays", str(self.contact_sheet)))
        blocks = ["\n".join(f"{label:<13}{printable(value)}" for label, value in rows)]
        if self.survey.class_ids:
            blocks.append(_class_table(self.survey, self.dataset.ignore_label).text().rstrip())
        splits = {
            case.name: f" ({case.split})" if case.split else "" for case in self.dataset.cases
        }
        sections = {
            "Duplicates": [" = ".join(n + splits[n] for n in g) for g in self.survey.duplicates],
            "Unpaired": [str(source) for source in self.dataset.unpaired],
            "Warnings": self.warnings,
            "Errors": self.errors,
        }
        blocks += [_section(title, lines) for title, lines in sections.items() if lines]
        blocks.append("Training would stop on these errors." if self.errors else "Ready to train.")
        return "\n\n".join(blocks)


def check(
    data: Path | str,
    out: Path | str | None = None,
    *,
    ignore_label: int | None = None,
    options: ReadOptions = DEFAULTS,
) -> Checkup:
    """Read every case of a data set, and draw some of them with their masks.

    Args:
        data: A folder, a `dataset.json` or a CSV manifest.
        out: The folder for the contact sheet; a new temporary one by default.
        ignore_label: The id of voxels that were not labelled.
        options: The ways out of ambiguous files.
    """
    if out is not None and Path(out).resolve().is_relative_to(Path(data).resolve()):
        raise LapformerError(f"{out} is inside the data set. Choose a folder outside {data}.")
    dataset = find_dataset(data, options)
    if ignore_label is not None:
        dataset = replace(dataset, ignore_label=ignore_label)
    log.info("Reading %d cases", len(dataset.cases))
    found = survey(dataset, options)
    errors, warnings = found.errors, found.warnings
    try:
        warnings += split_cases(dataset, found).notes
    except LapformerError as error:
        errors += (str(error),)
    sheet = None
    if found.facts:
        sheet = Path(out or tempfile.mkdtemp(prefix="lapformer-check-")) / "contact_sheet.png"
        contact_sheet(_examples(dataset, found, options), sheet)
    return Checkup(dataset, found, errors, warnings, sheet)


def _examples(
    dataset: Dataset, found: Survey, options: ReadOptions
) -> Iterator[tuple[str, Image, Mask]]:
    cases = [case for case in dataset.cases if case.name in found.facts]
    for index in np.linspace(0, len(cases) - 1, min(len(cases), _SHEET_CASES)).astype(int):
        image, mask = load_case(cases[index], found.coding, options)
        yield cases[index].name, image, replace(mask, names=found.class_names)


def _dataset_rows(dataset: Dataset) -> Iterator[tuple[str, str]]:
    yield "Data set", f"{dataset.root} ({dataset.layout})"
    splits = Counter(case.split for case in dataset.cases)
    given = [f"{splits[split]} {split}" for split in ("train", "val", "test") if splits[split]]
    yield "Cases", f"{len(dataset.cases)} ({', '.join(given) or 'no split given'})"
    patients = len({case.patient for case in dataset.cases})
    if patients < len(dataset.cases):
        yield "Patients", str(patients)


def _image_rows(facts: Sequence[CaseFacts]) -> Iterator[tuple[str, str]]:
    kinds = Counter(
        f"{'volumes' if each.geometry.is_volume else 'pictures'} of {each.channels} channel(s)"
        for each in facts
    )
    yield "Images", ", ".join(f"{count} {kind}" for kind, count in kinds.items())
    for axes in sorted({len(each.geometry.shape) for each in facts}):
        yield (
            "Size",
            _spans([f.geometry.shape for f in facts if len(f.geometry.shape) == axes], "d"),
        )
    if spacings := [spacing for each in facts if (spacing := each.geometry.spacing_mm)]:
        yield "Spacing", f"{_spans(spacings, '.3g')} mm"
    channels = max(each.channels for each in facts)
    for channel in range(channels):
        having = [each for each in facts if each.channels > channel]
        low = min(each.minimum[channel] for each in having)
        high = max(each.maximum[channel] for each in having)
        text = f"{low:.5g} to {high:.5g}"
        labelled = np.concatenate([each.foreground_sample[channel] for each in having])
        if labelled.size:
            first, last = np.percentile(labelled, [0.5, 99.5])
            text += f"; 99% of the labelled voxels in {first:.5g} to {last:.5g}"
        yield "Intensities" if channels == 1 else f"Channel {channel}", text


def _spans(rows: Sequence[Sequence[float]], style: str) -> str:
    """`256 × 256 × 85–198`: the range along each axis."""
    ends = zip(np.min(rows, axis=0), np.max(rows, axis=0), strict=True)
    return " × ".join("–".join(dict.fromkeys(format(end, style) for end in e)) for e in ends)


def _class_table(found: Survey, ignore_label: int | None) -> Table:
    counts = [each.class_voxels for each in found.facts.values()]
    total = sum(sum(each.values()) for each in counts)
    names = {0: "background", **found.class_names}
    if ignore_label:
        names[ignore_label] = "ignored"
    rows = [
        (
            names.get(i, f"class {i}"),
            str(i),
            str(sum(i in each for each in counts)),
            f"{sum(each.get(i, 0) for each in counts) / total:.3%}",
        )
        for i in sorted({*names, *found.class_ids})
    ]
    return Table(("Class", "Id", "Cases", "Voxels"), rows)


def _section(title: str, lines: Sequence[str]) -> str:
    rest = [f"… and {len(lines) - _MOST_LISTED} more"] if lines[_MOST_LISTED:] else []
    shown = (f"  {printable(line)}" for line in (*lines[:_MOST_LISTED], *rest))
    return "\n".join([f"{title} ({len(lines)})", *shown])
