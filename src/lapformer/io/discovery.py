"""Finding the images among files and folders."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from lapformer.errors import LapformerError
from lapformer.io.source import DEFAULTS, FORMAT_OF_SUFFIX, Found, ReadOptions, Source, split_suffix

_FORMATS = "NIfTI, NRRD, MetaImage, DICOM, PNG, JPEG, TIFF, BMP, NPZ or HDF5"


def find_sources(
    inputs: Sequence[Path], options: ReadOptions = DEFAULTS, *, segmentations: bool = False
) -> Found:
    """Every image in these files and folders, at any depth, each under a name of its own.

    A DICOM SEG that lies among DICOM images is skipped, unless `segmentations` is set.
    """
    sources, dicom_files = [], []
    skipped: list[str] = []
    errors: list[str] = []
    seen = set()
    for given in map(Path, inputs):
        if not given.exists():
            errors.append(f"{given} does not exist.")
            continue
        is_folder = given.is_dir()
        for path in _files_under(given, errors) if is_folder else [given]:
            if (absolute := os.path.abspath(path)) in seen:  # noqa: PTH100 - links stay apart
                continue
            seen.add(absolute)
            stem, suffix = split_suffix(path)
            format = FORMAT_OF_SUFFIX.get(suffix)
            if format == "dicom" or (format is None and _has_dicom_preamble(path, errors)):
                dicom_files.append(path)
            elif format:
                sources.append(Source(stem, (path,), format))
            elif not is_folder:
                errors.append(f"{path} is not in a format that can be read. Use {_FORMATS}.")
    if dicom_files:
        from lapformer.io.formats.dicom_sorting import sort_into_series

        series = sort_into_series(dicom_files, options, segmentations)
        sources += series.sources
        skipped += series.skipped
        errors += series.errors
    ordered = sorted(_with_distinct_names(sources), key=lambda source: source.name)
    return Found(tuple(ordered), tuple(skipped), tuple(errors))


def as_source(source: Source | Path | str, options: ReadOptions = DEFAULTS) -> Source:
    """The one image that a path stands for."""
    if isinstance(source, Source):
        return source
    found = find_sources([Path(source)], options)
    if found.errors:
        raise LapformerError(found.errors[0])
    if not found.sources:
        raise LapformerError(found.skipped[0] if found.skipped else f"{source} holds no image.")
    if len(found.sources) > 1:
        names = ", ".join(each.name for each in found.sources[:5])
        raise LapformerError(
            f"{source} holds {len(found.sources)} images ({names}), where one is needed. "
            "Name one file, or choose a DICOM series with --series."
        )
    return found.sources[0]


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _files_under(folder: Path, errors: list[str]) -> Iterator[Path]:
    def report(error: OSError) -> None:
        errors.append(f"Cannot list {error.filename}: {error.strerror}.")

    visited = set()
    for parent, folders, files in os.walk(folder, onerror=report, followlinks=True):
        here = Path(parent)
        if (real := here.resolve()) in visited:  # a link that leads back up
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not is_hidden(name))
        yield from (here / name for name in sorted(files) if not is_hidden(name))


def _has_dicom_preamble(path: Path, errors: list[str]) -> bool:
    """DICOM files often have no suffix."""
    if not path.is_file():
        return False
    try:
        with path.open("rb") as stream:
            return stream.read(132)[128:] == b"DICM"
    except OSError as error:
        errors.append(f"Cannot read {path}: {error.strerror}.")
        return False


def _with_distinct_names(sources: list[Source]) -> Iterator[Source]:
    """Namesakes get the folders that tell them apart in front, or else their suffix behind."""
    namesakes = defaultdict(list)
    for source in sources:
        namesakes[source.name.casefold()].append(source)
    taken = {name for name, group in namesakes.items() if len(group) == 1}
    for group in namesakes.values():
        if len(group) == 1:
            yield group[0]
            continue
        folders = [source.location.absolute().parent.parts for source in group]
        for source, folder in zip(group, folders, strict=True):
            telling = [part for part in folder if not all(part in other for other in folders)]
            suffix = [split_suffix(source.location)[1][1:]] if folders.count(folder) > 1 else []
            name = "_".join(filter(None, [*telling, source.name, *suffix]))
            while name.casefold() in taken:
                name += "_"
            taken.add(name.casefold())
            yield replace(source, name=name)
