"""Recognising how a data set is laid out."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from lapformer.data.dataset import Case, Dataset
from lapformer.data.layouts.described import read_described
from lapformer.data.layouts.folders import read_folders
from lapformer.data.layouts.manifest import is_manifest, read_manifest
from lapformer.errors import LapformerError
from lapformer.io import ReadOptions
from lapformer.io.source import DEFAULTS


def find_dataset(path: Path | str, options: ReadOptions = DEFAULTS) -> Dataset:
    """The cases in a folder, a `dataset.json` or a CSV manifest. No image is decoded."""
    path = Path(path)
    if not path.exists():
        raise LapformerError(f"{path} does not exist.")
    if path.is_file():
        if path.suffix.lower() not in (".json", ".csv", ".tsv", ".txt"):
            raise LapformerError(f"{path} is not a data set. Give a folder or a CSV manifest.")
        is_json = path.suffix.lower() == ".json"
        dataset = read_described(path, options) if is_json else read_manifest(path, options)
    elif (path / "dataset.json").is_file():
        dataset = read_described(path / "dataset.json", options)
    else:
        manifests = [file for file in sorted(path.glob("[!.]*.[cC][sS][vV]")) if is_manifest(file)]
        if len(manifests) == 1:
            dataset = read_manifest(manifests[0], options)
        else:
            dataset = read_folders(path, options)
    if not dataset.cases:
        raise LapformerError(dataset.errors[0] if dataset.errors else _why_empty(dataset))
    return replace(dataset, cases=_with_distinct_names(dataset.cases))


def _why_empty(dataset: Dataset) -> str:
    found = "no images"
    if dataset.unpaired:
        examples = ", ".join(dict.fromkeys(dataset.unpaired[i].location.name for i in (0, -1)))
        found = f"no image with a mask to match, among {len(dataset.unpaired)} ({examples})"
    return (
        f"{dataset.root} holds {found}. Put them in images/ and masks/ under the same names, "
        "or list them in a CSV file with the columns image and mask."
    )


def _with_distinct_names(cases: tuple[Case, ...]) -> tuple[Case, ...]:
    """Splits and sites often number their cases from 1 again, and those are other patients."""
    counts = Counter(case.name for case in cases)
    named: dict[str, Case] = {}
    for case in sorted(cases, key=lambda case: (case.name, case.images[0].paths)):
        name = case.name
        if counts[name] > 1:
            name = f"{case.split or case.images[0].location.parent.name}_{name}"
        while name in named:
            name += "_"
        patient = case.patient if case.patient not in ("", case.name) else name
        named[name] = replace(case, name=name, patient=patient)
    return tuple(named[name] for name in sorted(named))
