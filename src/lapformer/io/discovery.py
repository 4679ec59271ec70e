"""Finding the images among files and folders."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from lapformer.errors import LapformerError
from lapformer.groups import grouped
from lapformer.io.source import DEFAULTS, FORMAT_OF_SUFFIX, Found, ReadOptions, Source, split_suffix

_FORMATS = "NIfTI, NRRD, MetaImage, DICOM, PNG, JPEG, TIFF, BMP, GIF, WebP, NPZ or HDF5"
_PAIR_SUFFIXES = (".hdr", ".hdr.gz", ".img", ".img.gz")
# One of the first tags of group 2 or 8, and then a VR or a short length.
_BARE_DICOM = re.compile(rb"[\x02\x08]\0[\0-\x16]\0([A-Z]{2}.\0|.\0\0\0)", re.DOTALL)
# The module and base class of each library's images, and the format whose code reads them.
_OBJECT_KINDS = (
    ("nibabel.spatialimages", "SpatialImage", "nifti"),
    ("SimpleITK", "Image", "itk"),
    ("PIL.Image", "Image", "picture"),
)


def find_sources(
    inputs: Sequence[Path],
    options: ReadOptions = DEFAULTS,
    *,
    segmentations: bool = False,
    exclude: Callable[[Path], bool] | None = None,
) -> Found:
    """Every image in these files and folders, at any depth, each under a name of its own.

    Args:
        segmentations: Keep a SEG or RT structure set that lies among images.
        exclude: Asked about each file and folder that is found within a folder.
    """
    sources: dict[str, Source] = {}  # by absolute path, which keeps links to one file apart
    dicom_files: dict[str, Path] = {}
    other_files: list[Path] = []
    skipped: list[str] = []
    errors: list[str] = []
    for given in map(Path, inputs):
        if not given.exists():
            errors.append(_why_absent(given))
            continue
        is_folder = given.is_dir()
        for path in _files_under(given, exclude, errors) if is_folder else [given]:
            stem, suffix = split_suffix(path)
            format = FORMAT_OF_SUFFIX.get(suffix)
            paths = _header_and_voxels(path) if suffix in _PAIR_SUFFIXES else (path,)
            if format == "dicom" or (not (format and paths) and _starts_as_dicom(path, errors)):
                dicom_files.setdefault(_absolute(path), path)
            elif format and paths:
                sources.setdefault(_absolute(paths[0]), Source(stem, paths, format))
            elif format:
                problems = skipped if is_folder else errors
                problems.append(f"{path} is half of a pair: a .hdr needs its .img beside it.")
            elif is_folder:
                other_files.append(path)
            else:
                errors.append(f"{path} is not in a format that can be read. Use {_FORMATS}.")
    found = list(sources.values())
    if dicom_files:
        from lapformer.io.formats.dicom_sorting import sort_into_series

        series = sort_into_series(list(dicom_files.values()), options)
        found += series.sources
        skipped += series.skipped
        errors += series.errors
    images = [source for source in found if not source.is_segmentation]
    if images and not segmentations:
        masks = (source for source in found if source.is_segmentation)
        skipped += [f"Skipped {mask}: a segmentation, not an image." for mask in masks]
        found = images
    ordered = sorted(_with_distinct_names(found), key=lambda source: source.name)
    return Found(tuple(ordered), tuple(skipped), tuple(errors), tuple(other_files))


def is_image_object(given: object) -> bool:
    """Whether it is an image of nibabel, SimpleITK or Pillow."""
    return _format_of_object(given) is not None


def as_source(source: object, options: ReadOptions = DEFAULTS) -> Source:
    """The one image that a path, or an image object of another library, stands for."""
    if isinstance(source, Source):
        return source
    if format := _format_of_object(source):
        return Source("image", (Path("the given image"),), format, content=source)
    if not isinstance(source, str | os.PathLike):
        raise LapformerError(
            f"Cannot read a {type(source).__name__}. Give a path, or an image of nibabel, "
            "SimpleITK or Pillow."
        )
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


def _format_of_object(given: object) -> str | None:
    """A library that was never imported has made no object, so none is imported here."""
    for module, base, format in _OBJECT_KINDS:
        if isinstance(given, getattr(sys.modules.get(module), base, ())):
            return format
    return None


def _absolute(path: Path) -> str:
    return os.path.abspath(path)  # noqa: PTH100 - resolve() would follow links


def _why_absent(path: Path) -> str:
    if path.is_symlink():
        return f"{path} is a link that leads to no file. Mend or remove it."
    return f"{path} does not exist."


def _files_under(
    folder: Path, exclude: Callable[[Path], bool] | None, errors: list[str]
) -> Iterator[Path]:
    def report(error: OSError) -> None:
        errors.append(f"Cannot list {error.filename}: {error.strerror}.")

    def wanted(parent: Path, names: list[str]) -> list[Path]:
        paths = (parent / name for name in sorted(names) if not is_hidden(name))
        return [path for path in paths if not (exclude and exclude(path))]

    visited = set()
    for parent, folders, files in os.walk(folder, onerror=report, followlinks=True):
        here = Path(parent)
        if (real := here.resolve()) in visited:  # a link that leads back up
            folders.clear()
            continue
        visited.add(real)
        folders[:] = [path.name for path in wanted(here, folders)]
        for path in wanted(here, files):
            if path.exists():
                yield path
            elif split_suffix(path)[1] or not path.suffix:  # it may have stood for an image
                errors.append(_why_absent(path))


def _header_and_voxels(path: Path) -> tuple[Path, ...]:
    """The .hdr and the .img of which `path` is one, or nothing if the other is missing."""
    stem = split_suffix(path)[0]
    pair = []
    for suffix in (".hdr", ".img"):
        names = (f"{stem}{ending}" for ending in (suffix, f"{suffix}.gz", suffix.upper()))
        pair.append(next(filter(Path.is_file, map(path.with_name, names)), None))
    return (pair[0], pair[1]) if pair[0] and pair[1] else ()


def _starts_as_dicom(path: Path, errors: list[str]) -> bool:
    """DICOM files often have no suffix, and old ones no preamble."""
    if not path.is_file():
        return False
    try:
        with path.open("rb") as stream:
            start = stream.read(132)
    except OSError as error:
        errors.append(f"Cannot read {path}: {error.strerror}.")
        return False
    return start[128:] == b"DICM" or _BARE_DICOM.match(start) is not None


def _with_distinct_names(sources: list[Source]) -> Iterator[Source]:
    """Namesakes get the folders that tell them apart in front, or else their suffix behind."""
    namesakes = grouped(sources, lambda source: source.name.casefold())
    taken = {name for name, group in namesakes.items() if len(group) == 1}
    for group in namesakes.values():
        if len(group) == 1:
            yield group[0]
            continue
        folders = [tuple(_absolute(source.location).split(os.sep)[:-1]) for source in group]  # noqa: PTH206
        for source, folder in zip(group, folders, strict=True):
            telling = [part for part in folder if not all(part in other for other in folders)]
            suffix = split_suffix(source.location)[1] if folders.count(folder) > 1 else ""
            name = "_".join(filter(None, [*telling, source.name, suffix.removeprefix(".")]))
            while name.casefold() in taken:
                name += "_"
            taken.add(name.casefold())
            yield replace(source, name=name)
